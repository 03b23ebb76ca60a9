//! Where an object is decoded to: a new vector, a Rust caller's buffer or a C caller's.

use std::mem::MaybeUninit;

use kpack_base::input::{Input, reserve};
use kpack_base::{Result, sys};
use kpack_core::archive::Stored;
use zstd::zstd_safe::WriteBuf;

/// Memory for one object. A caller's buffer has been cut to the object's size.
pub(super) trait Destination: WriteBuf {
    /// Allocates, if it has to. A codec calls this once, before it writes.
    fn make_room(&mut self, _: &Stored) -> Result<()> {
        Ok(())
    }

    /// The room for the object, with any contents.
    fn initialized(&mut self, stored: &Stored) -> &mut [u8];

    /// Fills the room with the stored bytes as they are.
    fn read_from(&mut self, input: &Input, stored: &Stored) -> Result<()>;
}

impl Destination for Vec<u8> {
    fn make_room(&mut self, stored: &Stored) -> Result<()> {
        // Even an empty object needs an address that `free` accepts.
        reserve(self, stored.size().max(1))?;
        sys::prefault(self);
        Ok(())
    }

    fn initialized(&mut self, stored: &Stored) -> &mut [u8] {
        self.resize(stored.size() as usize, 0);
        self
    }

    fn read_from(&mut self, input: &Input, stored: &Stored) -> Result<()> {
        input.read_reusing(stored.range(), self)
    }
}

impl Destination for [u8] {
    fn initialized(&mut self, _: &Stored) -> &mut [u8] {
        self
    }

    fn read_from(&mut self, input: &Input, stored: &Stored) -> Result<()> {
        input.read_exact_at(stored.range().start, self)
    }
}

/// A C caller's buffer. libzstd and the kernel write to it without its being zeroed first.
pub(super) struct UninitBuffer<'a> {
    bytes: &'a mut [MaybeUninit<u8>],
    /// How many bytes at its start are initialized.
    filled: usize,
}

impl<'a> UninitBuffer<'a> {
    /// The part of `buffer` that the decoded object will fill.
    pub fn fit(stored: &Stored, buffer: &'a mut [MaybeUninit<u8>]) -> Result<Self> {
        let needed = usize::try_from(stored.size())
            .map_err(|_| kpack_core::Error::Unaddressable(stored.size()))?;
        let bytes = buffer.get_mut(..needed).ok_or(kpack_core::Error::BufferTooSmall { needed })?;
        Ok(Self { bytes, filled: 0 })
    }
}

// SAFETY: the pointer is writable for the whole capacity, and only written bytes are ever read.
unsafe impl WriteBuf for UninitBuffer<'_> {
    fn as_slice(&self) -> &[u8] {
        // SAFETY: `filled` counts only bytes that libzstd, the kernel or `zero_fill` has written.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.filled) }
    }

    fn capacity(&self) -> usize {
        self.bytes.len()
    }

    fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().cast()
    }

    unsafe fn filled_until(&mut self, len: usize) {
        self.filled = len;
    }
}

impl Destination for UninitBuffer<'_> {
    fn initialized(&mut self, _: &Stored) -> &mut [u8] {
        let bytes = sys::zero_fill(self.bytes);
        self.filled = bytes.len();
        bytes
    }

    fn read_from(&mut self, input: &Input, stored: &Stored) -> Result<()> {
        self.filled = input.read_uninit_at(stored.range().start, self.bytes)?.len();
        Ok(())
    }
}
