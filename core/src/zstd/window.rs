//! The output, which is also the history that matches copy from.
//!
//! ```text
//! | written | free | the block's waiting literals |
//! ```
//!
//! Every literal becomes output, so in a sound frame the written part never overtakes them.

/// Copies move this many bytes at a time, where the excess lands on free space.
const CHUNK: usize = 16;

pub(super) struct Window<'a> {
    bytes: &'a mut [u8],
    written: usize,
    /// Where the waiting literals start. It is never below `written`.
    literals: usize,
}

impl<'a> Window<'a> {
    /// The first `prefix` bytes count as written.
    pub fn new(bytes: &'a mut [u8], prefix: usize) -> Self {
        Self { written: prefix.min(bytes.len()), literals: bytes.len(), bytes }
    }

    pub fn written(&self) -> &[u8] {
        self.bytes.get(..self.written).unwrap_or_default()
    }

    /// Counts the next `len` bytes as written, for the caller to fill.
    pub fn append(&mut self, len: usize) -> Option<&mut [u8]> {
        let appended = self.bytes.get_mut(self.written..)?.get_mut(..len)?;
        self.written += len;
        Some(appended)
    }

    pub fn room_for_literals(&mut self, len: usize) -> Option<&mut [u8]> {
        self.literals = self.bytes.len().checked_sub(len).filter(|&start| start >= self.written)?;
        self.bytes.get_mut(self.literals..)
    }

    /// Runs `work` on a copy, which the optimizer can keep in registers.
    #[inline(always)]
    pub fn locally(&mut self, work: impl FnOnce(&mut Window<'_>) -> Option<()>) -> Option<()> {
        let mut local = Window { bytes: self.bytes, ..*self };
        work(&mut local)?;
        (self.written, self.literals) = (local.written, local.literals);
        Some(())
    }

    #[inline(always)]
    pub fn copy_literals(&mut self, len: usize) -> Option<()> {
        let (from, to) = (self.literals, self.written);
        if from - to >= CHUNK && len + CHUNK <= self.bytes.len() - from {
            copy_chunks(self.bytes, from, to, to + len)?;
        } else {
            copy_exactly(self.bytes, from, to, len)?;
        }
        self.literals += len;
        self.written += len;
        Some(())
    }

    pub fn copy_last_literals(&mut self) -> Option<()> {
        self.copy_literals(self.bytes.len() - self.literals)
    }

    /// Repeats `len` bytes from `distance` back. They may overlap what is being written.
    #[inline(always)]
    pub fn copy_match(&mut self, distance: usize, len: usize) -> Option<()> {
        let mut to = self.written;
        let from = to.checked_sub(distance).filter(|_| distance > 0)?;
        let free_after = (self.literals - to).checked_sub(len)?;
        self.written += len;
        if free_after < 2 * CHUNK {
            return copy_exactly(self.bytes, from, to, len);
        }
        // Each copy of a short pattern doubles it, until it fills a chunk.
        while to - from < CHUNK {
            copy_chunk(self.bytes, from, to)?;
            to += to - from;
            if to >= self.written {
                return Some(());
            }
        }
        copy_chunks(self.bytes, from, to, self.written)
    }
}

#[inline(always)]
fn copy_chunk(bytes: &mut [u8], from: usize, to: usize) -> Option<()> {
    let chunk: [u8; CHUNK] = *bytes.get(from..)?.first_chunk()?;
    *bytes.get_mut(to..)?.first_chunk_mut()? = chunk;
    Some(())
}

/// Copies at least one chunk, and so may write a chunk past `end`.
#[inline(always)]
fn copy_chunks(bytes: &mut [u8], mut from: usize, mut to: usize, end: usize) -> Option<()> {
    loop {
        copy_chunk(bytes, from, to)?;
        from += CHUNK;
        to += CHUNK;
        if to >= end {
            return Some(());
        }
    }
}

/// Copies from the first byte to the last, and touches no others.
#[inline(never)]
fn copy_exactly(bytes: &mut [u8], from: usize, to: usize, len: usize) -> Option<()> {
    let mut done = 0;
    while from.abs_diff(to) >= CHUNK && len - done >= CHUNK {
        copy_chunk(bytes, from + done, to + done)?;
        done += CHUNK;
    }
    for at in done..len {
        *bytes.get_mut(to + at)? = *bytes.get(from + at)?;
    }
    Some(())
}
