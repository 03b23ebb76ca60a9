//! An entropy-coded stream, which is read from its last bit to its first.

use core::ops::Range;

use super::input::{Input, PADDING};

/// The position of the first buffered bit.
const FIRST: usize = PADDING * 8;

/// A reader of one stream. Between two calls of [`Bits::refill`], 57 bits may be taken.
pub(super) struct Bits<'r, 'a> {
    input: &'r mut Input<'a>,
    /// The part of the stream in front of what is buffered.
    unbuffered: Range<usize>,
    /// How many bits of the buffer lie below the next one, with the padding.
    position: usize,
    /// The next bits, from the top down.
    word: u64,
}

/// Buffers the bytes below `position`. Returns the new end of `unbuffered`, and the new position.
/// It takes values, not the reader, so that the reader can stay in registers.
#[cold]
#[inline(never)]
fn slide(
    input: &mut Input<'_>,
    unbuffered: Range<usize>,
    position: usize,
) -> Option<(usize, usize)> {
    let unread_bits = position.checked_sub(FIRST)?;
    let end = unbuffered.end + unread_bits.div_ceil(8);
    let len = input.buffer_end_of(unbuffered.start..end)?;
    Some((end - len, FIRST + len * 8 - unread_bits.wrapping_neg() % 8))
}

impl<'r, 'a> Bits<'r, 'a> {
    /// Starts below the stream's highest set bit, which only marks its end.
    #[inline(always)]
    pub fn new(input: &'r mut Input<'a>, stream: Range<usize>) -> Option<Self> {
        let (end, position) = slide(input, stream.clone(), FIRST)?;
        // The byte in front of an empty stream is padding, which has no such bit.
        let last = input.buffer().get(position / 8 - 1).filter(|&&last| last != 0)?;
        let position = position - last.leading_zeros() as usize - 1;
        Some(Self { input, unbuffered: stream.start..end, position, word: 0 })
    }

    /// Fails if more bits were taken than the stream has.
    #[inline(always)]
    pub fn refill(&mut self) -> Option<()> {
        if self.position < FIRST + 64 && (self.is_overrun() || !self.unbuffered.is_empty()) {
            (self.unbuffered.end, self.position) =
                slide(self.input, self.unbuffered.clone(), self.position)?;
        }
        let bytes = self.input.buffer().get(..self.position.div_ceil(8))?.last_chunk()?;
        self.word = u64::from_le_bytes(*bytes) << (self.position.wrapping_neg() % 8);
        Some(())
    }

    /// The next `count` bits, of which there are at most 31.
    #[inline(always)]
    pub fn peek(&self, count: u8) -> usize {
        ((self.word >> 33) as u32 >> (31 - count % 32)) as usize
    }

    #[inline(always)]
    pub fn skip(&mut self, count: u8) {
        self.word <<= count % 32;
        self.position -= usize::from(count);
    }

    #[inline(always)]
    pub fn take(&mut self, count: u8) -> usize {
        let value = self.peek(count);
        self.skip(count);
        value
    }

    /// Whether more bits were taken than the stream has. Those were zeros.
    pub fn is_overrun(&self) -> bool {
        self.position < FIRST
    }

    /// Fails unless every bit has been taken, and no more.
    #[inline(always)]
    pub fn finish(self) -> Option<()> {
        (self.position == FIRST && self.unbuffered.is_empty()).then_some(())
    }
}
