//! Object files. Their GPU code is one bundle, or with `-fgpu-rdc` one section for each target.

use std::ops::Range;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::elf::{self, Sym64};
use object::{LittleEndian as LE, pod};

use super::headers::{Elf, FILE_HEADER_SIZE, Section};
use super::tables::for_each_record;
use crate::bundle::{self, Bundle, NewBundle};
use crate::rewrite::{Edits, Piece};
use crate::sections::Sections;

/// What the name of an entry's section has before the entry's ID.
const ENTRY_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__";
/// Clang's newer driver, and OpenMP, put GPU code here in a format of their own.
const OFFLOADING_SECTION: &str = ".llvm.offloading";
/// No compiler aligns more in an object file.
const ALIGNMENT_LIMIT: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct ObjectFile(Elf);

/// Whether an ELF file of any type has GPU code in LLVM's offloading format.
pub(crate) fn has_offloading_section(input: &Input) -> Result<bool> {
    Ok(Elf::read_any(input)?.is_some_and(|elf| elf.stored(OFFLOADING_SECTION).next().is_some()))
}

impl ObjectFile {
    /// `None` for anything but an object file with GPU code.
    pub fn read(input: &Input) -> Result<Option<Self>> {
        let file = Elf::read_any(input)?.filter(|elf| elf.is_relocatable).map(Self);
        Ok(file.filter(|file| {
            file.0.stored(Elf::BUNDLES).next().is_some() || file.entry_sections().next().is_some()
        }))
    }

    /// The index and the ID of each.
    fn entry_sections(&self) -> impl Iterator<Item = (usize, String)> {
        let stored = self.0.sections.iter().enumerate().filter(|(_, section)| section.is_stored());
        stored.filter_map(|(index, section)| {
            Some((index, self.0.name(section).strip_prefix(ENTRY_SECTION)?.to_owned()))
        })
    }

    /// Its bundles. `own` is the object file, which starts at `start` in `whole`.
    pub fn bundles(&self, own: &Input, whole: &Arc<Input>, start: u64) -> Result<Vec<Bundle>> {
        let place =
            |index| self.0.range_in(own, index).map(|range| start + range.start..start + range.end);
        let mut bundles = Vec::new();
        for index in self.0.stored(Elf::BUNDLES) {
            bundles.extend(bundle::read_all(whole, place(index)?)?);
        }
        let entries: Vec<_> = self
            .entry_sections()
            .map(|(index, id)| Ok((id, place(index)?)))
            .collect::<Result<_>>()?;
        if !entries.is_empty() {
            bundles.push(Bundle::of_sections(&entries)?);
        }
        Ok(bundles)
    }

    /// The pieces of the file with `new` in place of `old`. They refer to the whole input, in which
    /// this file starts at `start`.
    pub fn rebundle(
        &self,
        own: &Input,
        start: u64,
        old: &[Bundle],
        new: &[NewBundle],
    ) -> Result<Vec<Piece>> {
        let unrewritable = |why: &str| Refusal::Unrewritable.because(why);
        let mut header = self
            .0
            .header
            .ok_or_else(|| unrewritable("only 64-bit little-endian ELF files can be rewritten"))?;
        let mut sections = self.0.sections.clone();
        let mut replaced = None;
        for (old, new) in old.iter().zip(new) {
            if old.is_in_sections {
                // Other sections keep their numbers, so nothing that names one has to change.
                for ((index, _), _) in
                    self.entry_sections().zip(&new.kept).filter(|&(_, &kept)| !kept)
                {
                    sections[index] = Section::NONE;
                }
                continue;
            }
            let is_home = |&index: &usize| start + sections[index].offset == old.range.start;
            match self.0.stored(Elf::BUNDLES).find(is_home).filter(|_| replaced.is_none()) {
                Some(index) => replaced = Some((index, new)),
                None => {
                    return Err(unrewritable("it is several units, linked into one object file"));
                }
            }
        }
        let mut edits = Edits::default();
        let mut order: Vec<_> =
            (0..sections.len()).filter(|&index| sections[index].kind != elf::SHT_NULL).collect();
        order.sort_by_key(|&index| sections[index].offset);
        if let Some((index, new)) = replaced {
            self.resize_symbols(own, start, index, new.size(), &mut edits)?;
            sections[index].size = new.size();
        }
        let mut pieces = Vec::new();
        let mut end = FILE_HEADER_SIZE;
        for index in order {
            let section = &mut sections[index];
            if section.align > ALIGNMENT_LIMIT && section.is_stored() {
                return Err(unrewritable("a section's alignment is too large"));
            }
            let offset =
                if section.is_stored() { end.next_multiple_of(section.align.max(1)) } else { end };
            pieces.push(Piece::Zeros(offset - end));
            match replaced {
                Some((replaced, new)) if replaced == index => {
                    pieces.extend(new.pieces.iter().cloned())
                }
                _ if section.is_stored() => {
                    pieces.extend(edits.take(shifted(self.0.range_in(own, index)?, start))?)
                }
                _ => {}
            }
            section.offset = offset;
            end = section.file_range().end;
        }
        let table_start = end.next_multiple_of(8);
        header.e_shoff.set(LE, table_start);
        let table: Vec<_> = sections.into_iter().map(Section::to_raw).collect();
        pieces.insert(0, Piece::Bytes(pod::bytes_of(&header).to_vec()));
        pieces.extend([
            Piece::Zeros(table_start - end),
            Piece::Bytes(pod::bytes_of_slice(&table).to_vec()),
        ]);
        Ok(pieces)
    }

    fn resize_symbols(
        &self,
        own: &Input,
        start: u64,
        section: usize,
        size: u64,
        edits: &mut Edits,
    ) -> Result<()> {
        let Some(table) = self.0.sections.iter().position(|table| table.kind == elf::SHT_SYMTAB)
        else {
            return Ok(());
        };
        for_each_record(own, self.0.range_in(own, table)?, |offset, mut symbol: Sym64<LE>| {
            if usize::from(symbol.st_shndx.get(LE).0) == section && symbol.st_size.get(LE) > 0 {
                symbol.st_size.set(LE, size);
                edits.overwrite(start + offset, pod::bytes_of(&symbol));
            }
            Ok(())
        })
    }
}

fn shifted(range: Range<u64>, by: u64) -> Range<u64> {
    range.start + by..range.end + by
}
