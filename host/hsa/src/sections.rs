//! Checking a code object's section table. The runtime follows it without knowing the file's size.

use kpack_core::code_object::{CodeObject, Error, Location, Symbol};

const HEADER_SIZE: usize = 64;
/// Of a symbol or a relocation.
const RECORD_SIZE: usize = 24;
const SHT_SYMTAB: u64 = 2;
const SHT_STRTAB: u64 = 3;
const SHT_RELA: u64 = 4;
const SHT_NOBITS: u64 = 8;
const SHT_DYNSYM: u64 = 11;
const SHF_ALLOC: u64 = 2;
const SHN_LORESERVE: u64 = 0xff00;
const STT_OBJECT: u64 = 1;
/// The relocation types that write four bytes. The others write eight.
const NARROW: [u64; 3] = [1, 2, 6];

const BAD_TABLE: Error<'static> = Error::Damaged("section headers");
const BAD_RELOCATION: Error<'static> = Error::Damaged("relocation");

/// The little-endian field at `at` of a record whose size has been checked.
fn field(record: &[u8], at: usize, size: usize) -> u64 {
    record[at..at + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn part(file: &[u8], offset: u64, size: u64) -> Result<&[u8], Error<'static>> {
    let part = || file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
    part().ok_or(BAD_TABLE)
}

struct Section<'a> {
    name: u64,
    kind: u64,
    is_loaded: bool,
    link: usize,
    bytes: &'a [u8],
}

impl<'a> Section<'a> {
    fn parse(file: &'a [u8], header: &[u8]) -> Result<Self, Error<'static>> {
        let kind = field(header, 4, 4);
        let size = if kind == SHT_NOBITS { 0 } else { field(header, 32, 8) };
        Ok(Self {
            name: field(header, 0, 4),
            kind,
            is_loaded: field(header, 8, 8) & SHF_ALLOC != 0,
            link: field(header, 40, 4) as usize,
            bytes: part(file, field(header, 24, 8), size)?,
        })
    }

    fn has_string_at(&self, offset: u64) -> bool {
        self.kind == SHT_STRTAB && offset < self.bytes.len() as u64 && self.bytes.last() == Some(&0)
    }
}

/// Checks that sections lie in the file, names in their tables, and symbols and relocations in
/// the image. Returns the external symbols that relocations name, sorted.
pub(super) fn check(file: &[u8], object: &CodeObject<'_>) -> Result<Vec<String>, Error<'static>> {
    let [entry_size, count, names] = [58, 60, 62].map(|at| field(file, at, 2));
    if entry_size != HEADER_SIZE as u64 {
        return Err(BAD_TABLE);
    }
    let headers = part(file, field(file, 40, 8), count * entry_size)?.chunks(HEADER_SIZE);
    let sections = headers.map(|it| Section::parse(file, it)).collect::<Result<Vec<_>, _>>()?;
    let names = sections.get(names as usize).ok_or(BAD_TABLE)?;
    let symbols = object.symbols().collect::<Result<Vec<_>, _>>()?;
    let mut externals = Vec::new();
    for section in &sections {
        let linked = sections.get(section.link).filter(|_| names.has_string_at(section.name));
        let linked = linked.ok_or(BAD_TABLE)?;
        let mut records = section.bytes.chunks_exact(RECORD_SIZE);
        match section.kind {
            SHT_SYMTAB | SHT_DYNSYM => {
                records.try_for_each(|it| check_symbol(it, linked, count, object))?;
            }
            SHT_RELA if section.is_loaded => {
                for relocation in records {
                    externals.extend(external_of(relocation, object, &symbols)?);
                }
            }
            _ => {}
        }
    }
    externals.sort_unstable();
    externals.dedup();
    Ok(externals.into_iter().map(str::to_owned).collect())
}

fn is_in_image(object: &CodeObject<'_>, start: u64, size: u64) -> bool {
    let Some(end) = start.checked_add(size) else { return false };
    object.segments().any(|it| it.address <= start && end <= it.address + it.size)
}

fn check_symbol(
    symbol: &[u8],
    names: &Section<'_>,
    sections: u64,
    object: &CodeObject<'_>,
) -> Result<(), Error<'static>> {
    let (kind, section) = (field(symbol, 4, 1) & 0xf, field(symbol, 6, 2));
    let is_placed = (1..SHN_LORESERVE).contains(&section);
    let is_sound_place =
        section < sections && (kind != STT_OBJECT || is_in_image(object, field(symbol, 8, 8), 0));
    let is_sound = names.has_string_at(field(symbol, 0, 4)) && (!is_placed || is_sound_place);
    if is_sound { Ok(()) } else { Err(Error::Damaged("symbol")) }
}

/// Checks one relocation, and returns its symbol's name if that is external.
fn external_of<'a>(
    relocation: &[u8],
    object: &CodeObject<'_>,
    symbols: &[Symbol<'a>],
) -> Result<Option<&'a str>, Error<'static>> {
    let width = if NARROW.contains(&field(relocation, 8, 4)) { 4 } else { 8 };
    if !is_in_image(object, field(relocation, 0, 8), width) {
        return Err(BAD_RELOCATION);
    }
    // The null symbol is not in the list.
    let Some(index) = field(relocation, 12, 4).checked_sub(1) else { return Ok(None) };
    let symbol = symbols.get(index as usize).ok_or(BAD_RELOCATION)?;
    Ok((symbol.location == Location::External).then_some(symbol.name))
}
