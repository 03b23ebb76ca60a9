//! The section that holds a binary's wrappers.

use kpack_base::{Error, Result};
use kpack_core::wrapper::{self, Wrapper};

/// Where in a wrapper its pointer is.
pub(super) const POINTER_OFFSET: u64 = wrapper::POINTER_OFFSET as u64;

/// AddressSanitizer aligns each wrapper to this, and puts a red zone of zeros behind it.
const SANITIZED_ALIGNMENT: usize = 32;
/// A wrapper and its red zone.
const SANITIZED_SIZE: usize = 64;

/// A wrapper, and its offset in the section.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    offset: u64,
    wrapper: Wrapper,
}

/// A fat wrapper's offset in the section, and its stored pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct FatWrapper {
    pub offset: u64,
    pub pointer: u64,
}

/// The offset of the sanitized wrapper that comes next after `position`, if one does. No other
/// zeros count as padding, so a wrapper that has been wiped is still noticed.
fn next_sanitized(section: &[u8], position: usize) -> Option<usize> {
    let start = position.next_multiple_of(SANITIZED_ALIGNMENT);
    let red_zone = section.get(start + wrapper::SIZE..start + SANITIZED_SIZE)?;
    section[position..start].iter().chain(red_zone).all(|&byte| byte == 0).then_some(start)
}

/// Parses a whole wrapper section.
pub(super) fn parse_all(section: &[u8]) -> Result<Vec<Placed>> {
    let mut wrappers = Vec::new();
    let mut position = 0;
    while position < section.len() {
        let (offset, size) = match next_sanitized(section, position) {
            Some(offset) => (offset, SANITIZED_SIZE),
            None => (position, wrapper::SIZE),
        };
        let Some(record) = section[offset..].first_chunk() else {
            let len = section.len();
            return Err(Error::malformed(format!(
                "the wrapper section's {len} bytes are not a multiple of {size}"
            )));
        };
        let wrapper = Wrapper::parse(record)
            .map_err(|error| Error::malformed(format!("wrapper {}: {error}", wrappers.len())))?;
        wrappers.push(Placed { offset: offset as u64, wrapper });
        position = offset + size;
    }
    Ok(wrappers)
}

/// Each wrapper's index, if all are packed.
pub(super) fn packed_indices(wrappers: &[Placed]) -> Option<Vec<u32>> {
    let index = |placed: &Placed| match placed.wrapper {
        Wrapper::Packed { index, .. } => Some(index),
        Wrapper::Fat { .. } => None,
    };
    wrappers.iter().map(index).collect()
}

/// The wrappers in ascending order, if all are fat.
pub(super) fn all_fat(wrappers: &[Placed]) -> Option<Vec<FatWrapper>> {
    let as_fat = |placed: &Placed| match placed.wrapper {
        Wrapper::Fat { pointer } => Some(FatWrapper { offset: placed.offset, pointer }),
        Wrapper::Packed { .. } => None,
    };
    wrappers.iter().map(as_fat).collect()
}

/// Encodes a packed wrapper.
pub(super) fn packed(marker_address: u64, index: u64) -> Vec<u8> {
    let wrapper = Wrapper::Packed { marker: marker_address, index: index as u32 };
    wrapper.words().map(u64::to_le_bytes).concat()
}

/// Encodes a fat wrapper.
pub(super) fn fat(bundle_address: u64) -> Vec<u8> {
    Wrapper::Fat { pointer: bundle_address }.words().map(u64::to_le_bytes).concat()
}

/// Each wrapper's offset in the section.
pub(super) fn offsets(wrappers: &[Placed]) -> Vec<u64> {
    wrappers.iter().map(|placed| placed.offset).collect()
}
