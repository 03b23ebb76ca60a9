//! The fixed bytes at the start of an archive.

use core::ops::Range;

use nom::bytes::complete::tag;
use nom::number::complete::{le_u32, le_u64};
use nom::{IResult, Parser};
use xxhash_rust::xxh64::xxh64;

use crate::{Error, Result, limits};

const EXTENSION_MAGIC: &[u8] = b"KPX1";
/// Magic, version and TOC offset. Some writers start the payload right after them.
const REQUIRED_LEN: u64 = 16;

/// Where an archive's table of contents is, and what it must hash to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    toc_offset: u64,
    archive_len: u64,
    toc_checksum: Option<u64>,
}

fn required_fields(input: &[u8]) -> IResult<&[u8], (u32, u64), ()> {
    (tag(Header::MAGIC), le_u32, le_u64).map(|(_, version, toc)| (version, toc)).parse(input)
}

fn extension(input: &[u8]) -> IResult<&[u8], u64, ()> {
    (tag(EXTENSION_MAGIC), le_u32, le_u64).map(|(_, _, checksum)| checksum).parse(input)
}

impl Header {
    /// The first bytes of every archive.
    pub const MAGIC: &'static [u8] = b"KPAK";
    /// The one format version that there is.
    pub const VERSION: u32 = 1;
    /// How many bytes [`Header::parse`] wants, if the archive has that many.
    pub const LEN: usize = 32;

    /// What follows the header of a kernel database's packed file.
    pub const PACKED_FILE_TAG: &'static [u8] = b"\nkpack: a packed database file\n\0";
    /// How many bytes [`Header::is_of_packed_file`] wants.
    pub const TAGGED_LEN: usize = 64;

    /// Whether these first bytes of a file have [the tag](Self::PACKED_FILE_TAG) in its place.
    pub fn is_of_packed_file(start: &[u8]) -> bool {
        start.get(Self::LEN..Self::TAGGED_LEN) == Some(Self::PACKED_FILE_TAG)
    }

    /// Parses the first bytes of an archive that is `archive_len` long.
    pub fn parse(start: &[u8], archive_len: u64) -> Result<Self> {
        let (rest, (version, toc_offset)) =
            required_fields(start).map_err(|_| Error::NotAnArchive)?;
        if version != Self::VERSION {
            return Err(Error::UnsupportedVersion(version.into()));
        }
        if !(REQUIRED_LEN..archive_len).contains(&toc_offset) {
            return Err(Error::TocOutOfBounds(toc_offset));
        }
        if archive_len - toc_offset > limits::TOC_BYTES {
            return Err(Error::TocTooLarge(archive_len - toc_offset));
        }
        let toc_checksum = extension(rest).ok().map(|(_, checksum)| checksum);
        Ok(Self { toc_offset, archive_len, toc_checksum })
    }

    /// The header of an archive whose table of contents is `toc`, at `toc_offset`.
    /// With `checksummed` off it is AMD's plain header.
    pub fn encode(toc_offset: u64, toc: &[u8], checksummed: bool) -> [u8; Self::LEN] {
        let fields: [&[u8]; 6] = [
            Self::MAGIC,
            &Self::VERSION.to_le_bytes(),
            &toc_offset.to_le_bytes(),
            EXTENSION_MAGIC,
            &[0; 4],
            &xxh64(toc, 0).to_le_bytes(),
        ];
        let kept = fields.into_iter().take(if checksummed { 6 } else { 3 }).flatten();
        let mut header = [0; Self::LEN];
        header.iter_mut().zip(kept).for_each(|(slot, &byte)| *slot = byte);
        header
    }

    /// The bytes to read and hand to [`Toc::parse`](super::Toc::parse).
    pub fn toc_range(&self) -> Range<u64> {
        self.toc_offset..self.archive_len
    }

    /// Whether a checksum protects the table of contents. AMD's archives have none.
    pub fn has_checksum(&self) -> bool {
        self.toc_checksum.is_some()
    }

    pub(super) fn verify(&self, toc: &[u8]) -> Result<()> {
        match self.toc_checksum {
            Some(expected) if expected != xxh64(toc, 0) => Err(Error::TocChecksum),
            _ => Ok(()),
        }
    }

    /// Whether a range lies between the header and the table of contents.
    pub(super) fn payload_holds(&self, range: &Range<u64>) -> bool {
        REQUIRED_LEN <= range.start && range.start <= range.end && range.end <= self.toc_offset
    }
}
