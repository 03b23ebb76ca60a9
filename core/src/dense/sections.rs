//! Finding the sections of a code object that the filters know.

use alloc::string::ToString;
use core::ops::Range;

use super::streams::number_at;
use super::text::Generation;
use crate::code_object::CodeObject;

const SHT_PROGBITS: u64 = 1;
const SHT_SYMTAB: u64 = 2;
const SHT_HASH: u64 = 5;
const SHT_DYNSYM: u64 = 11;
const SHT_GNU_HASH: u64 = 0x6fff_fff6;
const SHF_EXECINSTR: u64 = 4;

/// The file ranges of `.strtab`, `.symtab`, `.text`, `.dynsym`, `.dynstr`, `.gnu.hash` and `.hash`.
/// An empty one is absent, or is stored as it is.
pub(super) type Parts = [Range<usize>; 7];

pub(super) fn find(object: &[u8]) -> Option<(Generation, Parts)> {
    let generation = match CodeObject::parse(object).ok()?.identity().to_string().as_bytes() {
        [b'g', b'f', b'x', b'6'..=b'9', ..] => Generation::Gfx9,
        [b'g', b'f', b'x', b'1', b'0', ..] => Generation::Gfx10,
        [b'g', b'f', b'x', b'1', b'1', ..] => Generation::Gfx11,
        _ => Generation::Gfx12,
    };
    let table = object.get(usize::try_from(number_at::<8>(object, 40)?).ok()?..)?;
    let headers = table.as_chunks::<64>().0.get(..number_at::<2>(object, 60)? as usize)?;
    let range_of = |header: &[u8; 64]| {
        let start = usize::try_from(number_at::<8>(header, 24)?).ok()?;
        let end = start.checked_add(usize::try_from(number_at::<8>(header, 32)?).ok()?)?;
        (start < end && end <= object.len()).then_some(start..end)
    };
    let of_type =
        |kind| headers.iter().filter(move |header| number_at::<4>(*header, 4) == Some(kind));
    let strings_of = |table: &[u8; 64]| headers.get(number_at::<4>(table, 40)? as usize);
    let is_code = |header: &&[u8; 64]| {
        number_at::<8>(*header, 8).is_some_and(|flags| flags & SHF_EXECINSTR != 0)
    };
    let symbols = of_type(SHT_SYMTAB).next();
    let dynamic = of_type(SHT_DYNSYM).next();
    let parts = [
        symbols.and_then(strings_of),
        symbols,
        of_type(SHT_PROGBITS).filter(is_code).max_by_key(|header| number_at::<8>(*header, 32)),
        dynamic,
        dynamic.and_then(strings_of),
        of_type(SHT_GNU_HASH).next(),
        of_type(SHT_HASH).next(),
    ];
    Some((generation, parts.map(|header| header.and_then(range_of).unwrap_or_default())))
}
