//! Locks and flushing on Linux.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{InFile, Result};

/// Asks about a lock on one byte, for this open file alone. Gives the kind that the kernel answers.
fn lock_byte(file: &File, command: i32, kind: i32, byte: u64) -> Option<i32> {
    // SAFETY: zeros are a valid value of this C struct.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (kind as _, byte as _, 1);
    // SAFETY: the descriptor is open, and `lock` is live.
    let status = unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) };
    (status == 0).then_some(lock.l_type.into())
}

/// Sets a read lock on one byte of a folder. A file system with no locks goes unguarded.
pub fn mark_byte(folder: &File, byte: u64) {
    lock_byte(folder, libc::F_OFD_SETLK, libc::F_RDLCK, byte);
}

/// Whether another open file has a lock on that byte.
pub fn is_byte_marked_by_another(folder: &File, byte: u64) -> bool {
    lock_byte(folder, libc::F_OFD_GETLK, libc::F_WRLCK, byte)
        .is_some_and(|kind| kind != libc::F_UNLCK)
}

/// Lets the disk work on a large file while the next one is made. Returns its length.
pub fn start_flushing(file: &File) -> io::Result<u64> {
    const WORTH_A_CALL: u64 = 1 << 20;
    let len = file.metadata()?.len();
    if len >= WORTH_A_CALL {
        // SAFETY: the descriptor is open. It is only a hint, so a failure does not matter.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
    Ok(len)
}

/// Waits until these files and folders are on the disk.
pub fn flush(paths: &[&Path]) -> Result<()> {
    // Each flush waits for the disk, so from here on one of the whole file system is quicker.
    const FEW: usize = 32;
    let mut flushed_devices = HashSet::new();
    for path in paths {
        let device = path.metadata().in_file(path)?.dev();
        if flushed_devices.contains(&device) {
            continue;
        }
        let flushed = match File::open(path) {
            Ok(file) if paths.len() <= FEW => file.sync_all(),
            Ok(file) => {
                flushed_devices.insert(device);
                // SAFETY: the descriptor is open.
                let status = unsafe { libc::syncfs(file.as_raw_fd()) };
                if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
            }
            // A folder may take files, and yet not be read.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                // SAFETY: takes no argument.
                unsafe { libc::sync() };
                return Ok(());
            }
            Err(error) => Err(error),
        };
        match flushed {
            // Some file systems have no way to flush a folder.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
            flushed => flushed.in_file(path)?,
        }
    }
    Ok(())
}
