//! Host binaries: finding their GPU code, and rewriting them without it.

mod elf;
mod rewrite;
mod wrapper;

use std::ops::Range;

pub(crate) use rewrite::Rewrite;

use crate::error::InFile;
use crate::input::Input;
use crate::{Error, Result};

/// The most bytes that a marker may have.
const MARKER_LIMIT: u64 = 64 << 10;
/// The bytes set aside for a marker, so that its search paths can be changed in place.
const MARKER_RESERVE: u64 = 4 << 10;

/// Where a binary's GPU code is.
#[derive(Debug)]
pub(crate) enum GpuCode {
    /// In the binary.
    Fat(FatBinary),
    /// In the archives that its marker names.
    Split(SplitBinary),
}

/// A binary that holds offload bundles.
#[derive(Debug)]
pub(crate) struct FatBinary {
    /// The file range of the bundle section.
    pub section: Range<u64>,
    elf: elf::Fat,
}

/// A binary whose wrappers point at a marker.
#[derive(Debug)]
pub(crate) struct SplitBinary {
    /// The bytes from the marker's start to its section's end, at most 64 KiB.
    pub marker: Vec<u8>,
    /// The index of each wrapper, in order.
    pub indices: Vec<u32>,
}

/// Finds a binary's GPU code, reading only its headers and wrappers.
///
/// Anything but an executable or a shared library with GPU code gives `None`, as does a file too
/// damaged to show that it has any.
pub(crate) fn inspect(input: &Input) -> Result<Option<GpuCode>> {
    elf::inspect(input).in_file(input.path())
}

impl FatBinary {
    /// Plans the binary's split form, or refuses. Nothing is written.
    ///
    /// `bundles` holds each bundle's file offset, ascending; a wrapper's index is the position
    /// there of the one it points at. Of `markers`, the first that fits is used.
    pub fn plan_split(
        &self,
        input: &Input,
        bundles: &[u64],
        markers: &[Vec<u8>],
    ) -> Result<Rewrite> {
        let room = (self.section.end - self.section.start).min(MARKER_LIMIT);
        let Some(choice) = markers.iter().position(|marker| marker.len() as u64 <= room) else {
            let cause = format!("the marker does not fit in {room} bytes; use a shorter name");
            return Err(Error::refused(cause).in_file(input.path()));
        };
        let mut rewrite =
            self.elf.plan_split(input, bundles, &markers[choice]).in_file(input.path())?;
        if choice > 0 {
            rewrite.notes.push("second search path dropped, so that the marker fits".into());
        }
        Ok(rewrite)
    }
}
