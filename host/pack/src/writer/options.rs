//! How an archive stores its objects.

use kpack_core::archive::Scheme;

/// How objects are stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteOptions {
    /// zstd, unless changed.
    pub scheme: Scheme,
    /// The zstd level; 3 unless changed.
    pub level: i32,
    /// Write AMD's plain layout: no checksums, frame offsets, sharing or alignment.
    pub plain: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { scheme: Scheme::Zstd, level: 3, plain: false }
    }
}

/// What a user should know about an archive of `len` bytes that AMD's loader will not read.
pub(crate) fn compatibility_note(options: &WriteOptions, len: u64) -> Option<&'static str> {
    match options.scheme {
        Scheme::Lz4 => {
            Some("LZ4 archives load only with kpack: AMD's loader finds no kernel in them")
        }
        Scheme::Zstd if len > u32::MAX.into() => {
            Some("AMD's loader refuses a zstd archive over 4 GiB: it loads only with kpack")
        }
        _ => None,
    }
}
