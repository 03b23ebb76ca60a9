//! Memory that may be uninitialized.

use std::mem::MaybeUninit;

/// Initializes a C caller's buffer, for code that can write only to a `[u8]`.
pub fn zero_fill(buffer: &mut [MaybeUninit<u8>]) -> &mut [u8] {
    buffer.fill(MaybeUninit::new(0));
    // SAFETY: every byte has just been written.
    unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), buffer.len()) }
}
