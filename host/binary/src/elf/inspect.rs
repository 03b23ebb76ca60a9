//! Finding a binary's GPU code.

use super::headers::Elf;
use super::sections::range_in;
use super::sections::{BUNDLE_SECTION, MARKER_SECTION, WRAPPER_SECTION, read_wrappers};
use super::verify;
use crate::rewrite::{Edits, Rewrite};
use crate::split_binary::{GpuCode, MARKER_LIMIT, SplitBinary};
use kpack_base::input::Input;
use kpack_base::{Error, Result};

/// An ELF file with a bundle section that lies inside it.
#[derive(Debug)]
pub(crate) struct Fat {
    pub(super) elf: Elf,
    /// The bundle section's index.
    pub(super) index: usize,
}

impl Fat {
    pub fn has_wrappers(&self) -> bool {
        self.elf.stored(WRAPPER_SECTION).next().is_some()
    }

    /// The contents of a marker section, and the change that gives it another name.
    pub fn unused_marker(&self, input: &Input) -> Result<Option<(Vec<u8>, Rewrite)>> {
        let Some(index) = self.elf.stored(MARKER_SECTION).next() else { return Ok(None) };
        let range = range_in(input, &self.elf, index)?;
        let bytes = input.read(range.start..range.end.min(range.start + MARKER_LIMIT))?;
        let name = self.elf.sections[self.elf.names_index].offset
            + u64::from(self.elf.sections[index].name);
        let mut edits = Edits::default();
        edits.overwrite(name, b".used");
        Ok(Some((bytes, Rewrite::new(edits.apply(0..input.len())?, Vec::new()))))
    }
}

pub(crate) fn inspect(input: &Input) -> Result<Option<GpuCode<Fat>>> {
    let Some(elf) = Elf::read(input)? else {
        if verify::should_have_sections(input)? && imports_hip(input)? {
            return Err(Error::malformed(verify::NO_SECTIONS));
        }
        return Ok(None);
    };
    let bundles = elf.stored(BUNDLE_SECTION).next();
    if let Some(marker) = elf.stored(MARKER_SECTION).next() {
        let wrappers = read_wrappers(&elf, input)?.1;
        let marker = || range_in(input, &elf, marker);
        if let Some(split) = SplitBinary::read(input, &wrappers, bundles.is_some(), marker)? {
            return Ok(Some(GpuCode::Split(split)));
        }
    }
    let Some(index) = bundles else { return Ok(None) };
    let section = range_in(input, &elf, index)?;
    Ok(Some(GpuCode::Fat(section, Fat { elf, index })))
}

/// Whether a file without readable sections names the function that every binary with GPU code
/// calls. Linkers put such names near the start, where they outlast a truncation.
fn imports_hip(input: &Input) -> Result<bool> {
    const NAME: &[u8] = b"\0__hipRegisterFatBinary\0";
    let start = input.read(0..input.len().min(32 << 20))?;
    Ok(start.windows(NAME.len()).any(|window| window == NAME))
}
