//! The dynamic section: symbols, their hash table and the relocations.

use super::elf::{quad, word};
use super::error::{Error, Result};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_RELAENT: u64 = 9;
const DT_STRSZ: u64 = 10;
const DT_RELSZ: u64 = 18;
const DT_RELRSZ: u64 = 35;
const DT_ANDROID_RELSZ: u64 = 0x6000_0010;
const DT_ANDROID_RELASZ: u64 = 0x6000_0012;
const DT_ANDROID_RELRSZ: u64 = 0x6fff_e001;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const SHN_UNDEF: u16 = 0;
const SHN_ABS: u16 = 0xfff1;

/// Symbols and relocations are both this long.
pub(super) type Record = [u8; 24];

/// An entry of the dynamic symbol table. Hidden variables are not in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Where it is.
    pub location: Location,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
}

/// Where a [`Symbol`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// At this offset from the image's base.
    Image(u64),
    /// At this address, wherever the image is.
    Absolute(u64),
    /// Elsewhere: placing the image needs its address, if a relocation names it.
    External,
}

impl Location {
    pub(super) fn of(symbol: &Record) -> Self {
        match (quad(symbol, 0) >> 48) as u16 {
            SHN_UNDEF => Self::External,
            SHN_ABS => Self::Absolute(quad(symbol, 1)),
            _ => Self::Image(quad(symbol, 1)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dynamic<'a> {
    pub symbols: &'a [Record],
    pub relocations: &'a [Record],
    strings: &'a [u8],
    /// The System V hash table, or nothing.
    hash: &'a [u8],
}

impl<'a> Dynamic<'a> {
    /// `file_from` gives the file's bytes from an address in the image to the end of its segment.
    pub fn parse(
        section: &[u8],
        file_from: impl Fn(u64) -> Option<&'a [u8]>,
    ) -> Result<'static, Self> {
        let value = |wanted| {
            let entries = section.as_chunks::<16>().0.iter().take_while(|it| quad(*it, 0) != 0);
            entries.filter(|it| quad(*it, 0) == wanted).map(|it| quad(it, 1)).last()
        };
        // Skipping a table would leave pointers unrelocated.
        const OTHERS: &[u64] = &[
            DT_PLTRELSZ,
            DT_RELSZ,
            DT_RELRSZ,
            DT_ANDROID_RELSZ,
            DT_ANDROID_RELASZ,
            DT_ANDROID_RELRSZ,
        ];
        if let Some(&tag) = OTHERS.iter().find(|&&tag| value(tag).is_some_and(|size| size > 0)) {
            return Err(Error::UnsupportedTable(tag));
        }
        // A table runs to the end of its segment, until its size says otherwise.
        let table = |tag| value(tag).map_or(Some(&[][..]), &file_from);
        let sized = |tag, size: u64| table(tag)?.get(..usize::try_from(size).ok()?);
        let tables = || {
            let (hash, relocation_bytes) = (table(DT_HASH)?, value(DT_RELASZ).unwrap_or(0));
            let count = match (value(DT_SYMTAB), word(hash, 1)) {
                (None, _) => 0,
                (_, Some(count)) => count,
                (_, None) => gnu_symbol_count(table(DT_GNU_HASH)?)?,
            };
            let (relocations, []) = sized(DT_RELA, relocation_bytes)?.as_chunks() else {
                return None;
            };
            let symbols = sized(DT_SYMTAB, u64::from(count) * 24)?.as_chunks().0;
            let strings =
                value(DT_STRSZ).map_or(table(DT_STRTAB), |size| sized(DT_STRTAB, size))?;
            let is_sound = value(DT_RELAENT).is_none_or(|size| size == 24);
            is_sound.then_some(Self { symbols, relocations, strings, hash })
        };
        tables().ok_or(Error::Damaged("dynamic section"))
    }

    pub fn symbol(&self, record: &Record) -> Result<'static, Symbol<'a>> {
        let name = || {
            let text = self.strings.get(word(record, 0)? as usize..)?;
            core::str::from_utf8(text.get(..text.iter().position(|&byte| byte == 0)?)?).ok()
        };
        Ok(Symbol {
            name: name().ok_or(Error::Damaged("symbol name"))?,
            location: Location::of(record),
            size: quad(record, 2),
            is_function: quad(record, 0) >> 32 & 0xf == 2,
        })
    }

    /// The symbol that is named `stem` followed by `suffix`.
    pub fn find(&self, stem: &str, suffix: &str) -> Option<Symbol<'a>> {
        let named = |record| {
            let is_it = |it: &Symbol<'_>| it.name.strip_prefix(stem) == Some(suffix);
            self.symbol(record).ok().filter(is_it)
        };
        let Some(buckets) = word(self.hash, 0) else { return self.symbols.iter().find_map(named) };
        let hash = stem.bytes().chain(suffix.bytes()).fold(0_u32, |hash, byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ hash >> 24 & 0xf0) & 0x0fff_ffff
        });
        let mut slot = hash.checked_rem(buckets)?;
        // The bound ends a chain that loops.
        for _ in self.symbols {
            let index = word(self.hash, slot.checked_add(2)? as usize).filter(|&it| it != 0)?;
            if let Some(symbol) = named(self.symbols.get(index as usize)?) {
                return Some(symbol);
            }
            slot = buckets.checked_add(index)?;
        }
        None
    }
}

/// A GNU hash table states no count: the last symbol ends the chain of the highest bucket.
fn gnu_symbol_count(table: &[u8]) -> Option<u32> {
    let (bucket_count, first_hashed) = (word(table, 0)? as usize, word(table, 1)?);
    let past_bloom = table.get((word(table, 2)? as usize).checked_add(2)?.checked_mul(8)?..)?;
    let (buckets, chains) = past_bloom.as_chunks().0.split_at_checked(bucket_count)?;
    let highest = buckets.iter().map(|&bytes| u32::from_le_bytes(bytes)).max().unwrap_or(0);
    let Some(start) = highest.checked_sub(first_hashed) else { return Some(first_hashed) };
    let rest = chains.get(start as usize..)?.iter().position(|[low, ..]| low & 1 == 1)?;
    highest.checked_add(rest as u32)?.checked_add(1)
}
