//! ELF executables and shared libraries. `docs/binaries.md` explains the rewrite.
//!
//! A split goes through these files in turn: `headers` reads, `validate` makes the arithmetic of
//! the rest safe, `pointers` and `repoint` follow and change the wrappers, `layout` and `room`
//! decide what is cut and moved, and `split` turns it all into edits.

mod attach;
mod free_space;
mod headers;
mod layout;
mod linkage;
mod moves;
mod normalize;
mod pointers;
mod relink;
mod repoint;
mod room;
mod split;
mod tables;
mod validate;
mod verify;

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};
use kpack_core::wrapper::Wrapper;

pub(super) use self::attach::plan_attach;
use self::headers::{Elf, Section};
pub use self::linkage::Linkage;
pub(super) use self::normalize::plan_normalize;
pub(super) use self::relink::plan_relink;
pub(super) use self::verify::verify;
use super::{FatBinary, Format, GpuCode, SplitBinary, encloses, overlap, span, wrapper};

const BUNDLE_SECTION: &str = ".hip_fatbin";
const WRAPPER_SECTION: &str = ".hipFatBinSegment";
const MARKER_SECTION: &str = ".rocm_kpack_ref";

/// An ELF file with a bundle section that lies inside it.
#[derive(Debug)]
pub(super) struct Fat {
    elf: Elf,
    /// The bundle section's index.
    index: usize,
}

pub(super) fn inspect(input: &Input) -> Result<Option<GpuCode>> {
    let Some(elf) = Elf::read(input)? else {
        if verify::should_have_sections(input)? && imports_hip(input)? {
            return Err(Error::malformed(verify::NO_SECTIONS));
        }
        return Ok(None);
    };
    let bundles = elf.stored(BUNDLE_SECTION).next();
    if let Some(marker) = elf.stored(MARKER_SECTION).next() {
        let (wrappers, marker) = (read_wrappers(&elf, input)?.1, || range_in(input, &elf, marker));
        if let Some(split) = SplitBinary::read(input, &wrappers, bundles.is_some(), marker)? {
            return Ok(Some(GpuCode::Split(split)));
        }
    }
    let Some(index) = bundles else { return Ok(None) };
    let section = range_in(input, &elf, index)?;
    Ok(Some(GpuCode::Fat(FatBinary { section, format: Format::Elf(Fat { elf, index }) })))
}

/// Whether a file without readable sections names the function that every binary with GPU code
/// calls. Linkers put such names near the start, where they outlast a truncation.
fn imports_hip(input: &Input) -> Result<bool> {
    const NAME: &[u8] = b"\0__hipRegisterFatBinary\0";
    let start = input.read(0..input.len().min(32 << 20))?;
    Ok(start.windows(NAME.len()).any(|window| window == NAME))
}

/// The wrapper section and its records, of which there is at least one.
fn read_wrappers<'a>(elf: &'a Elf, input: &Input) -> Result<(&'a Section, Vec<Wrapper>)> {
    let Some(index) = elf.stored(WRAPPER_SECTION).next() else {
        return Err(Error::malformed(format!("it has no wrappers (section {WRAPPER_SECTION})")));
    };
    let wrappers = wrapper::parse_all(&input.read(range_in(input, elf, index)?)?)?;
    Ok((&elf.sections[index], wrappers))
}

/// A section's file range, checked against the file.
fn range_in(input: &Input, elf: &Elf, index: usize) -> Result<Range<u64>> {
    let section = &elf.sections[index];
    if section.file_range().end > input.len() {
        let name = elf.name(section);
        return Err(Error::malformed(format!("section {name} runs past the end of the file")));
    }
    Ok(section.file_range())
}
