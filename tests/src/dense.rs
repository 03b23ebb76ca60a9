//! The records of a dense archive, as `core/src/dense/format.md` describes them.

use std::ops::Range;

use kpack_core::archive::Archive;

/// Where an entry's record is.
pub fn record(archive: &[u8], key: &str, target: &str) -> Range<usize> {
    let reader = Archive::from_slice(archive).expect("it opens");
    let entry = reader.toc().find(key, target).expect("it has the entry");
    let range = reader.toc().locate(&entry, &mut &*archive).expect("it is in the file").range();
    range.start as usize..range.end as usize
}

/// The offset of the record that an entry names as its base.
pub fn base_of(archive: &[u8], key: &str, target: &str) -> Option<u64> {
    let field = archive[record(archive, key, target)][1..].first_chunk().expect("a header");
    Some(u64::from_le_bytes(*field)).filter(|&offset| offset != 0)
}

/// Makes the record at `start` name these bytes as its base.
pub fn set_base(archive: &mut [u8], start: usize, base: Range<usize>) {
    let fields = [&(base.start as u64).to_le_bytes()[..], &(base.len() as u32).to_le_bytes()];
    archive[start + 1..][..12].copy_from_slice(&fields.concat());
}
