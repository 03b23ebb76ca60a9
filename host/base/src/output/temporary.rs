//! Hidden names for work in progress. They are the same in every run, so that the next run clears
//! away what a killed one left. A lock tells a leftover from the work of a run that is alive.
//!
//! They are our own because `tempfile` picks random names, which no later run could clear away.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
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

/// Deletes what has one of these hidden names, unless a run that is alive has it open.
pub fn clear_leftover(temporary: &Path) -> Result<()> {
    let Ok(leftover) = temporary.symlink_metadata() else { return Ok(()) };
    let opened = (leftover.is_file() || leftover.is_dir()).then(|| File::open(temporary).ok());
    let _claimed = opened.flatten().map(|file| claim(file, temporary)).transpose()?;
    Ok(if leftover.is_dir() { fs::remove_dir_all(temporary) } else { fs::remove_file(temporary) }?)
}

/// Makes a folder before there is a batch that would flush its name.
pub(super) fn make_lasting_folder(folder: &Path) -> Result<()> {
    let real = real_path(folder);
    let missing = real.ancestors().take_while(|above| !above.exists());
    let changed = Vec::from_iter(missing.filter_map(Path::parent));
    fs::create_dir_all(folder).in_file(folder)?;
    sys::flush(&changed)
}

/// A batch closes its files while they wait, so one that is written alone needs another name.
#[derive(Clone, Copy)]
pub(super) enum Writer {
    Alone,
    InBatch,
}

/// A name that is being prepared. Dropping it before [`Pending::commit`] deletes the file.
#[derive(Debug)]
pub(super) struct Pending {
    pub temporary: PathBuf,
    pub path: PathBuf,
    committed: bool,
}

impl Pending {
    pub fn make<T>(
        path: &Path,
        writer: Writer,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<(Self, T)> {
        let id = checksum(path.file_name().unwrap_or_default().as_encoded_bytes());
        let temporary = path.with_file_name(match writer {
            Writer::Alone => format!(".kpack-alone-{id:08x}.tmp"),
            Writer::InBatch => format!(".kpack-{id:08x}.tmp"),
        });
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
        let whole = real_path(purpose);
        let from_parent = whole.strip_prefix(real_path(parent)).unwrap_or(&whole);
        let id = checksum(from_parent.as_os_str().as_encoded_bytes());
        let path = parent.join(format!(".kpack-work-{id:08x}.tmp"));
        make_lasting_folder(parent)?;
        clear_leftover(&path).in_file(purpose)?;
        Self::at(path).in_file(parent)
    }

    /// Makes one under `TMPDIR`, and clears away those that dead runs have left there.
    pub fn scratch() -> Result<Self> {
        const PREFIX: &str = ".kpack-scratch-";
        const ATTEMPTS: usize = 10;
        let parent = real_path(&std::env::temp_dir());
        for leftover in crate::rocm::children(&parent, PREFIX) {
            // Only a lock shows that its run is dead. It may also be another user's.
            let folder = leftover.symlink_metadata().ok().filter(|metadata| metadata.is_dir());
            let opened = folder.and_then(|_| File::open(&leftover).ok());
            if let Some(_locked) = opened.filter(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(&leftover);
            }
        }
        // Another run may clear a new folder away before it is claimed.
        let mut attempts = (0..ATTEMPTS).map(|_| {
            let id = RandomState::new().hash_one(());
            Self::at(parent.join(format!("{PREFIX}{id:016x}.tmp")))
        });
        let is_lost = |error: &Error| error.refusal() == Some(Refusal::Busy);
        attempts
            .find(|made| !made.as_ref().is_err_and(is_lost))
            .unwrap_or(Err(busy()))
            .in_file(&parent)
    }

    fn at(path: PathBuf) -> Result<Self> {
        sys::create_private_folder(&path)?;
        // Windows does not open a folder as a file.
        let lock = cfg!(unix).then(|| claim(File::open(&path).map_err(|_| busy())?, &path));
        Ok(Self { _lock: lock.transpose()?, path })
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

/// Whether a path lies in a [`WorkFolder`], where nothing needs to last.
pub fn is_scratch(path: &Path) -> bool {
    path.ancestors().skip(1).filter_map(Path::file_name).any(is_temporary)
}
