//! Files and memory on Unix.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Opens for reading. A FIFO in an archive's place must not hang the caller.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Appends `len` bytes at `offset` to the spare capacity of `bytes`, without zeroing it first.
pub fn append_at(file: &File, mut offset: u64, len: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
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
pub struct FileVersion([i64; 7]);

impl FileVersion {
    pub fn of(file: &Metadata) -> Self {
        let [device, inode, len] = [file.dev(), file.ino(), file.len()].map(u64::cast_signed);
        Self([device, inode, len, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }
}

/// The time on the clock of KFD's events, which is also Perfetto's.
pub fn boot_time_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn thread_id() -> u32 {
    // SAFETY: this system call takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
