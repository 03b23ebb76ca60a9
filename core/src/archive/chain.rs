//! The region of a compressed archive: a count, then a length before each frame.

use core::ops::Range;

use super::{Header, Source};
use crate::{Error, Result};

/// A walk over the frames of a compressed archive, in the order of their ordinals.
#[derive(Clone, Debug)]
pub struct Chain {
    unread: Range<u64>,
    frames_left: u32,
}

impl Chain {
    pub(super) fn start(
        header: &Header,
        region: Range<u64>,
        source: &mut (impl Source + ?Sized),
    ) -> Result<Self> {
        if !header.payload_holds(&region) {
            return Err(Error::BrokenChain);
        }
        let mut chain = Self { unread: region, frames_left: 0 };
        chain.frames_left = chain.read_u32(source)?;
        if u64::from(chain.frames_left) * 4 > chain.unread.end - chain.unread.start {
            return Err(Error::BrokenChain);
        }
        Ok(chain)
    }

    /// How many frames the chain still promises.
    pub fn frames_left(&self) -> u32 {
        self.frames_left
    }

    /// The bytes of the next frame, or `None` after the last. An error leaves the walk in place.
    pub fn next(&mut self, source: &mut (impl Source + ?Sized)) -> Result<Option<Range<u64>>> {
        let Some(frames_left) = self.frames_left.checked_sub(1) else { return Ok(None) };
        let mut next = Self { unread: self.unread.clone(), frames_left };
        let len = next.read_u32(source)?;
        let frame = next.take(len.into())?;
        *self = next;
        Ok(Some(frame))
    }

    pub(super) fn nth(
        mut self,
        skip: u64,
        source: &mut (impl Source + ?Sized),
    ) -> Result<Option<Range<u64>>> {
        if skip >= self.frames_left.into() {
            return Ok(None);
        }
        for _ in 0..skip {
            self.next(source)?;
        }
        self.next(source)
    }

    fn take(&mut self, len: u64) -> Result<Range<u64>> {
        if len > self.unread.end - self.unread.start {
            return Err(Error::BrokenChain);
        }
        self.unread.start += len;
        Ok(self.unread.start - len..self.unread.start)
    }

    fn read_u32(&mut self, source: &mut (impl Source + ?Sized)) -> Result<u32> {
        let mut word = [0; 4];
        source.read_at(self.take(4)?.start, &mut word)?;
        Ok(u32::from_le_bytes(word))
    }
}
