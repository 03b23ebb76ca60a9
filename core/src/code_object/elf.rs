//! The ELF64 records that a loader needs.

use nom::bytes::complete::{tag, take};
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser};

use super::error::{Error, Result};

pub(super) const PT_LOAD: u32 = 1;
pub(super) const PT_DYNAMIC: u32 = 2;
pub(super) const PT_NOTE: u32 = 4;

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

/// `len` bytes at `offset`, or an error that names `part`. Nothing wraps on a 32-bit machine.
pub(super) fn slice<'a>(
    bytes: &'a [u8],
    offset: u64,
    len: u64,
    part: &'static str,
) -> Result<'static, &'a [u8]> {
    let range = usize::try_from(offset).ok().zip(usize::try_from(len).ok());
    range.and_then(|(offset, len)| bytes.get(offset..)?.get(..len)).ok_or(Error::Damaged(part))
}

/// The `index`th little-endian u64 of a record, or 0 past its end.
pub(super) fn quad(record: &[u8], index: usize) -> u64 {
    record.as_chunks().0.get(index).map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

/// The `index`th little-endian u32 of a table.
pub(super) fn word(table: &[u8], index: usize) -> Option<u32> {
    table.as_chunks().0.get(index).map(|&bytes| u32::from_le_bytes(bytes))
}

pub(super) struct FileHeader {
    pub abi_version: u8,
    pub kind: u16,
    pub flags: u32,
    pub program_headers: u64,
    pub program_header_size: u16,
    pub program_header_count: u16,
}

impl FileHeader {
    /// Accepts only 64-bit, little-endian files for the HSA ABI and the AMDGPU machine.
    pub fn parse(input: &[u8]) -> Parsed<'_, Self> {
        let identification = tag(&b"\x7fELF\x02\x01\x01\x40"[..]);
        let (input, (_, abi_version, _)) = (identification, le_u8, take(7_usize)).parse(input)?;
        let (input, (kind, _, _)) = (le_u16, tag(&b"\xe0\x00"[..]), take(12_usize)).parse(input)?;
        let (input, (program_headers, _, flags)) = (le_u64, take(8_usize), le_u32).parse(input)?;
        let (input, (_, program_header_size, program_header_count)) =
            (take(2_usize), le_u16, le_u16).parse(input)?;
        let header = Self {
            abi_version,
            kind,
            flags,
            program_headers,
            program_header_size,
            program_header_count,
        };
        Ok((input, header))
    }
}

pub(super) struct ProgramHeader {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl ProgramHeader {
    pub const SIZE: usize = 56;

    pub fn new(record: &[u8; Self::SIZE]) -> Self {
        Self {
            kind: quad(record, 0) as u32,
            flags: (quad(record, 0) >> 32) as u32,
            offset: quad(record, 1),
            address: quad(record, 2),
            file_size: quad(record, 4),
            memory_size: quad(record, 5),
            alignment: quad(record, 6),
        }
    }
}

pub(super) struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: u32,
    pub body: &'a [u8],
}

impl<'a> Note<'a> {
    pub fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        // The last note may lack its padding.
        let padded = |input: &'a [u8], len: u32| -> Parsed<'a, &'a [u8]> {
            let (rest, field) = take(len).parse(input)?;
            Ok((rest.get(field.len().wrapping_neg() % 4..).unwrap_or_default(), field))
        };
        let (input, (owner_len, body_len, kind)) = (le_u32, le_u32, le_u32).parse(input)?;
        let (input, owner) = padded(input, owner_len)?;
        let (input, body) = padded(input, body_len)?;
        Ok((input, Self { owner, kind, body }))
    }
}
