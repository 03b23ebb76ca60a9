//! Hidden names for work in progress. They are the same in every run, so that the next run clears
//! away what a killed one left. A lock tells a leftover from the work of a run that is alive.
//!
//! They are our own because `tempfile` picks random names, which no later run could clear away.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use kpack_core::archive::checksum;

use super::names::check_not_special;
use crate::paths::real_path;
use crate::{Error, InFile, Refusal, Result, sys};

/// Locks `file`, and makes sure that it still has the name `path`. Only the holder of that lock
/// removes the name, so it is ours until the file is closed.
///
/// A file system without locks goes unguarded. So does Windows, where a lock would keep out a
/// library that opens the file by its name.
fn claim(file: File, path: &Path) -> Result<File> {
    let is_taken = cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let ours = file.metadata()?;
    let named = path.symlink_metadata();
    if is_taken || !named.is_ok_and(|named| sys::is_same_file(&ours, &named)) {
        return Err(busy());
    }
    Ok(file)
}

fn busy() -> Error {
    Refusal::Busy.because("another process is writing this file")
}

/// Claims what a system call has just made at `path`, unless another process was faster.
pub(super) fn claim_new(made: std::io::Result<File>, path: &Path) -> Result<File> {
    match made {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Err(busy()),
        made => claim(made?, path),
    }
}

fn clear_leftover(temporary: &Path) -> Result<()> {
    let Ok(leftover) = temporary.symlink_metadata() else { return Ok(()) };
    let opened = (leftover.is_file() || leftover.is_dir()).then(|| File::open(temporary).ok());
    let _claimed = opened.flatten().map(|file| claim(file, temporary)).transpose()?;
    Ok(if leftover.is_dir() { fs::remove_dir_all(temporary) } else { fs::remove_file(temporary) }?)
}

/// A name that is being prepared. Dropping it before [`Pending::commit`] deletes the file.
#[derive(Debug)]
pub(super) struct Pending {
    pub temporary: PathBuf,
    pub path: PathBuf,
    committed: bool,
}

impl Pending {
    pub fn make<T>(path: &Path, make: impl FnOnce(&Path) -> Result<T>) -> Result<(Self, T)> {
        let id = checksum(path.file_name().unwrap_or_default().as_encoded_bytes());
        let temporary = path.with_file_name(format!(".kpack-{id:08x}.tmp"));
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent).in_file(parent)?;
        path.symlink_metadata().iter().try_for_each(check_not_special).in_file(path)?;
        clear_leftover(&temporary).in_file(path)?;
        let made = make(&temporary).in_file(path)?;
        Ok((Self { temporary, path: path.to_owned(), committed: false }, made))
    }

    pub fn commit(mut self) -> Result<()> {
        fs::rename(&self.temporary, &self.path).in_file(&self.path)?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.committed {
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

/// A private folder for work on the way to some output. It goes when it is dropped.
#[derive(Debug)]
pub struct WorkFolder {
    path: PathBuf,
    _lock: Option<File>,
}

impl WorkFolder {
    /// Makes it in `parent`. The next run with the same `purpose` clears what a killed one left.
    pub fn create(parent: &Path, purpose: &Path) -> Result<Self> {
        let id = checksum(real_path(purpose).as_os_str().as_encoded_bytes());
        let path = parent.join(format!(".kpack-work-{id:08x}.tmp"));
        fs::create_dir_all(parent).in_file(parent)?;
        clear_leftover(&path).in_file(purpose)?;
        sys::create_private_folder(&path).in_file(parent)?;
        let lock = File::open(&path).ok().map(|folder| claim(folder, &path)).transpose();
        Ok(Self { _lock: lock.in_file(purpose)?, path })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Whether a file or folder has one of these hidden names.
pub fn is_temporary(name: &std::ffi::OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".kpack-") && name.ends_with(b".tmp")
}
