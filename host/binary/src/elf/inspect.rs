//! Finding a binary's GPU code.

use kpack_base::input::Input;
use kpack_base::{Error, Result};

use super::headers::Elf;
use super::verify;
use crate::rewrite::{Edits, Rewrite};
use crate::sections::Sections;

impl Elf {
    /// The contents of a marker section, and the change that gives it another name.
    pub fn unused_marker(&self, input: &Input) -> Result<Option<(Vec<u8>, Rewrite)>> {
        let Some(index) = self.stored(Self::MARKER).next() else { return Ok(None) };
        let bytes = self.read_marker(input, index)?;
        let name = self.sections[self.names_index].offset + u64::from(self.sections[index].name);
        let mut edits = Edits::default();
        edits.overwrite(name, b".used");
        Ok(Some((bytes, edits.into_rewrite(input)?)))
    }
}

/// A binary's headers. One that calls HIP and has lost them is an error.
pub(crate) fn inspect(input: &Input) -> Result<Option<Elf>> {
    let elf = Elf::read(input)?;
    if elf.is_none() && verify::should_have_sections(input)? && imports_hip(input)? {
        return Err(Error::malformed(verify::NO_SECTIONS));
    }
    Ok(elf)
}

/// Whether a file without readable sections names the function that every binary with GPU code
/// calls. Linkers put such names near the start, where they outlast a truncation.
fn imports_hip(input: &Input) -> Result<bool> {
    const NAME: &[u8] = b"\0__hipRegisterFatBinary\0";
    Ok(memchr::memmem::find(&input.read_start(32 << 20)?, NAME).is_some())
}
