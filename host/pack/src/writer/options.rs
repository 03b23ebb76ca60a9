//! How an archive stores its objects.

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::Scheme;

use crate::flags::{SharedFlag, schemes};

/// How objects are stored.
#[derive(Clone, Debug, Default, Eq, clap::Args)]
#[non_exhaustive]
pub struct WriteOptions {
    /// How to store objects.
    #[arg(id = "compression", long, value_name = "COMPRESSION", ignore_case = true)]
    #[arg(value_parser = schemes(), default_value = "zstd")]
    pub scheme: Scheme,
    /// The zstd level, 1 to 22. The default is 3, or 9 for dense.
    #[arg(level())]
    pub level: Option<i32>,
    /// Write AMD's plain layout, without checksums, stamps, frame offsets, sharing or alignment.
    #[arg(long)]
    pub plain: bool,
}

/// Naming the usual level changes nothing.
impl PartialEq for WriteOptions {
    fn eq(&self, other: &Self) -> bool {
        (self.scheme, self.level(), self.plain) == (other.scheme, other.level(), other.plain)
    }
}

impl WriteOptions {
    /// A scheme at its usual level.
    pub fn of(scheme: Scheme) -> Self {
        Self { scheme, ..Self::default() }
    }

    pub(crate) fn level(&self) -> i32 {
        self.level.unwrap_or(if self.scheme == Scheme::Dense { 9 } else { 3 })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.plain && self.scheme == Scheme::Dense {
            let cause =
                "AMD's plain layout has no dense scheme; choose zstd or none, or leave out --plain";
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        Ok(())
    }

    /// How often each object is worked on, for the progress bar.
    pub(crate) fn passes(&self) -> u64 {
        if self.scheme == Scheme::Dense { 2 } else { 1 }
    }
}

/// What a user should know about an archive of `len` bytes that AMD's loader will not read.
pub(crate) fn compatibility_note(options: &WriteOptions, len: u64) -> Option<&'static str> {
    match options.scheme {
        Scheme::Lz4 => {
            Some("LZ4 archives load only with kpack: AMD's loader finds no kernel in them")
        }
        Scheme::Dense => {
            Some("dense archives load only with kpack: AMD's loader finds no kernel in them")
        }
        Scheme::Zstd if len > u32::MAX.into() => {
            Some("AMD's loader refuses a zstd archive over 4 GiB: it loads only with kpack")
        }
        _ => None,
    }
}
