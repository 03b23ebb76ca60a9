//! Checking a code object's section table. The runtime follows it without knowing the file's size.

use kpack_core::code_object::{CodeObject, Error, Location, Symbol};

const HEADER_SIZE: usize = 64;
const RELOCATION_SIZE: usize = 24;
const SHT_RELA: u64 = 4;
const SHT_NOBITS: u64 = 8;
const SHF_ALLOC: u64 = 2;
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

/// Checks that sections lie in the file and relocations in the image. Returns the external
/// symbols that relocations name, sorted.
pub(super) fn check(file: &[u8], object: &CodeObject<'_>) -> Result<Vec<String>, Error<'static>> {
    let [entry_size, count, names] = [58, 60, 62].map(|at| field(file, at, 2));
    if entry_size != HEADER_SIZE as u64 || names >= count {
        return Err(BAD_TABLE);
    }
    let symbols = object.symbols().collect::<Result<Vec<_>, _>>()?;
    let mut externals = Vec::new();
    for header in part(file, field(file, 40, 8), count * entry_size)?.chunks(HEADER_SIZE) {
        let (kind, flags, link) = (field(header, 4, 4), field(header, 8, 8), field(header, 40, 4));
        if link >= count {
            return Err(BAD_TABLE);
        }
        let size = if kind == SHT_NOBITS { 0 } else { field(header, 32, 8) };
        let bytes = part(file, field(header, 24, 8), size)?;
        if kind == SHT_RELA && flags & SHF_ALLOC != 0 {
            for relocation in bytes.chunks_exact(RELOCATION_SIZE) {
                externals.extend(external_of(relocation, object, &symbols)?);
            }
        }
    }
    externals.sort_unstable();
    externals.dedup();
    Ok(externals.into_iter().map(str::to_owned).collect())
}

/// Checks one relocation, and returns its symbol's name if that is external.
fn external_of<'a>(
    relocation: &[u8],
    object: &CodeObject<'_>,
    symbols: &[Symbol<'a>],
) -> Result<Option<&'a str>, Error<'static>> {
    let width = if NARROW.contains(&field(relocation, 8, 4)) { 4 } else { 8 };
    let start = field(relocation, 0, 8);
    let end = start.checked_add(width).ok_or(BAD_RELOCATION)?;
    if !object.segments().any(|it| it.address <= start && end <= it.address + it.size) {
        return Err(BAD_RELOCATION);
    }
    // The null symbol is not in the list.
    let Some(index) = field(relocation, 12, 4).checked_sub(1) else { return Ok(None) };
    let symbol = symbols.get(index as usize).ok_or(BAD_RELOCATION)?;
    Ok((symbol.location == Location::External).then_some(symbol.name))
}
