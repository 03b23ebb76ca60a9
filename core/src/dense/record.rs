//! What is stored for one object: a header that names its base, and a zstd frame.

use core::ops::Range;

use nom::number::complete::{le_u8, le_u32, le_u64};
use nom::{IResult, Parser};

use crate::archive::Header;
use crate::error::addressable;
use crate::source::Source;
use crate::zstd::FrameHeader;
use crate::{Error, Result};

/// Enough for the record's header and the frame's.
const HEADERS_LEN: usize = Record::HEADER_LEN + 18;
/// What both filtered forms together may take, beyond twice the object.
const ALLOWANCE: u64 = 64 << 10;
/// An object is at most this many times as large as its filtered form.
pub(super) const GROWTH: u64 = 4;
/// Four bytes of zstd make a run of 128 KiB.
const ZSTD_GROWTH: u64 = 32 << 10;

/// Whether a filtered form of `base` bytes may be the prefix for an object of `size` bytes, whose
/// own has `filtered`. This bounds the memory and the time of a fetch.
pub fn may_be_base(base: u64, filtered: u64, size: u64) -> bool {
    base.saturating_add(filtered) <= size.saturating_mul(2).saturating_add(ALLOWANCE)
}

/// One record whose headers have been checked.
#[derive(Clone, Debug)]
pub struct Record {
    /// The zstd level that it was written at. Decoding does not need it.
    pub level: u8,
    base: Option<Range<u64>>,
    pub(super) frame: Range<u64>,
    pub(super) filtered_size: usize,
}

impl Record {
    /// The bytes in front of the frame.
    pub const HEADER_LEN: usize = 13;

    /// `base` is the place of another record in the archive.
    pub fn encode_header(level: u8, base: Option<Range<u64>>) -> impl Iterator<Item = u8> {
        let base = base.unwrap_or_default();
        let len = (base.end - base.start) as u32;
        [level].into_iter().chain(base.start.to_le_bytes()).chain(len.to_le_bytes())
    }

    fn parse_headers(input: &[u8]) -> IResult<&[u8], (u8, u64, u32, FrameHeader), ()> {
        (le_u8, le_u64, le_u32, FrameHeader::parse).parse(input)
    }

    fn read(source: &mut dyn Source, range: Range<u64>) -> Result<Self> {
        let stored = range.end - range.start;
        let mut headers = [0; HEADERS_LEN];
        let headers =
            headers.get_mut(..stored.min(HEADERS_LEN as u64) as usize).unwrap_or_default();
        source.read_at(range.start, headers)?;
        let (_, (level, start, len, frame)) =
            Self::parse_headers(headers).map_err(|_| Error::BadFrame)?;
        let size = frame.size.filter(|&size| size <= stored.saturating_mul(ZSTD_GROWTH));
        Ok(Self {
            level,
            base: (start != 0 || len != 0).then(|| start..start.saturating_add(len.into())),
            frame: range.start + Self::HEADER_LEN as u64..range.end,
            filtered_size: addressable(size.ok_or(Error::BadFrame)?)?,
        })
    }
}

/// An entry's record and its base's.
#[derive(Clone, Debug)]
pub struct Records {
    /// The entry's own.
    pub own: Record,
    pub(super) base: Option<Record>,
}

impl Records {
    /// Reads only headers, and takes no memory. The object in `range` has `size` bytes.
    pub(crate) fn read(source: &mut dyn Source, range: Range<u64>, size: u64) -> Result<Self> {
        let own = Record::read(source, range.clone())?;
        let filtered = own.filtered_size as u64;
        if size > filtered.saturating_mul(GROWTH) || !may_be_base(0, filtered, size) {
            return Err(Error::SizeMismatch(size));
        }
        let Some(place) = own.base.clone() else { return Ok(Self { own, base: None }) };
        // A base comes first, so no two records can need each other.
        if place.start < Header::LEN as u64 || place.end > range.start {
            return Err(Error::BaseOutOfBounds);
        }
        let base = Record::read(source, place)?;
        if base.base.is_some() {
            return Err(Error::BaseHasBase);
        }
        if !may_be_base(base.filtered_size as u64, filtered, size) {
            return Err(Error::BaseTooLarge);
        }
        Ok(Self { own, base: Some(base) })
    }
}
