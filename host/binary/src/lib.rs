//! Host binaries: finding their GPU code, and rewriting them without it.

pub mod bundle;
mod elf;
#[cfg(fuzzing)]
pub mod fuzzing;
mod pe;
mod rewrite;
pub mod shim;
mod wrapper;

use std::ops::Range;

pub use elf::Linkage;
use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result};
pub use rewrite::Rewrite;

/// The most bytes that a marker may have.
const MARKER_LIMIT: u64 = kpack_core::limits::MARKER_BYTES as u64;
/// The bytes set aside for a marker, so that its search paths can be changed in place.
const MARKER_RESERVE: u64 = 4 << 10;

/// Where a binary's GPU code is.
#[derive(Debug)]
pub enum GpuCode {
    /// In the binary.
    Fat(FatBinary),
    /// In the archives that its marker names.
    Split(SplitBinary),
}

/// A binary that holds offload bundles.
#[derive(Debug)]
pub struct FatBinary {
    /// The file range of the bundle section.
    pub section: Range<u64>,
    format: Format,
}

#[derive(Debug)]
enum Format {
    Elf(elf::Fat),
    Pe(pe::Fat),
}

/// What is wrong with a binary's structure.
#[derive(Debug, Default)]
pub struct Findings {
    /// What may keep it from loading.
    pub errors: Vec<String>,
    /// What may upset some tools or systems.
    pub warnings: Vec<String>,
}

/// A binary whose wrappers point at a marker.
#[derive(Debug)]
pub struct SplitBinary {
    /// The bytes from the marker's start to its section's end, at most 64 KiB.
    pub marker: Vec<u8>,
    /// The index of each wrapper, in order.
    pub indices: Vec<u32>,
}

impl SplitBinary {
    /// For a binary that has a marker, at the file range that `marker` gives. `None` if it is still
    /// fat: AMD's tools leave a small bundle section in place, so the wrappers decide.
    fn read(
        input: &Input,
        wrappers: &[kpack_core::wrapper::Wrapper],
        has_bundles: bool,
        marker: impl FnOnce() -> Result<Range<u64>>,
    ) -> Result<Option<Self>> {
        match wrapper::packed_indices(wrappers) {
            Some(indices) => {
                let range = marker()?;
                let marker = input.read(range.start..range.end.min(range.start + MARKER_LIMIT))?;
                Ok(Some(Self { marker, indices }))
            }
            None if has_bundles => Ok(None),
            None => Err(Error::malformed("it has a marker and no bundles, yet a wrapper is fat")),
        }
    }
}

/// Finds a binary's GPU code, reading only its headers and wrappers.
///
/// Anything but an executable or a shared library with GPU code gives `None`, as does a file too
/// damaged to show that it has any.
pub fn inspect(input: &Input) -> Result<Option<GpuCode>> {
    if is_for_windows(input)? { pe::inspect(input) } else { elf::inspect(input) }
        .in_file(input.path())
}

/// Whether it starts as a Windows binary does.
pub fn is_for_windows(input: &Input) -> Result<bool> {
    Ok(input.read(0..input.len().min(2))? == b"MZ")
}

/// Verifies the structure of an ELF or PE file, with GPU code or without. `None` for other files.
pub fn verify(input: &Input) -> Result<Option<Findings>> {
    if is_for_windows(input)? { pe::verify(input) } else { elf::verify(input) }
        .in_file(input.path())
}

/// Plans to give a split binary another marker, or refuses.
pub fn plan_relink(input: &Input, marker: &[u8], drop_signature: bool) -> Result<Rewrite> {
    let plan = if is_for_windows(input)? {
        pe::plan_relink(input, marker, drop_signature)
    } else {
        elf::plan_relink(input, marker)
    };
    plan.and_then(|plan| plan.ok_or_else(|| Error::refused("it has no marker")))
        .in_file(input.path())
}

/// Plans to attach the shim to a split binary, or refuses. `path` leads there from its folder.
pub fn plan_attach(input: &Input, shim: &shim::Shim, path: &str) -> Result<Rewrite> {
    if is_for_windows(input)? {
        let cause = "it is a Windows binary, and there is no shim for Windows; leave out --any-hip";
        return Err(Error::refused(cause).in_file(input.path()));
    }
    elf::plan_attach(input, shim, path).in_file(input.path())
}

/// Plans to pin a program's moved header table where old kernels look. `None` if it is there.
pub fn plan_normalize(input: &Input) -> Result<Option<Rewrite>> {
    elf::plan_normalize(input).in_file(input.path())
}

fn marker_too_long(len: u64, room: u64) -> Error {
    Error::refused(format!(
        "the marker needs {len} bytes, and there is room for {room}; use fewer or shorter paths"
    ))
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
        drop_signature: bool,
    ) -> Result<Rewrite> {
        let room = (self.section.end - self.section.start).min(MARKER_LIMIT);
        let Some(choice) = markers.iter().position(|marker| marker.len() as u64 <= room) else {
            let cause = format!("the marker does not fit in {room} bytes; use a shorter name");
            return Err(Error::refused(cause).in_file(input.path()));
        };
        let mut rewrite = match &self.format {
            Format::Elf(fat) => fat.plan_split(input, bundles, &markers[choice]),
            Format::Pe(fat) => fat.plan_split(input, bundles, &markers[choice], drop_signature),
        }
        .in_file(input.path())?;
        if choice > 0 {
            rewrite.notes.push("second search path dropped, so that the marker fits".into());
        }
        Ok(rewrite)
    }
}

/// Whether two ranges share a byte.
fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Whether all of `inner` is in `outer`.
fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// `len` bytes from `start`. An overflow ends at `u64::MAX`, which no bounds check accepts.
fn span(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// The labels of neighbouring ranges that share a byte.
fn overlapping<T: Copy>(ranges: impl Iterator<Item = (T, Range<u64>)>) -> Vec<(T, T)> {
    let mut ranges: Vec<_> = ranges.filter(|(_, range)| !range.is_empty()).collect();
    ranges.sort_by_key(|(_, range)| range.start);
    let pairs = ranges.windows(2).filter(|pair| overlap(&pair[0].1, &pair[1].1));
    pairs.map(|pair| (pair[0].0, pair[1].0)).collect()
}
