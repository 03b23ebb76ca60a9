//! Wrappers: the records that a binary hands to HIP, one for each translation unit.

use kpack_base::{Error, Result};

/// The bytes of one wrapper.
pub(super) const SIZE: u64 = 24;
/// Where in a wrapper its pointer is.
pub(super) const POINTER_OFFSET: u64 = 8;

const FAT_MAGIC: u32 = 0x4849_5046;
const PACKED_MAGIC: u32 = 0x4B50_4948;
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub(super) enum Wrapper {
    /// Points at a bundle. A relocation may override the stored pointer.
    Fat { pointer: u64 },
    /// Points at the marker. HIP passes on only 32 bits of the index.
    Packed { index: u32 },
}

/// Parses a whole wrapper section.
pub(super) fn parse_all(section: &[u8]) -> Result<Vec<Wrapper>> {
    let (records, []) = section.as_chunks::<{ SIZE as usize }>() else {
        let len = section.len();
        return Err(Error::malformed(format!(
            "the wrapper section's {len} bytes are not a multiple of {SIZE}"
        )));
    };
    let numbered = |(n, record)| parse(record).map_err(|error| error.about(format!("wrapper {n}")));
    records.iter().enumerate().map(numbered).collect()
}

fn parse(record: &[u8; SIZE as usize]) -> Result<Wrapper> {
    let word = |n: usize| u32::from_le_bytes(record.as_chunks().0[n]);
    match (word(0), word(1)) {
        (FAT_MAGIC, VERSION) => {
            Ok(Wrapper::Fat { pointer: u64::from(word(2)) | u64::from(word(3)) << 32 })
        }
        (PACKED_MAGIC, VERSION) => Ok(Wrapper::Packed { index: word(4) }),
        (FAT_MAGIC | PACKED_MAGIC, other) => {
            Err(Error::malformed(format!("unknown version {other}")))
        }
        (other, _) => Err(Error::malformed(format!("unknown magic {other:#010x}"))),
    }
}

/// Each wrapper's index, if all are packed.
pub(super) fn packed_indices(wrappers: &[Wrapper]) -> Option<Vec<u32>> {
    let index = |wrapper: &Wrapper| match *wrapper {
        Wrapper::Packed { index } => Some(index),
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
    let head = u64::from(PACKED_MAGIC) | u64::from(VERSION) << 32;
    [head, marker_address, index].map(u64::to_le_bytes).concat()
}
