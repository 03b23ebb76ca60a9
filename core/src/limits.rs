//! Past one of these, the answer is an immediate error that names the limit.

/// Entries in one archive.
pub const ENTRIES: usize = 1 << 20;
/// Bytes in an archive's table of contents.
pub const TOC_BYTES: u64 = 256 << 20;
/// Levels of MessagePack arrays and maps.
pub const NESTING: usize = 32;
/// Bytes in one object.
pub const OBJECT_BYTES: u64 = 4 << 30;
/// Bytes in a marker.
pub const MARKER_BYTES: usize = 64 << 10;
/// Features in one target. A target has 2^features candidates.
pub const TARGET_FEATURES: usize = 8;
