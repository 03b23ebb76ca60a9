//! The dense scheme: an object is filtered into streams, and compressed behind a similar one.
//!
//! `docs/archive-format.md` specifies it. This module serves `kpack-host`, and is no public API.
//! Inside it, `None` means that the bytes are damaged, or that an object cannot be filtered.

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
    /// Decodes into `object`, which has the entry's size. The caller verifies the result.
    ///
    /// `inflate` decodes the zstd frame in a range of the archive. It gets a buffer, and the length
    /// of the prefix at its start, and fills the rest. `scratch` may be kept for the next call.
    pub fn decode_with<E: From<Error>>(
        &self,
        object: &mut [u8],
        scratch: &mut Vec<u8>,
        mut inflate: impl FnMut(Range<u64>, &mut [u8], usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let base_len = self.base.as_ref().map_or(0, |base| base.filtered_size);
        let len = base_len.checked_add(self.own.filtered_size).ok_or(Error::OutOfMemory)?;
        if scratch.len() < len {
            scratch.clear();
            scratch.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
            scratch.resize(len, 0);
        }
        let both = scratch.get_mut(..len).unwrap_or_default();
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
        self.decode_with(object, &mut Vec::new(), |frame, buffer, prefix| {
            zstd::decode(source, frame, buffer, prefix, workspace).map(drop)
        })
    }
}
