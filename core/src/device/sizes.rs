//! Checks on sizes that come from the caller.

use alloc::vec::Vec;

use super::{Error, Result};

/// A host buffer of a size that came from outside, and so may be absurd.
pub(super) fn zeroed(size: u64) -> Result<Vec<u8>> {
    let length = usize::try_from(size).map_err(|_| Error::HostMemory(size))?;
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length).map_err(|_| Error::HostMemory(size))?;
    buffer.resize(length, 0);
    Ok(buffer)
}

pub(super) fn power_of_two(value: u64) -> Result<u64> {
    if value.is_power_of_two() { Ok(value) } else { Err(Error::NotAPowerOfTwo(value)) }
}
