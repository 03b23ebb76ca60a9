//! The compressed bytes, seen through a small buffer.

use core::ops::Range;

use crate::source::Source;

/// Zeros in front of the buffered bytes. A bit reader loads a whole word even at a stream's start.
pub(super) const PADDING: usize = 16;
const CAPACITY: usize = 2048;

pub(super) type InputBuffer = [u8; PADDING + CAPACITY];

/// One object's compressed bytes. Offsets count from their start.
pub(super) struct Input<'a> {
    source: &'a mut dyn Source,
    start: u64,
    len: usize,
    buffer: &'a mut InputBuffer,
    has_failed: bool,
}

impl<'a> Input<'a> {
    pub fn new(
        source: &'a mut dyn Source,
        start: u64,
        len: usize,
        buffer: &'a mut InputBuffer,
    ) -> Self {
        Self { source, start, len, buffer, has_failed: false }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.len
    }

    /// Whether the source has failed, as opposed to its bytes being wrong.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Fills `to` from the start of `unread`, and moves that on.
    pub fn read(&mut self, unread: &mut Range<usize>, to: &mut [u8]) -> Option<()> {
        let from = take(unread, to.len())?;
        self.has_failed |= self.source.read_at(self.start + from.start as u64, to).is_err();
        (!self.has_failed).then_some(())
    }

    /// Takes a little-endian number of up to four bytes from the start of `unread`.
    pub fn number(&mut self, unread: &mut Range<usize>, width: usize) -> Option<usize> {
        let mut bytes = [0; 4];
        self.read(unread, bytes.get_mut(..width)?)?;
        usize::try_from(u32::from_le_bytes(bytes)).ok()
    }

    /// The first bytes of `unread`: `most` of them, or all that there are.
    pub fn peek(&mut self, unread: &Range<usize>, most: usize) -> Option<&[u8]> {
        let to = self.buffer.get_mut(PADDING..)?.get_mut(..unread.len().min(most))?;
        self.has_failed |= self.source.read_at(self.start + unread.start as u64, to).is_err();
        (!self.has_failed).then_some(to)
    }

    /// Puts as much of the end of `stream` as fits behind the padding, and returns how much that is.
    pub fn buffer_end_of(&mut self, stream: Range<usize>) -> Option<usize> {
        let len = stream.len().min(CAPACITY);
        self.peek(&(stream.end - len..stream.end), len).map(<[u8]>::len)
    }

    pub fn buffer(&self) -> &InputBuffer {
        self.buffer
    }
}

/// Splits the first `len` bytes off `unread`.
pub(super) fn take(unread: &mut Range<usize>, len: usize) -> Option<Range<usize>> {
    let start = unread.start;
    unread.start = start.checked_add(len).filter(|&end| end <= unread.end)?;
    Some(start..unread.start)
}
