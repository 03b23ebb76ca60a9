//! Where an archive's bytes come from.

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
