//! Reading and changing PE files with none of the product's code.

use std::fs;

use crate::product::asset;

/// The certificate table that [`signed`] appends.
pub const CERTIFICATE: &[u8; 16] = b"\x10\0\0\0\0\x02\x02\0signed!!";

/// The bytes of the fixture `fat.dll`.
pub fn fat_dll() -> Vec<u8> {
    fs::read(asset("windows/fat.dll")).unwrap()
}

/// Reads a 32-bit field.
pub fn get(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

/// Writes a 32-bit field.
pub fn set(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// Where a field of the optional header is.
pub fn optional(dll: &[u8], field: usize) -> usize {
    get(dll, 60) + 24 + field
}

/// Where a data directory's entry is.
pub fn directory(dll: &[u8], index: usize) -> usize {
    optional(dll, 112 + 8 * index)
}

/// Where each section's header is.
pub fn headers(dll: &[u8]) -> impl Iterator<Item = usize> {
    (optional(dll, 240)..).step_by(40).take(get(dll, get(dll, 60) + 6) & 0xffff)
}

/// Where the header of the named section is.
pub fn header(dll: &[u8], name: &str) -> usize {
    headers(dll).find(|&at| dll[at..].starts_with(name.as_bytes())).unwrap()
}

/// The file offset of a relative virtual address.
pub fn offset_of(dll: &[u8], address: usize) -> usize {
    let at = headers(dll).filter(|at| get(dll, at + 12) <= address).last().unwrap();
    address - get(dll, at + 12) + get(dll, at + 20)
}

/// Appends a certificate table, as a signer does.
pub fn signed(mut dll: Vec<u8>) -> Vec<u8> {
    dll.resize(dll.len().next_multiple_of(8), 0);
    let entry = directory(&dll, 4);
    let start = dll.len();
    set(&mut dll, entry, start);
    set(&mut dll, entry + 4, CERTIFICATE.len());
    [&dll[..], CERTIFICATE].concat()
}

/// Checks the checksum in the optional header.
#[track_caller]
pub fn assert_checksum(dll: &[u8]) {
    let field = optional(dll, 64);
    let mut sum = 0;
    for (n, pair) in dll.chunks(2).enumerate() {
        if !(field..field + 4).contains(&(2 * n)) {
            sum += usize::from(u16::from_le_bytes([pair[0], *pair.get(1).unwrap_or(&0)]));
            sum = (sum & 0xffff) + (sum >> 16);
        }
    }
    assert_eq!(get(dll, field), sum + dll.len());
}
