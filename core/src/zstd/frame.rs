//! Frames: a header, blocks, and perhaps a checksum.

use core::ops::Range;

use nom::bytes::complete::{tag, take};
use nom::number::complete::le_u8;
use nom::{IResult, Parser};

use super::block::{self, Tables};
use super::input::{self, Input};
use super::window::Window;
use crate::checksum::checksum;
use crate::{Error, Result};

const LONGEST_HEADER: usize = 18;

/// What a frame says of itself. The size of its window does not matter to us.
pub(crate) struct FrameHeader {
    /// The decoded size, if it is stated.
    pub size: Option<u64>,
    /// Whether the frame ends with a checksum.
    pub has_checksum: bool,
    /// It needs a dictionary, or sets a reserved bit.
    is_foreign: bool,
}

impl FrameHeader {
    pub fn parse(input: &[u8]) -> IResult<&[u8], Self, ()> {
        let (input, (_, flags)) = (tag(&b"\x28\xb5\x2f\xfd"[..]), le_u8).parse(input)?;
        let single_segment = flags & 0x20 != 0;
        let width = if flags >> 6 == 0 { usize::from(single_segment) } else { 1 << (flags >> 6) };
        let (input, _window) = take(usize::from(!single_segment))(input)?;
        let (input, dictionary) = take(1_usize << (flags & 3) >> 1)(input)?;
        let (input, field) = take(width)(input)?;
        let stated = field.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        let size = (width > 0).then(|| if width == 2 { stated + 256 } else { stated });
        let is_foreign = flags & 8 != 0 || dictionary.iter().any(|&byte| byte != 0);
        Ok((input, Self { size, has_checksum: flags & 4 != 0, is_foreign }))
    }

    fn read(input: &mut Input<'_>, unread: &mut Range<usize>) -> Option<Self> {
        let bytes = input.peek(unread, LONGEST_HEADER)?;
        let (rest, header) = Self::parse(bytes).ok()?;
        input::take(unread, bytes.len() - rest.len())?;
        Some(header)
    }
}

/// Decodes every frame of the input. See [`decode`](super::decode).
pub(super) fn decode_all(
    input: &mut Input<'_>,
    output: &mut [u8],
    prefix: usize,
    tables: &mut Tables,
) -> Result<Option<u32>> {
    // Only the dense scheme has one, so firmware without it need not pay for the code.
    let mut prefix = if cfg!(feature = "alloc") { prefix } else { 0 };
    let whole = output.len().saturating_sub(prefix);
    let mismatch = Error::SizeMismatch(whole as u64);
    let mut unread = input.all();
    let mut unfilled = output;
    let mut whole_checksum = None;
    loop {
        let is_first = unread.start == 0;
        let header = FrameHeader::read(input, &mut unread).ok_or(Error::BadFrame)?;
        if is_first && header.size.is_some_and(|size| size != whole as u64) {
            return Err(mismatch);
        }
        if header.is_foreign {
            return Err(Error::BadFrame);
        }
        let mut window = Window::new(unfilled, prefix);
        block::decode_all(input, &mut unread, &mut window, tables).ok_or(Error::BadFrame)?;
        let decoded = window.written().get(prefix..).unwrap_or_default();
        let len = decoded.len();
        if header.size.is_some_and(|size| size != len as u64) {
            return Err(Error::BadFrame);
        }
        if header.has_checksum {
            let carried = input.number(&mut unread, 4).ok_or(Error::BadFrame)? as u32;
            if carried != checksum(decoded) {
                return Err(Error::Checksum);
            }
            whole_checksum = Some(carried).filter(|_| len == whole);
        }
        unfilled = unfilled.get_mut(prefix + len..).unwrap_or_default();
        prefix = 0;
        skip_user_data(input, &mut unread).ok_or(Error::BadFrame)?;
        if unread.is_empty() {
            return if unfilled.is_empty() { Ok(whole_checksum) } else { Err(mismatch) };
        }
    }
}

/// Passes over skippable frames.
fn skip_user_data(input: &mut Input<'_>, unread: &mut Range<usize>) -> Option<()> {
    while unread.start < unread.end && input.number(&mut unread.clone(), 4)? >> 4 == 0x0184_d2a5 {
        input::take(unread, 4)?;
        let len = input.number(unread, 4)?;
        input::take(unread, len)?;
    }
    Some(())
}
