//! How an archive stores its objects.

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::Scheme;

/// How objects are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteOptions {
    /// zstd, unless changed.
    pub scheme: Scheme,
    /// The zstd level; 3 unless changed. [`WriteOptions::of`] gives dense its own default.
    pub level: i32,
    /// Write AMD's plain layout: no checksums, frame offsets, sharing or alignment.
    pub plain: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { scheme: Scheme::Zstd, level: 3, plain: false }
    }
}

impl WriteOptions {
    /// A scheme at its usual level: 9 for dense, and otherwise 3.
    ///
    /// ```
    /// use kpack_host::{WriteOptions, core::archive::Scheme};
    ///
    /// assert_eq!(WriteOptions::of(Scheme::Dense).level, 9);
    /// ```
    pub fn of(scheme: Scheme) -> Self {
        let usual = Self::default();
        Self { scheme, level: if scheme == Scheme::Dense { 9 } else { usual.level }, ..usual }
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
