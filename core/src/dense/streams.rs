//! Reading and writing the numbers that streams hold.

use alloc::vec::Vec;

/// Takes bytes off the front of a stream.
#[inline(always)]
pub(super) fn take<const N: usize>(stream: &mut &[u8]) -> Option<[u8; N]> {
    let (bytes, rest) = stream.split_first_chunk()?;
    *stream = rest;
    Some(*bytes)
}

/// Takes an unsigned LEB128 number.
#[inline]
pub(super) fn take_number(stream: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = take(stream)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub(super) fn put_number(stream: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        stream.push(number as u8 | 0x80);
        number >>= 7;
    }
    stream.push(number as u8);
}

/// Takes a value that is stored as its distance from a prediction, with the sign in the lowest bit.
#[inline]
pub(super) fn take_near(stream: &mut &[u8], predicted: u64) -> Option<u64> {
    let number = take_number(stream)?;
    Some(predicted.wrapping_add((number >> 1) ^ (number & 1).wrapping_neg()))
}

pub(super) fn put_near(stream: &mut Vec<u8>, predicted: u64, value: u64) {
    let distance = value.wrapping_sub(predicted);
    put_number(stream, (distance << 1) ^ (distance >> 63).wrapping_neg());
}

/// The little-endian number of `N` bytes at an offset.
#[inline(always)]
pub(super) fn number_at<const N: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut padded = [0; 8];
    *padded.first_chunk_mut::<N>()? = *bytes.get(at..)?.first_chunk()?;
    Some(u64::from_le_bytes(padded))
}
