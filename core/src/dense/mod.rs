//! The dense scheme: an object is filtered into streams, and compressed behind a similar one.
//!
//! In this module, `None` means that the bytes are damaged, or that an object cannot be filtered.
//!
#![doc = include_str!("format.md")]

mod dynamic;
mod filter;
mod record;
mod sections;
mod streams;
mod symbols;
mod text;

use alloc::vec::Vec;
use core::ops::Range;

pub use filter::{Filtered, filter, unfilter};
pub use record::{Record, Records, may_be_base};

use crate::source::Source;
use crate::zstd::{self, Workspace};
use crate::{Error, Result};

impl Records {
    /// The room that decoding needs besides the object.
    pub fn scratch_len(&self) -> usize {
        self.base_len().saturating_add(self.own.filtered_size)
    }

    fn base_len(&self) -> usize {
        self.base.as_ref().map_or(0, |base| base.filtered_size)
    }

    /// Decodes into `object`, which has the entry's size. The caller verifies the result.
    ///
    /// `inflate` decodes the zstd frame in a range of the archive. It gets a buffer, and the length
    /// of the prefix at its start, and fills the rest.
    pub fn decode_with<E: From<Error>>(
        &self,
        object: &mut [u8],
        scratch: &mut [u8],
        mut inflate: impl FnMut(Range<u64>, &mut [u8], usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let (base_len, needed) = (self.base_len(), self.scratch_len());
        let both = scratch.get_mut(..needed).ok_or(Error::BufferTooSmall { needed })?;
        if let Some(base) = &self.base {
            inflate(base.frame.clone(), both.get_mut(..base_len).unwrap_or_default(), 0)?;
        }
        inflate(self.own.frame.clone(), both, base_len)?;
        Ok(unfilter(both.get(base_len..).unwrap_or_default(), object)?)
    }

    /// The same with our own zstd decoder.
    pub(crate) fn decode(
        &self,
        source: &mut dyn Source,
        object: &mut [u8],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let mut scratch = Vec::new();
        scratch.try_reserve_exact(self.scratch_len()).map_err(|_| Error::OutOfMemory)?;
        scratch.resize(self.scratch_len(), 0);
        self.decode_with(object, &mut scratch, |frame, buffer, prefix| {
            zstd::decode(source, frame, buffer, prefix, workspace).map(drop)
        })
    }
}
