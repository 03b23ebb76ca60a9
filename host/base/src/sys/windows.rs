//! Files, memory and modules on Windows.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::mem::MaybeUninit;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{io, ptr, slice};

use windows_sys::Win32::Globalization::{CP_ACP, MB_ERR_INVALID_CHARS, MultiByteToWideChar};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
    GetModuleFileNameW, GetModuleHandleExW,
};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

use crate::{Error, ErrorKind, Result};

/// What separates the items of a path variable.
pub const PATH_LIST_SEPARATOR: u8 = b';';
/// The longest path that Windows has, in UTF-16 units.
const LONGEST_PATH: u32 = 32_768;
/// A module's headers lie in its first page, which is always readable.
const HEADER_PAGE: usize = 4096;

/// Opens for reading.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Fills `buffer` with the bytes at `offset`.
pub fn read_exact_at(file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        let count = file.seek_read(buffer, offset)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        offset += count as u64;
        buffer = &mut buffer[count..];
    }
    Ok(())
}

/// Fills `buffer`, which may be uninitialized, with the bytes at `offset`, and returns them.
pub fn read_uninit_at<'b>(
    file: &File,
    offset: u64,
    buffer: &'b mut [MaybeUninit<u8>],
) -> io::Result<&'b mut [u8]> {
    let buffer = super::zero_fill(buffer);
    read_exact_at(file, offset, buffer)?;
    Ok(buffer)
}

/// Appends `len` bytes at `offset` to `bytes`, which has room for them.
pub fn append_at(file: &File, offset: u64, len: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    let filled = bytes.len();
    bytes.resize(filled + len, 0);
    read_exact_at(file, offset, &mut bytes[filled..])
}

/// Windows has no cheaper way to fault pages in than to touch them.
pub fn prefault(_: &mut Vec<u8>) {}

/// The path that some bytes of an `OsStr`, cut at ASCII characters, stand for.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    // SAFETY: callers pass pieces of an `OsStr` and UTF-8, joined or cut only at ASCII.
    unsafe { OsStr::from_encoded_bytes_unchecked(bytes) }.into()
}

/// The path that these bytes spell in the ANSI code page, as `GetModuleFileNameA` gives it.
pub fn path_from_ansi(bytes: &[u8]) -> Option<PathBuf> {
    let len = i32::try_from(bytes.len()).ok()?;
    // No code page takes fewer bytes than UTF-16 takes units.
    let mut wide = vec![0; bytes.len()];
    // SAFETY: both buffers have the stated length.
    let count = unsafe {
        MultiByteToWideChar(
            CP_ACP,
            MB_ERR_INVALID_CHARS,
            bytes.as_ptr(),
            len,
            wide.as_mut_ptr(),
            len,
        )
    };
    (count > 0).then(|| OsString::from_wide(&wide[..count as usize]).into())
}

/// An elevated process does not inherit its caller's environment.
pub fn is_privileged() -> bool {
    false
}

/// Tells one state of one file from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    len: u64,
    created: u64,
    modified: u64,
}

impl FileVersion {
    /// The state that this metadata describes.
    pub fn of(file: &Metadata) -> Self {
        Self { len: file.len(), created: file.creation_time(), modified: file.last_write_time() }
    }
}

/// With no driver's events to line up with, any clock that processes share will do.
pub fn boot_time_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// The operating system's ID of the calling thread.
pub fn thread_id() -> u32 {
    // SAFETY: takes no argument and cannot fail.
    unsafe { GetCurrentThreadId() }
}

/// The module that maps `address`, and the offset in its file. Data addresses work as well as code.
pub fn binary_containing(address: usize) -> Result<(PathBuf, u64)> {
    let failed = || {
        Error::new(ErrorKind::PathDiscoveryFailed, format!("no file maps the address {address:#x}"))
    };
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let mut module = ptr::null_mut();
    let mut name = vec![0; LONGEST_PATH as usize];
    // SAFETY: with these flags the address is only looked up, and `name` has the stated length.
    let len = unsafe {
        if address == 0
            || GetModuleHandleExW(flags, ptr::without_provenance(address), &mut module) == 0
        {
            return Err(failed());
        }
        GetModuleFileNameW(module, name.as_mut_ptr(), LONGEST_PATH)
    };
    // SAFETY: a module's handle is the address of its headers.
    let headers = unsafe { slice::from_raw_parts(module.cast(), HEADER_PAGE) };
    let offset =
        file_offset(headers, address - module.addr()).filter(|_| len > 0).ok_or_else(failed)?;
    Ok((OsString::from_wide(&name[..len as usize]).into(), offset as u64))
}

/// Where a relative address lies in the file, unless it is zero-filled memory.
fn file_offset(headers: &[u8], address: usize) -> Option<usize> {
    let word = |at: usize| Some(u32::from_le_bytes(*headers.get(at..)?.first_chunk()?) as usize);
    let signature = word(0x3c)?;
    let count = word(signature + 6)? & 0xffff;
    let table = signature + 24 + (word(signature + 20)? & 0xffff);
    let in_section = |header: usize| {
        let within = address.checked_sub(word(header + 12)?)?;
        (within < word(header + 16)?).then_some(word(header + 20)? + within)
    };
    let in_headers = (address < table + 40 * count).then_some(address);
    (0..count).find_map(|index| in_section(table + 40 * index)).or(in_headers)
}
