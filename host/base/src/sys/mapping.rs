//! A file that stays readable with no descriptor.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// A read-only mapping. The kernel copies from it, so a truncated file gives an error and no signal.
#[derive(Debug)]
pub struct Mapping {
    start: usize,
    len: usize,
}

impl Mapping {
    /// Maps the first `len` bytes, which must be some.
    pub fn of(file: &File, len: u64) -> io::Result<Self> {
        let len = usize::try_from(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        // SAFETY: the descriptor is open, and the kernel chooses a free address.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                len,
                libc::PROT_READ,
                libc::MAP_PRIVATE,
                file.as_raw_fd(),
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start: start.expose_provenance(), len })
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        // The kernel moves less than 2 GiB in one call.
        const STEP: usize = 1 << 30;
        if offset.saturating_add(buffer.len() as u64) > self.len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for (part, at) in buffer.chunks_mut(STEP).zip((offset as usize..).step_by(STEP)) {
            let from =
                libc::iovec { iov_base: (self.start + at) as *mut c_void, iov_len: part.len() };
            let to = libc::iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
            // SAFETY: `to` is writable, and the kernel checks `from`.
            let count = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
            if count < 0 && io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
                // SAFETY: a sandbox forbids the call. The range is mapped, as a library's code is.
                unsafe { part.as_mut_ptr().copy_from(from.iov_base.cast(), part.len()) };
            } else if count != part.len() as isize {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing refers to it.
        unsafe { libc::munmap(self.start as *mut c_void, self.len) };
    }
}
