//! The dynamic and symbol tables: reading them, and keeping them true when sections change.

use std::ops::Range;

use kpack_base::Result;
use kpack_base::input::Input;
use object::elf::{
    Dyn64, DynamicTag, Sym64, {self},
};
use object::{LittleEndian as LE, Pod, pod};

use super::room::Move;
use super::span;
use super::validate::Valid;
use crate::rewrite::Edits;

const RECORDS_PER_READ: usize = 8192;

/// The tags that locate the tables that may move.
const MOVABLE_TABLES: [DynamicTag; 7] = [
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_VERSYM,
    elf::DT_VERDEF,
    elf::DT_VERNEED,
];

/// Visits each whole record in a file range, with its offset, holding few in memory at once.
pub(super) fn for_each_record<T: Pod>(
    input: &Input,
    range: Range<u64>,
    mut visit: impl FnMut(u64, T) -> Result<()>,
) -> Result<()> {
    let (size, step) = (size_of::<T>(), size_of::<T>() * RECORDS_PER_READ);
    let mut bytes = Vec::new();
    for start in range.clone().step_by(step) {
        input.read_reusing(start..range.end.min(start + step as u64), &mut bytes)?;
        let records = pod::slice_from_bytes(&bytes, bytes.len() / size).map_or(&[][..], |it| it.0);
        for (offset, record) in (start..).step_by(size).zip(records) {
            visit(offset, *record)?;
        }
    }
    Ok(())
}

/// The entries that the dynamic loader reads, each with its file offset.
#[derive(Debug)]
pub(super) struct Dynamic(Vec<(u64, Dyn64<LE>)>);

impl Dynamic {
    /// Empty for a static executable.
    pub fn read(file: &Valid) -> Result<Self> {
        let (mut entries, mut ended) = (Vec::new(), false);
        if let Some(segment) = file.elf.segments.iter().find(|it| it.kind == elf::PT_DYNAMIC) {
            for_each_record(file.input, segment.file_range(), |offset, entry: Dyn64<LE>| {
                ended |= entry.d_tag.get(LE) == elf::DT_NULL;
                entries.extend((!ended).then_some((offset, entry)));
                Ok(())
            })?;
        }
        Ok(Self(entries))
    }

    /// A tag's value. As for the loader, the last entry counts.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.0.iter().rfind(|(_, it)| it.d_tag.get(LE) == tag).map(|(_, it)| it.d_val.get(LE))
    }

    /// Whether the linker marked the file as a position-independent executable.
    pub fn is_pie(&self) -> bool {
        self.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// The addresses of the table that two tags describe.
    pub fn table(&self, address: DynamicTag, size: DynamicTag) -> Option<Range<u64>> {
        Some(span(self.get(address)?, self.get(size)?)).filter(|range| !range.is_empty())
    }

    /// Follows the tables that move.
    pub fn update(&self, moves: &[Move], edits: &mut Edits) {
        for &(offset, mut entry) in &self.0 {
            if MOVABLE_TABLES.contains(&entry.d_tag.get(LE))
                && let Some(address) = moves.iter().find_map(|it| it.follow(entry.d_val.get(LE)))
            {
                entry.d_val.set(LE, address);
                edits.overwrite(offset, pod::bytes_of(&entry));
            }
        }
    }
}

/// Visits the symbols of the `SHT_SYMTAB` or `SHT_DYNSYM` section, of which a file has at most one.
pub(super) fn for_each_symbol(
    file: &Valid,
    kind: elf::SectionType,
    visit: impl FnMut(u64, Sym64<LE>) -> Result<()>,
) -> Result<()> {
    match file.elf.sections.iter().find(|section| section.kind == kind) {
        Some(table) => for_each_record(file.input, table.file_range(), visit),
        None => Ok(()),
    }
}

/// Points the bundle section's symbols at the marker, and lets others follow their sections.
pub(super) fn update_symbols(
    file: &Valid,
    marker_len: u64,
    moves: &[Move],
    edits: &mut Edits,
) -> Result<()> {
    let mut update = |offset, mut symbol: Sym64<LE>| {
        let (index, value) = (usize::from(symbol.st_shndx.get(LE).0), symbol.st_value.get(LE));
        let Some(section) = file.elf.sections.get(index) else { return Ok(()) };
        // A symbol such as `_end` may count as the section's while it names what comes after.
        if index == file.bundles_index && section.addresses().contains(&value) {
            symbol.st_value.set(LE, section.address);
            symbol.st_size.set(LE, symbol.st_size.get(LE).min(marker_len));
        } else if let Some(moved) = moves.iter().find(|it| it.carries(&section.file_range()))
            && (section.address..=section.addresses().end).contains(&value)
        {
            symbol.st_value.set(LE, moved.new_address_of(value));
        } else {
            return Ok(());
        }
        edits.overwrite(offset, pod::bytes_of(&symbol));
        Ok(())
    };
    for_each_symbol(file, elf::SHT_DYNSYM, &mut update)?;
    for_each_symbol(file, elf::SHT_SYMTAB, &mut update)
}
