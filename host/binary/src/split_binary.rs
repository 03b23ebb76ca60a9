//! A binary whose GPU code has moved to archives.

use std::ops::Range;
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_core::marker::Marker;

use crate::wrapper::{self, Placed};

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
    /// For a binary that has a marker, at the file range that `marker` gives. `None` if it is still
    /// fat: AMD's tools leave a small bundle section in place, so the wrappers decide.
    pub(crate) fn read(
        input: &Input,
        wrappers: &[Placed],
        has_bundles: bool,
        marker: impl FnOnce() -> Result<Range<u64>>,
    ) -> Result<Option<Self>> {
        match wrapper::packed_indices(wrappers) {
            Some(indices) => {
                let range = marker()?;
                let marker_bytes =
                    input.read(range.start..range.end.min(range.start + MARKER_LIMIT))?;
                Ok(Some(Self { path: input.path().to_owned(), marker_bytes, indices }))
            }
            None if has_bundles => Ok(None),
            None => Err(Error::malformed("it has a marker and no bundles, yet a wrapper is fat")),
        }
    }

    /// Its marker, which may be damaged though the rest is sound.
    pub fn marker(&self) -> Result<Marker<'_>> {
        Marker::parse(&self.marker_bytes).in_file(&self.path)
    }
}

/// Where a binary's GPU code is. `F` is what its format needs to know to split it.
#[derive(Debug)]
pub(crate) enum GpuCode<F> {
    /// In the section with this file range.
    Fat(Range<u64>, F),
    Split(SplitBinary),
}

pub(crate) fn marker_too_long(len: u64, room: u64) -> Error {
    Refusal::Unrewritable.because(format!(
        "the marker needs {len} bytes, and there is room for {room}; use fewer or shorter paths"
    ))
}
