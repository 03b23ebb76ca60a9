//! The section that holds a binary's wrappers.

use kpack_base::{Error, Result};
use kpack_core::wrapper::{self, Wrapper};

/// The bytes of one wrapper.
pub(super) const SIZE: u64 = wrapper::SIZE as u64;
/// Where in a wrapper its pointer is.
pub(super) const POINTER_OFFSET: u64 = wrapper::POINTER_OFFSET as u64;

/// Parses a whole wrapper section.
pub(super) fn parse_all(section: &[u8]) -> Result<Vec<Wrapper>> {
    let (records, []) = section.as_chunks::<{ SIZE as usize }>() else {
        let len = section.len();
        return Err(Error::malformed(format!(
            "the wrapper section's {len} bytes are not a multiple of {SIZE}"
        )));
    };
    let numbered = |(n, record)| {
        Wrapper::parse(record).map_err(|error| Error::malformed(format!("wrapper {n}: {error}")))
    };
    records.iter().enumerate().map(numbered).collect()
}

/// Each wrapper's index, if all are packed.
pub(super) fn packed_indices(wrappers: &[Wrapper]) -> Option<Vec<u32>> {
    let index = |wrapper: &Wrapper| match *wrapper {
        Wrapper::Packed { index, .. } => Some(index),
        Wrapper::Fat { .. } => None,
    };
    wrappers.iter().map(index).collect()
}

/// Each wrapper's stored pointer, if all are fat.
pub(super) fn fat_pointers(wrappers: &[Wrapper]) -> Option<Vec<u64>> {
    let pointer = |wrapper: &Wrapper| match *wrapper {
        Wrapper::Fat { pointer } => Some(pointer),
        Wrapper::Packed { .. } => None,
    };
    wrappers.iter().map(pointer).collect()
}

/// Encodes a packed wrapper.
pub(super) fn packed(marker_address: u64, index: u64) -> Vec<u8> {
    let wrapper = Wrapper::Packed { marker: marker_address, index: index as u32 };
    wrapper.words().map(u64::to_le_bytes).concat()
}
