//! Where an archive's bytes come from.

use core::ops::Range;

use crate::error::addressable;
use crate::{Error, Result};

/// Random access to an archive: a slice, a file, a flash chip.
pub trait Source {
    /// The archive's length. The table of contents ends there, so padding must not count.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`, or fails with [`Error::Read`].
    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

impl Source for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let from = self.get(addressable(offset)?..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(from.ok_or(Error::Read)?);
        Ok(())
    }
}

/// A [`Source`] made of a length and a function that reads, such as a serial flash driver.
///
/// ```
/// use kpack_core::archive::{Archive, Callback};
///
/// # let chip = include_bytes!("../../test_assets/archives/test_noop.kpack");
/// let flash = Callback::new(chip.len() as u64, |offset, buffer: &mut [u8]| {
///     buffer.copy_from_slice(&chip[offset as usize..][..buffer.len()]);
///     Ok(())
/// });
/// let mut toc = [0; 512];
/// assert_eq!(Archive::open(flash, &mut toc)?.toc().group(), "test");
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Callback<F> {
    size: u64,
    read: F,
}

impl<F: FnMut(u64, &mut [u8]) -> Result<()>> Callback<F> {
    /// `read` is asked only for bytes below `size`.
    pub fn new(size: u64, read: F) -> Self {
        Self { size, read }
    }
}

impl<F: FnMut(u64, &mut [u8]) -> Result<()>> Source for Callback<F> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        (self.read)(offset, buffer)
    }
}

pub(crate) fn slice(archive: &[u8], range: Range<u64>) -> Result<&[u8]> {
    archive.get(addressable(range.start)?..addressable(range.end)?).ok_or(Error::ObjectOutOfBounds)
}
