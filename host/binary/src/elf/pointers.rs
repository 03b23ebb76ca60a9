//! Every word that the dynamic loader relocates, and what it then points at.

use std::ops::Range;

use kpack_base::{Refusal, Result};
use object::elf::{self, DynamicTag, Rela64, RelocationType};
use object::{LittleEndian as LE, U64};

use super::tables::{Dynamic, for_each_record, for_each_symbol};
use super::validate::Valid;
use crate::ranges::span;

const WORD: u64 = 8;
const DT_CREL: DynamicTag = DynamicTag(0x4000_0026);

/// Relocation formats that could hide a pointer from us. Linux on these machines uses none.
const UNREAD_FORMATS: [(DynamicTag, &str); 5] = [
    (elf::DT_REL, "REL"),
    (DT_CREL, "CREL"),
    (elf::DT_ANDROID_REL, "Android REL"),
    (elf::DT_ANDROID_RELA, "Android RELA"),
    (elf::DT_ANDROID_RELR, "Android RELR"),
];

/// One relocated word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pointer {
    /// The word's address.
    pub place: u64,
    /// The address in this file that it gets, if it gets one.
    pub target: Option<u64>,
    /// The address of the symbol that it is relative to, if this file defines it.
    pub symbol: Option<u64>,
    /// The file offset and type of its RELA entry. RELR has none: the word holds the target.
    pub entry: Option<(u64, RelocationType)>,
}

impl Pointer {
    /// Whether it lies in, or leads into, these addresses.
    pub fn touches(&self, addresses: &Range<u64>) -> bool {
        [Some(self.place), self.target, self.symbol].iter().flatten().any(|a| addresses.contains(a))
    }
}

/// A file's relocations. They are read anew on each visit, as a large library has millions.
#[derive(Debug)]
pub(super) struct Pointers<'a> {
    file: &'a Valid<'a>,
    rela: Vec<Range<u64>>,
    relr: Range<u64>,
    /// Each dynamic symbol's address, if it has one in this file.
    symbols: Vec<Option<u64>>,
}

impl<'a> Pointers<'a> {
    pub fn new(file: &'a Valid, dynamic: &Dynamic) -> Result<Self> {
        if let Some((_, name)) = UNREAD_FORMATS.iter().find(|&&(tag, _)| dynamic.get(tag).is_some())
        {
            return Err(Refusal::Unrewritable
                .because(format!("it has {name} relocations; link with RELA or RELR")));
        }
        let locate = |address, size| match dynamic.table(address, size) {
            None => Ok(0..0),
            Some(addresses) => file.elf.file_range_of(&addresses).ok_or_else(|| {
                Refusal::Unrewritable.because("a relocation table lies outside its segments")
            }),
        };
        let rela =
            vec![locate(elf::DT_RELA, elf::DT_RELASZ)?, locate(elf::DT_JMPREL, elf::DT_PLTRELSZ)?];
        let relr = locate(elf::DT_RELR, elf::DT_RELRSZ)?;

        let mut symbols = Vec::new();
        for_each_symbol(file, elf::SHT_DYNSYM, |_, symbol| {
            let has_address = !matches!(symbol.st_shndx.get(LE), elf::SHN_UNDEF | elf::SHN_ABS)
                && symbol.st_type() != elf::STT_TLS;
            symbols.push(has_address.then(|| symbol.st_value.get(LE)));
            Ok(())
        })?;
        Ok(Self { file, rela, relr, symbols })
    }

    pub fn for_each(&self, mut visit: impl FnMut(Pointer) -> Result<()>) -> Result<()> {
        for table in &self.rela {
            for_each_record(self.file.input, table.clone(), |offset, entry: Rela64<LE>| {
                // Type 0 does nothing, on every machine.
                if entry.r_type(LE, false).0 == 0 {
                    Ok(())
                } else {
                    visit(self.rela(offset, entry)?)
                }
            })?;
        }
        let mut words = Words { file: self.file, start: 0, bytes: Vec::new() };
        self.for_each_relr_place(|place| {
            visit(Pointer { place, target: words.at(place)?, symbol: None, entry: None })
        })
    }

    fn rela(&self, offset: u64, entry: Rela64<LE>) -> Result<Pointer> {
        let kind = entry.r_type(LE, false);
        let addend = entry.r_addend.get(LE);
        let symbol = match entry.r_sym(LE, false) {
            0 => None,
            index => *self.symbols.get(index as usize).ok_or_else(|| {
                Refusal::Unrewritable
                    .because(format!("a relocation names symbol {index}, which does not exist"))
            })?,
        };
        let base = if kind == self.file.machine.relative { Some(0) } else { symbol };
        let target = base.map(|base| base.wrapping_add_signed(addend));
        Ok(Pointer { place: entry.r_offset.get(LE), target, symbol, entry: Some((offset, kind)) })
    }

    /// An even entry is a place. An odd one is a bitmap of the 63 words that come next.
    fn for_each_relr_place(&self, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        let mut next = 0u64;
        for_each_record(self.file.input, self.relr.clone(), |_, entry: U64<LE>| {
            let entry = entry.get(LE);
            let (start, bitmap, words) =
                if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, 63) };
            next = start
                .checked_add(words * WORD)
                .ok_or_else(|| Refusal::Unrewritable.because("its RELR table is damaged"))?;
            (0..words).filter(|n| bitmap >> n & 1 == 1).try_for_each(|n| visit(start + n * WORD))
        })
    }
}

/// Reads words by address, a page at a time.
struct Words<'a> {
    file: &'a Valid<'a>,
    start: u64,
    bytes: Vec<u8>,
}

impl Words<'_> {
    const PAGE: u64 = 4096;

    /// `None` where the file backs no word.
    fn at(&mut self, address: u64) -> Result<Option<u64>> {
        let Some(word) = self.file.elf.file_range_of(&span(address, WORD)) else { return Ok(None) };
        if word.start < self.start || word.end > self.start + self.bytes.len() as u64 {
            let end = self.file.input.len().min(word.start + Self::PAGE);
            self.file.input.read_reusing(word.start..end, &mut self.bytes)?;
            self.start = word.start;
        }
        let bytes = &self.bytes[(word.start - self.start) as usize..];
        Ok(bytes.first_chunk().copied().map(u64::from_le_bytes))
    }
}
