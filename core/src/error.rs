//! The ways in which an archive, marker, manifest, bundle or target can be wrong.

use core::fmt;

use crate::Malformed;

/// The result of parsing or decoding.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why bytes were refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shorter than a header, or without the magic.
    #[error("not a kpack archive: it does not start with a KPAK header")]
    NotAnArchive,
    /// The archive or manifest has a version other than 1.
    #[error("format version {0} is not supported; this release reads version 1")]
    UnsupportedVersion(u64),
    /// The header points outside the archive.
    #[error("the table of contents is said to start at {0}, outside the archive: truncated?")]
    TocOutOfBounds(u64),
    /// The table of contents does not hash to the header's value.
    #[error("the table of contents fails its checksum: the archive is damaged or truncated")]
    TocChecksum,
    /// The table of contents is not the MessagePack that it should be.
    #[error("malformed table of contents: {0}")]
    Toc(Malformed),
    /// More than [`limits::TOC_BYTES`](crate::limits::TOC_BYTES).
    #[error("a table of contents of {0} bytes is past the limit of 256 MiB")]
    TocTooLarge(u64),
    /// More than [`limits::ENTRIES`](crate::limits::ENTRIES).
    #[error("the archive is past the limit of 1,048,576 entries")]
    TooManyEntries,
    /// The archive is compressed in a way that this release does not know.
    #[error("unknown compression scheme \"{0}\"")]
    UnknownScheme(Name),
    /// The object is a zstd frame, no workspace was lent, and the `zstd` feature is off.
    ///
    /// ```
    /// assert!(kpack_core::Error::ZstdDisabled.to_string().contains("load_with"));
    /// ```
    #[error("the archive is zstd: use load_with and lend a workspace, or turn on the zstd feature")]
    ZstdDisabled,
    /// No entry has the key.
    #[error("the archive has no such key")]
    NoSuchKey,
    /// There is code, but not for this GPU.
    #[error("the archive has no code for this GPU")]
    NoCodeForGpu,
    /// An entry's ordinal names no stored object.
    #[error("the archive stores no object number {0}")]
    OrdinalOutOfRange(u64),
    /// The lengths between compressed objects do not fit their region.
    #[error("the chain of compressed objects is broken")]
    BrokenChain,
    /// An object's bytes are said to lie outside the payload.
    #[error("the object is said to lie outside the archive's payload")]
    ObjectOutOfBounds,
    /// More than [`limits::OBJECT_BYTES`](crate::limits::OBJECT_BYTES).
    #[error("an object of {0} bytes is past the limit of 4 GiB")]
    ObjectTooLarge(u64),
    /// The stored bytes cannot hold an object of the declared size.
    #[error("the entry declares {0} bytes, which is not what is stored")]
    SizeMismatch(u64),
    /// The compressed bytes do not decode.
    #[error("the compressed object is damaged")]
    BadFrame,
    /// A dense object's bytes were given without the archive around them.
    #[error("a dense object can be decoded only through its archive")]
    NeedsArchive,
    /// A dense object's base does not lie before it in the payload.
    #[error("the object's base is not in front of it in the archive")]
    BaseOutOfBounds,
    /// A dense object's base has a base of its own.
    #[error("the object's base needs a base itself")]
    BaseHasBase,
    /// A dense object and its base are more than twice its size and 64 KiB.
    #[error("the object's base is too large for it")]
    BaseTooLarge,
    /// The object does not hash to its entry's value.
    #[error("the object fails its checksum: it is damaged or misplaced")]
    Checksum,
    /// The caller's buffer is smaller than this many bytes.
    #[error("the buffer is too small: {needed} bytes are needed")]
    BufferTooSmall {
        /// The size that would do.
        needed: usize,
    },
    /// An offset or size does not fit this machine's pointers.
    #[error("{0} is past what this machine can address")]
    Unaddressable(u64),
    /// The [`Source`](crate::archive::Source) failed.
    #[error("reading the archive failed")]
    Read,
    /// An allocation failed.
    #[error("out of memory")]
    OutOfMemory,
    /// The marker is not the MessagePack that it should be.
    #[error("malformed marker: {0}")]
    Marker(Malformed),
    /// More than [`limits::MARKER_BYTES`](crate::limits::MARKER_BYTES).
    #[error("the marker is past the limit of 64 KiB")]
    MarkerTooLarge,
    /// The manifest is not the MessagePack that it should be.
    #[error("malformed manifest: {0}")]
    Manifest(Malformed),
    /// Neither bundle magic is there.
    #[error("not an offload bundle")]
    NotABundle,
    /// The bundle's header or entry table goes on past the bytes given.
    #[error("the offload bundle is truncated")]
    BundleTruncated,
    /// A compressed bundle has a version other than 1, 2 or 3.
    #[error("compressed bundle version {0} is not supported; this release reads 1 to 3")]
    BundleVersion(u16),
    /// A compressed bundle's method is neither zlib nor zstd.
    #[error("unknown bundle compression method {0}")]
    BundleMethod(u16),
    /// A bundle's sizes overflow or contradict each other, or an ID is not text.
    #[error("the offload bundle's header is damaged")]
    BundleDamaged,
    /// More than [`limits::TARGET_FEATURES`](crate::limits::TARGET_FEATURES).
    #[error("the target is past the limit of 8 features")]
    TooManyFeatures,
}

/// The start of a name from the input, kept in an error without a heap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Name {
    const CAPACITY: usize = 30;

    pub(crate) fn new(text: &str) -> Self {
        let mut name = Self { bytes: [0; Self::CAPACITY], len: 0 };
        for (kept, byte) in name.bytes.iter_mut().zip(text.bytes()) {
            *kept = byte;
            name.len += 1;
        }
        name
    }

    /// The name, cut to 30 bytes.
    pub fn as_str(&self) -> &str {
        let kept = self.bytes.get(..self.len.into()).unwrap_or_default();
        kept.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Narrows an offset or size, so that nothing wraps around on a 32-bit machine.
pub(crate) fn addressable(value: u64) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::Unaddressable(value))
}
