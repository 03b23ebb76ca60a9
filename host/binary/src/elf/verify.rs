//! Faults in an ELF file's structure.

use kpack_base::Result;
use kpack_base::input::Input;
use object::{LittleEndian as LE, elf, pod};

use super::headers::{Elf, FILE_HEADER_SIZE, SEGMENT_SIZE, Segment};
use super::normalize;
use crate::findings::Findings;
use crate::ranges::encloses;
use crate::ranges::overlap;
use crate::ranges::overlapping;

pub(super) const NO_SECTIONS: &str = "its section headers cannot be read: truncated?";

/// `None` if it is not an ELF file.
pub(crate) fn verify(input: &Input) -> Result<Option<Findings>> {
    if input.read(0..input.len().min(4))? != b"\x7fELF" {
        return Ok(None);
    }
    let mut found = Findings::default();
    match Elf::read(input)? {
        Some(elf) => {
            check_loads(&elf, input.len(), &mut found);
            check_sections(&elf, input, &mut found)?;
            check_tables(&elf, &mut found);
            check_dynamic(&elf, &mut found);
            if normalize::is_needed(&elf) {
                found.warnings.push(format!(
                    "its program header table was moved, so old kernels crash it at start; \
                     run `kpack relink --normalize {}`",
                    input.path().display()
                ));
            }
        }
        None if should_have_sections(input)? => found.errors.push(NO_SECTIONS.into()),
        None => found
            .warnings
            .push("not verified: it is no host executable or library with section headers".into()),
    }
    Ok(Some(found))
}

pub(super) fn should_have_sections(input: &Input) -> Result<bool> {
    let start = input.read(0..input.len().min(FILE_HEADER_SIZE))?;
    let Ok((header, _)) = pod::from_bytes::<elf::FileHeader64<LE>>(&start) else { return Ok(true) };
    Ok(header.e_ident.class == elf::ELFCLASS64
        && matches!(header.e_type.get(LE), elf::ET_EXEC | elf::ET_DYN)
        && header.e_machine.get(LE) != elf::EM_AMDGPU
        && header.e_shoff.get(LE) != 0)
}

fn check_loads(elf: &Elf, file_len: u64, Findings { errors, .. }: &mut Findings) {
    let loads = || elf.segments.iter().enumerate().filter(|(_, segment)| segment.is_load());
    if loads().next().is_none() {
        errors.push("its program header table is missing or has no PT_LOAD".into());
    }
    for (a, b) in overlapping(loads().map(|(index, load)| (index, load.file_range()))) {
        errors.push(format!("PT_LOAD segments {a} and {b} overlap in the file"));
    }
    let mut offsets: Vec<_> = elf.loads().map(|load| load.offset).collect();
    offsets.sort_unstable();
    let is_shared =
        |at| offsets.get(offsets.partition_point(|&offset| offset < at) + 1) == Some(&at);
    for (index, load) in loads() {
        if load.file_size > 0 && load.file_range().end > file_len {
            errors.push(format!("PT_LOAD segment {index} runs past the end of the file"));
        }
        // Linkers give a writable segment that is all `.bss` any offset, and that is harmless.
        if load.file_size == 0
            && load.memory_size > 0
            && !load.is_writable()
            && is_shared(load.offset)
        {
            errors.push(format!("zero-fill segment {index} shares its offset with another"));
        }
        if !is_congruent(load) {
            errors.push(format!("PT_LOAD segment {index} has an incongruent offset and address"));
        }
    }
}

/// The dynamic linker writes to `.dynamic`, unless its segment says that it is read-only.
fn check_dynamic(elf: &Elf, Findings { errors, .. }: &mut Findings) {
    let Some(dynamic) =
        elf.dynamic_segment().filter(|segment| segment.is_writable() && segment.file_size > 0)
    else {
        return;
    };
    if !elf
        .loads()
        .any(|load| load.is_writable() && encloses(&load.addresses(), &dynamic.addresses()))
    {
        errors.push(".dynamic is not in writable memory, so it crashes as it is loaded; patchelf 0.14 does this to some programs".into());
    }
}

/// No machine has pages of less than 4 KiB, whatever alignment a segment states.
fn is_congruent(load: &Segment) -> bool {
    let unit = load.align.max(4096);
    load.offset % unit == load.address % unit
}

fn check_sections(elf: &Elf, input: &Input, found: &mut Findings) -> Result<()> {
    for (index, section) in elf.sections.iter().enumerate() {
        let name = elf.name(section);
        let end = section.file_range().end;
        if section.name as usize >= elf.names.len() {
            found.errors.push(format!("the name of section {index} is outside .shstrtab"));
        }
        if section.address % section.align.max(1) != 0 {
            found.warnings.push(format!("section {name} is misaligned"));
        }
        if section.is_stored() && end > input.len() {
            found.errors.push(format!("section {name} runs past the end of the file"));
        } else if section.is_stored() && name == ".dynstr" && input.read(end - 1..end)? != [0] {
            found.warnings.push(".dynstr is not terminated".into());
        }
    }
    Ok(())
}

fn check_tables(elf: &Elf, Findings { errors, warnings }: &mut Findings) {
    let Some(header) = elf.header else { return };
    let segments = elf.segment_table(&header);
    let sections = elf.section_table(&header);
    if overlap(&segments, &sections) {
        errors.push("the section and program header tables overlap".into());
    }
    if let Some(own) = elf.segments.iter().find(|segment| segment.kind == elf::PT_PHDR) {
        if own.offset != segments.start {
            errors.push("PT_PHDR's offset is not e_phoff".into());
        }
        // AMD's tools count the spare entries of a table that they moved, up to a multiple of 16.
        let count = elf.segments.len() as u64;
        if ![count, count.next_multiple_of(16)]
            .map(|count| count * SEGMENT_SIZE)
            .contains(&own.file_size)
        {
            warnings.push("PT_PHDR's size is not that of the program header table".into());
        }
    }
    for section in elf.sections.iter().filter(|section| overlap(&section.file_range(), &sections)) {
        warnings.push(format!("the section header table overlaps {}", elf.name(section)));
    }
}
