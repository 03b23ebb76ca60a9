//! Files and memory on Unix.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// Opens for reading. A FIFO in an archive's place must not hang the caller.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(crate) fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Appends `len` bytes at `offset` to the spare capacity of `bytes`, without zeroing it first.
pub(crate) fn append_at(
    file: &File,
    mut offset: u64,
    len: usize,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    let end = bytes.len() + len;
    while bytes.len() < end {
        let filled = bytes.len();
        let spare = &mut bytes.spare_capacity_mut()[..end - filled];
        let position = offset.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
        // SAFETY: the descriptor is open, and `spare` is writable for its whole length.
        let count = unsafe {
            libc::pread(file.as_raw_fd(), spare.as_mut_ptr().cast(), spare.len(), position)
        };
        match usize::try_from(count) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                // SAFETY: the kernel has just written these bytes, all within the capacity.
                unsafe { bytes.set_len(filled + count) };
                offset += count as u64;
            }
            Err(_) => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
        }
    }
    Ok(())
}
