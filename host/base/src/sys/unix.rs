//! Files and memory on Unix.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Opens for reading. A FIFO in an archive's place must not hang the caller.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Fills `buffer` with the bytes at `offset`.
pub fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Fills `buffer`, which may be uninitialized, with the bytes at `offset`, and returns them.
pub fn read_uninit_at<'b>(
    file: &File,
    offset: u64,
    buffer: &'b mut [MaybeUninit<u8>],
) -> io::Result<&'b mut [u8]> {
    let mut filled = 0;
    while filled < buffer.len() {
        let rest = &mut buffer[filled..];
        let position =
            (offset + filled as u64).try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
        // SAFETY: the descriptor is open, and `rest` is writable for its whole length.
        let count = unsafe {
            libc::pread(file.as_raw_fd(), rest.as_mut_ptr().cast(), rest.len(), position)
        };
        match usize::try_from(count) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(_) => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
        }
    }
    // SAFETY: the kernel has written every byte.
    Ok(unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), buffer.len()) })
}

/// Appends `len` bytes at `offset` to the spare capacity of `bytes`, without zeroing it first.
pub fn append_at(file: &File, offset: u64, len: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    read_uninit_at(file, offset, &mut bytes.spare_capacity_mut()[..len])?;
    // SAFETY: the kernel has just written these bytes, all within the capacity.
    unsafe { bytes.set_len(bytes.len() + len) };
    Ok(())
}

/// Faults in the spare capacity of a large, fresh buffer with one call instead of one per page, and
/// in huge pages where whole ones fit.
pub fn prefault(bytes: &mut Vec<u8>) {
    // Below this, the allocator mostly hands out pages that it has touched before.
    const WORTH_A_CALL: usize = 256 << 10;
    const HUGE_PAGE: usize = 2 << 20;
    let spare = bytes.spare_capacity_mut();
    #[cfg(target_os = "linux")]
    if spare.len() >= WORTH_A_CALL {
        // SAFETY: reads the auxiliary vector, and takes no pointer.
        let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        for (unit, advice) in [(HUGE_PAGE, libc::MADV_HUGEPAGE), (page, libc::MADV_POPULATE_WRITE)]
        {
            let skipped = spare.as_ptr().addr().wrapping_neg() % unit;
            let whole = spare.len().saturating_sub(skipped) / unit * unit;
            if whole > 0 {
                // SAFETY: the range is ours, and this changes no byte. An old kernel just declines.
                unsafe { libc::madvise(spare[skipped..].as_mut_ptr().cast(), whole, advice) };
            }
        }
    }
}

/// What separates the items of a path variable.
pub const PATH_LIST_SEPARATOR: u8 = b':';

/// The path that some bytes of an `OsStr`, cut at ASCII characters, stand for.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Whether the process runs with more privilege than whoever set its environment.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: reads the auxiliary vector, and takes no pointer.
    return unsafe { libc::getauxval(libc::AT_SECURE) != 0 };
    #[cfg(not(target_os = "linux"))]
    // SAFETY: takes no argument.
    return unsafe { libc::issetugid() != 0 };
}

/// Tells one state of one file from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    len: u64,
    modified_seconds: i64,
    modified_nanos: i64,
    changed_seconds: i64,
    changed_nanos: i64,
}

impl FileVersion {
    /// The state that this metadata describes.
    pub fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            len: file.len(),
            modified_seconds: file.mtime(),
            modified_nanos: file.mtime_nsec(),
            changed_seconds: file.ctime(),
            changed_nanos: file.ctime_nsec(),
        }
    }
}

/// The time on the clock of KFD's events, which is also Perfetto's.
pub fn boot_time_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The operating system's ID of the calling thread.
pub fn thread_id() -> u32 {
    // SAFETY: this system call takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
