//! What must hold before a file is rewritten. Later steps rely on it, for their arithmetic too.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, RelocationType};

use super::headers::{Elf, FILE_HEADER_SIZE, SEGMENT_SIZE, Section, Segment};
use crate::ranges::overlap;
use crate::sections::Sections;

/// Above any address in a process, and low enough that sums of addresses and sizes cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 60;
/// Linkers write a dozen or so. The limit keeps searches through them cheap.
const SEGMENT_LIMIT: usize = 1024;

/// A machine's relocation types for a 64-bit pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    /// The load address plus the addend.
    pub relative: RelocationType,
    /// A symbol's address plus the addend.
    pub absolute: RelocationType,
}

impl Machine {
    fn of(header: &FileHeader64<LE>) -> Result<Self> {
        let (relative, absolute) = match header.e_machine.get(LE) {
            elf::EM_X86_64 => (elf::R_X86_64_RELATIVE, elf::R_X86_64_64),
            elf::EM_AARCH64 => (elf::R_AARCH64_RELATIVE, elf::R_AARCH64_ABS64),
            elf::EM_PPC64 => (elf::R_PPC64_RELATIVE, elf::R_PPC64_ADDR64),
            elf::EM_RISCV => (elf::R_RISCV_RELATIVE, elf::R_RISCV_64),
            other => {
                return Err(Refusal::Unrewritable.because(format!(
                    "its ELF machine, {}, is none of x86-64, aarch64, ppc64le and riscv64",
                    other.0
                )));
            }
        };
        Ok(Self { relative, absolute })
    }
}

/// A binary whose sections and segments lie in the file and below [`ADDRESS_LIMIT`], and whose
/// bundle or marker section is mapped and overlaps nothing.
#[derive(Debug)]
pub(super) struct Valid<'a> {
    pub input: &'a Input,
    pub elf: &'a Elf,
    pub header: FileHeader64<LE>,
    pub machine: Machine,
    /// The bundle or marker section, its index, and the index of the segment that maps it.
    pub section: &'a Section,
    pub section_index: usize,
    pub load_index: usize,
}

impl<'a> Valid<'a> {
    /// For a fat binary, whose bundles are in the section with this index.
    pub fn of_fat(elf: &'a Elf, index: usize, input: &'a Input) -> Result<Self> {
        editable_header(elf, input).and_then(|header| Machine::of(&header))?;
        check_names(elf)?;
        Self::new(elf, index, input)
    }

    pub fn new(elf: &'a Elf, section_index: usize, input: &'a Input) -> Result<Self> {
        let header = editable_header(elf, input)?;
        let machine = Machine::of(&header)?;
        let section = &elf.sections[section_index];
        let load_index = mapping_of(elf, section)?;
        let valid = Self { input, elf, header, machine, section, section_index, load_index };
        valid.check_section_stands_alone()?;
        Ok(valid)
    }

    /// The segment that maps the section.
    pub fn load(&self) -> &'a Segment {
        &self.elf.segments[self.load_index]
    }

    pub fn segment_table(&self) -> Range<u64> {
        self.elf.segment_table(&self.header)
    }

    pub fn section_table(&self) -> Range<u64> {
        self.elf.section_table(&self.header)
    }

    /// Whether it is loaded at the addresses that it was linked for.
    pub fn is_fixed(&self) -> bool {
        self.header.e_type.get(LE) == elf::ET_EXEC
    }

    fn check_section_stands_alone(&self) -> Result<()> {
        let others =
            self.elf.sections.iter().enumerate().filter(|&(index, _)| index != self.section_index);
        let mut ranges = others.map(|(_, section)| section.file_range()).chain([
            0..FILE_HEADER_SIZE,
            self.segment_table(),
            self.section_table(),
        ]);
        if ranges.any(|range| overlap(&range, &self.section.file_range())) {
            return Err(Refusal::Unrewritable
                .because(format!("{} overlaps a section or header", self.elf.name(self.section))));
        }
        Ok(())
    }
}

/// The file header, if all sections and segments lie in the file and below [`ADDRESS_LIMIT`].
pub(super) fn editable_header(elf: &Elf, input: &Input) -> Result<FileHeader64<LE>> {
    let Some(header) = elf.header else {
        return Err(
            Refusal::Unrewritable.because("only 64-bit little-endian ELF files can be rewritten")
        );
    };
    check_tables(elf, &header)?;
    check_bounds(elf, input.len())?;
    Ok(header)
}

/// The index of the segment that maps a section at the address that the section states.
pub(super) fn mapping_of(elf: &Elf, section: &Section) -> Result<usize> {
    let range = section.file_range();
    elf.load_holding(&range)
        .filter(|&load| elf.segments[load].address_of(range.start) == section.address)
        .filter(|_| section.is_allocated())
        .ok_or_else(|| {
            Refusal::Unrewritable.because(format!("no segment maps {}", elf.name(section)))
        })
}

fn check_tables(elf: &Elf, header: &FileHeader64<LE>) -> Result<()> {
    if u64::from(header.e_phentsize.get(LE)) != SEGMENT_SIZE
        || !(1..SEGMENT_LIMIT).contains(&elf.segments.len())
    {
        return Err(Refusal::Unrewritable.because("its program header table is missing or damaged"));
    }
    // Beyond this, symbols name their sections through a second table.
    if elf.sections.len() >= usize::from(elf::SHN_LORESERVE) {
        return Err(Refusal::Unrewritable
            .because(format!("it has too many sections: {}", elf.sections.len())));
    }
    Ok(())
}

fn check_bounds(elf: &Elf, file_len: u64) -> Result<()> {
    let is_alignment = |align: u64| align == 0 || align.is_power_of_two() && align < ADDRESS_LIMIT;
    for (index, segment) in elf.segments.iter().enumerate() {
        let end_limit = if segment.file_size > 0 { file_len } else { ADDRESS_LIMIT };
        if segment.file_range().end > end_limit
            || segment.addresses().end > ADDRESS_LIMIT
            || segment.is_load() && segment.file_size > segment.memory_size
            || !is_alignment(segment.align)
        {
            return Err(Refusal::Unrewritable.because(format!("program header {index} is damaged")));
        }
    }
    for (index, section) in elf.sections.iter().enumerate() {
        let end_limit = if section.is_stored() { file_len } else { ADDRESS_LIMIT };
        if section.file_range().end > end_limit
            || section.addresses().end > ADDRESS_LIMIT
            || !is_alignment(section.align)
        {
            return Err(Refusal::Unrewritable.because(format!("section header {index} is damaged")));
        }
    }
    Ok(())
}

fn check_names(elf: &Elf) -> Result<()> {
    let names = &elf.sections[elf.names_index];
    if !names.is_stored() || names.is_allocated() || elf.names.last() != Some(&0) {
        return Err(Refusal::Unrewritable.because("its table of section names cannot be extended"));
    }
    elf.check_names()
}
