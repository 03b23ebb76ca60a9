//! What the bytes of a code object are spent on.

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection};

/// The name and stored size of each section. `None` for what is not an ELF file.
pub fn code_object_sections(bytes: &[u8]) -> Option<Vec<(&str, u64)>> {
    let file = ElfFile64::<LE>::parse(bytes).ok()?;
    let stored = file.sections().filter_map(|section| {
        let size = section.data().ok()?.len() as u64;
        let name = section.name_bytes().ok().and_then(|name| str::from_utf8(name).ok())?;
        (size > 0).then_some((name, size))
    });
    Some(stored.collect())
}
