//! The dynamic and symbol tables: reading them, and keeping them true when sections change.

use std::ops::Range;

use kpack_base::Result;
use kpack_base::input::Input;
use object::elf::{self, Dyn64, DynamicTag, Sym64};
use object::{LittleEndian as LE, Pod, pod};

use super::headers::Elf;
use super::moves::Move;
use super::validate::Valid;
use crate::ranges::span;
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
    let size = size_of::<T>();
    let step = size_of::<T>() * RECORDS_PER_READ;
    let mut bytes = Vec::new();
    for start in range.clone().step_by(step) {
        input.read_reusing(start..range.end.min(start + step as u64), &mut bytes)?;
        let records = pod::slice_from_bytes(&bytes, bytes.len() / size)
            .map_or(&[][..], |(records, _)| records);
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
    pub fn read(elf: &Elf, input: &Input) -> Result<Self> {
        let mut entries = Vec::new();
        let mut ended = false;
        if let Some(segment) = elf.dynamic_segment() {
            for_each_record(input, segment.file_range(), |offset, entry: Dyn64<LE>| {
                ended |= entry.d_tag.get(LE) == elf::DT_NULL;
                if !ended {
                    entries.push((offset, entry));
                }
                Ok(())
            })?;
        }
        Ok(Self(entries))
    }

    /// A tag's value. As for the loader, the last entry counts.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).last()
    }

    /// The value of each entry with this tag.
    pub fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        let entries = self.0.iter().filter(move |(_, entry)| entry.d_tag.get(LE) == tag);
        entries.map(|(_, entry)| entry.d_val.get(LE))
    }

    /// Whether the linker marked the file as a position-independent executable.
    pub fn is_pie(&self) -> bool {
        self.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// The addresses of the table that two tags describe.
    pub fn table(&self, address: DynamicTag, size: DynamicTag) -> Option<Range<u64>> {
        Some(span(self.get(address)?, self.get(size)?)).filter(|range| !range.is_empty())
    }

    /// The entries as they are once these tables have moved.
    pub fn entries_after(&self, moves: &[Move]) -> Vec<Dyn64<LE>> {
        let follow = |&(_, mut entry): &(u64, Dyn64<LE>)| {
            if MOVABLE_TABLES.contains(&entry.d_tag.get(LE))
                && let Some(address) =
                    moves.iter().find_map(|moved| moved.follow(entry.d_val.get(LE)))
            {
                entry.d_val.set(LE, address);
            }
            entry
        };
        self.0.iter().map(follow).collect()
    }

    /// Follows the tables that move.
    pub fn update(&self, moves: &[Move], edits: &mut Edits) {
        if let Some(&(offset, _)) = self.0.first() {
            edits.overwrite(offset, pod::bytes_of_slice(&self.entries_after(moves)));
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

/// Lets symbols follow their sections. `replace` gives the new address and the greatest size of one
/// that is in the bundles or the marker, by its address.
pub(super) fn update_symbols(
    file: &Valid,
    replace: Option<&dyn Fn(u64) -> (u64, u64)>,
    moves: &[Move],
    edits: &mut Edits,
) -> Result<()> {
    let mut update = |offset, mut symbol: Sym64<LE>| {
        let index = usize::from(symbol.st_shndx.get(LE).0);
        let value = symbol.st_value.get(LE);
        let Some(section) = file.elf.sections.get(index) else { return Ok(()) };
        // A symbol such as `_end` may count as the section's while it names what comes after.
        if let Some(replace) = replace
            && index == file.section_index
            && section.addresses().contains(&value)
        {
            let (address, size) = replace(value);
            symbol.st_value.set(LE, address);
            symbol.st_size.set(LE, symbol.st_size.get(LE).min(size));
        } else if let Some(moved) = moves.iter().find(|moved| moved.carries(&section.file_range()))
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
