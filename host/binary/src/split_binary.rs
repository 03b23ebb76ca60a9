//! A binary whose GPU code has moved to archives.

use std::path::PathBuf;

use kpack_base::{Error, InFile, Refusal, Result};
use kpack_core::marker::Marker;

/// The most bytes that a marker may have.
pub(crate) const MARKER_LIMIT: u64 = kpack_core::limits::MARKER_BYTES as u64;

/// A binary whose wrappers point at a marker.
#[derive(Clone, Debug)]
pub struct SplitBinary {
    /// The path that it was opened by.
    pub path: PathBuf,
    /// The bytes from the marker's start to its section's end, at most 64 KiB.
    pub marker_bytes: Vec<u8>,
    /// The index of each wrapper, in order.
    pub indices: Vec<u32>,
}

impl SplitBinary {
    /// Its marker, which may be damaged though the rest is sound.
    pub fn marker(&self) -> Result<Marker<'_>> {
        Marker::parse(&self.marker_bytes).in_file(&self.path)
    }
}

pub(crate) fn marker_too_long(len: u64, room: u64) -> Error {
    Refusal::Unrewritable.because(format!(
        "the marker needs {len} bytes, and there is room for {room}; use fewer or shorter paths"
    ))
}
