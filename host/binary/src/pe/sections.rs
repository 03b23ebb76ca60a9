//! The sections that hold bundles, wrappers and the marker.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};

use super::headers::Pe;
use crate::wrapper::{self, Placed};

pub(super) const BUNDLE_SECTION: &str = ".hip_fat";
pub(super) const WRAPPER_SECTION: &str = ".hipFatB";
pub(super) const MARKER_SECTION: &str = ".kpackrf";

/// The wrapper section's index and its records, of which there is at least one.
pub(super) fn read_wrappers(pe: &Pe, input: &Input) -> Result<(usize, Vec<Placed>)> {
    let Some(index) = pe.stored(WRAPPER_SECTION).next() else {
        return Err(Error::malformed(format!("it has no wrappers (section {WRAPPER_SECTION})")));
    };
    Ok((index, wrapper::parse_all(&input.read(contents(input, pe, index)?)?)?))
}

/// A section's file range without its padding, checked against the file.
pub(super) fn contents(input: &Input, pe: &Pe, index: usize) -> Result<Range<u64>> {
    let section = &pe.sections[index];
    if section.contents().end > input.len() {
        let name = &section.name;
        return Err(Error::malformed(format!("section {name} runs past the end of the file")));
    }
    Ok(section.contents())
}
