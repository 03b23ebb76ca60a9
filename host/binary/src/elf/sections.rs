//! The sections that hold bundles, wrappers and the marker.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};

use super::headers::{Elf, Section};
use crate::wrapper::{self, Placed};

pub(super) const BUNDLE_SECTION: &str = ".hip_fatbin";
pub(super) const WRAPPER_SECTION: &str = ".hipFatBinSegment";
pub(super) const MARKER_SECTION: &str = ".rocm_kpack_ref";

/// The wrapper section and its records, of which there is at least one.
pub(super) fn read_wrappers<'a>(elf: &'a Elf, input: &Input) -> Result<(&'a Section, Vec<Placed>)> {
    let Some(index) = elf.stored(WRAPPER_SECTION).next() else {
        return Err(Error::malformed(format!("it has no wrappers (section {WRAPPER_SECTION})")));
    };
    let wrappers = wrapper::parse_all(&input.read(range_in(input, elf, index)?)?)?;
    Ok((&elf.sections[index], wrappers))
}

/// A section's file range, checked against the file.
pub(super) fn range_in(input: &Input, elf: &Elf, index: usize) -> Result<Range<u64>> {
    let section = &elf.sections[index];
    if section.file_range().end > input.len() {
        let name = elf.name(section);
        return Err(Error::malformed(format!("section {name} runs past the end of the file")));
    }
    Ok(section.file_range())
}
