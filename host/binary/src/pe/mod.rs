//! Windows executables and DLLs. `docs/binaries.md` explains the rewrite.

mod checksum;
mod headers;
mod marker;
mod split;
mod verify;

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};
use kpack_core::wrapper::Wrapper;

use self::headers::Pe;
pub(super) use self::marker::plan_relink;
pub(super) use self::verify::verify;
use super::{FatBinary, Format, GpuCode, SplitBinary, wrapper};

const BUNDLE_SECTION: &str = ".hip_fat";
const WRAPPER_SECTION: &str = ".hipFatB";
const MARKER_SECTION: &str = ".kpackrf";

/// A PE file with a bundle section that lies inside it.
#[derive(Debug)]
pub(super) struct Fat {
    pe: Pe,
    /// The bundle section's index.
    index: usize,
}

pub(super) fn inspect(input: &Input) -> Result<Option<GpuCode>> {
    let Some(pe) = Pe::read(input)? else { return Ok(None) };
    let bundles = pe.stored(BUNDLE_SECTION).next();
    if let Some(marker) = pe.stored(MARKER_SECTION).next() {
        let (wrappers, marker) = (read_wrappers(&pe, input)?.1, || contents(input, &pe, marker));
        if let Some(split) = SplitBinary::read(input, &wrappers, bundles.is_some(), marker)? {
            return Ok(Some(GpuCode::Split(split)));
        }
    }
    let Some(index) = bundles else { return Ok(None) };
    let section = contents(input, &pe, index)?;
    Ok(Some(GpuCode::Fat(FatBinary { section, format: Format::Pe(Fat { pe, index }) })))
}

/// The wrapper section's index and its records, of which there is at least one.
fn read_wrappers(pe: &Pe, input: &Input) -> Result<(usize, Vec<Wrapper>)> {
    let Some(index) = pe.stored(WRAPPER_SECTION).next() else {
        return Err(Error::malformed(format!("it has no wrappers (section {WRAPPER_SECTION})")));
    };
    Ok((index, wrapper::parse_all(&input.read(contents(input, pe, index)?)?)?))
}

/// A section's file range without its padding, checked against the file.
fn contents(input: &Input, pe: &Pe, index: usize) -> Result<Range<u64>> {
    let section = &pe.sections[index];
    if section.contents().end > input.len() {
        let name = &section.name;
        return Err(Error::malformed(format!("section {name} runs past the end of the file")));
    }
    Ok(section.contents())
}
