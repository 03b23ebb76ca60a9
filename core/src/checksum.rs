//! The hash that guards each object.

use xxhash_rust::xxh64::xxh64;

/// The checksum of an entry: the low 32 bits of XXH64, as in a zstd frame.
///
/// ```
/// assert_eq!(kpack_core::archive::checksum(b""), 0x51d8_e999);
/// ```
pub fn checksum(object: &[u8]) -> u32 {
    xxh64(object, 0) as u32
}
