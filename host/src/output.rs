//! Writing files so that nothing half-written ever has its final name.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use crate::error::InFile;
use crate::loader::paths::real_path;
use crate::{Error, Result, sys};

/// The name under which `path` is prepared. It is the same in every run, so that the next run
/// clears away what a killed one left.
fn temporary_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    path.with_file_name(format!(".kpack-{:08x}.tmp", kpack_core::archive::checksum(name)))
}

fn clear_leftover(temporary: &Path) -> Result<()> {
    let Ok(leftover) = temporary.symlink_metadata() else { return Ok(()) };
    let is_locked = |file: File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    if (leftover.is_file() || leftover.is_dir()) && File::open(temporary).is_ok_and(is_locked) {
        return Err(Error::refused("another process is writing this file"));
    }
    Ok(if leftover.is_dir() { fs::remove_dir_all(temporary) } else { fs::remove_file(temporary) }?)
}

/// A rename would replace the device or FIFO itself.
fn check_not_special(file: &Metadata) -> Result<()> {
    if !(file.is_file() || file.is_dir() || file.is_symlink()) {
        return Err(Error::refused("it is a device, FIFO or socket; name a regular file"));
    }
    Ok(())
}

/// The file to write for a name that a user gave. A link there stays, and its target is replaced.
pub(crate) fn named_by_user(path: &Path) -> Result<PathBuf> {
    path.metadata().iter().try_for_each(check_not_special).in_file(path)?;
    Ok(if path.is_symlink() { real_path(path) } else { path.to_owned() })
}

/// Only a courtesy to another run, so a file system without locks is fine. On Windows a lock would
/// also keep out a library that opens the file by its name.
fn lock(file: &File) {
    let _ = cfg!(unix).then(|| file.try_lock());
}

/// A name that is being prepared. Dropping it before [`Pending::commit`] deletes the file.
#[derive(Debug)]
struct Pending {
    temporary: PathBuf,
    path: PathBuf,
    committed: bool,
}

impl Pending {
    fn make<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> Result<(Self, T)> {
        let temporary = temporary_name(path);
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent).in_file(parent)?;
        path.symlink_metadata().iter().try_for_each(check_not_special).in_file(path)?;
        clear_leftover(&temporary).in_file(path)?;
        let made = make(&temporary).in_file(path)?;
        Ok((Self { temporary, path: path.to_owned(), committed: false }, made))
    }

    fn commit(mut self) -> Result<()> {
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

/// A file that gets its name only on [`Output::commit`].
#[derive(Debug)]
pub(crate) struct Output {
    pub file: BufWriter<File>,
    name: Pending,
}

impl Output {
    /// Starts a file, and makes its folders.
    pub fn create(path: &Path) -> Result<Self> {
        let (name, file) = Pending::make(path, |temporary| File::create_new(temporary))?;
        lock(&file);
        Ok(Self { file: BufWriter::with_capacity(64 << 10, file), name })
    }

    pub fn path(&self) -> &Path {
        &self.name.path
    }

    /// For a library that writes the file by its name.
    pub fn temporary_path(&self) -> &Path {
        &self.name.temporary
    }

    /// Gives the file the mode and time of the one that it stands for.
    pub fn commit_like(mut self, original: &Metadata) -> Result<()> {
        let copy_attributes = |file: &mut BufWriter<File>| {
            file.flush()?;
            file.get_ref().set_modified(original.modified()?)?;
            file.get_ref().set_permissions(original.permissions())
        };
        copy_attributes(&mut self.file).in_file(&self.name.path)?;
        self.commit()
    }

    pub fn commit(mut self) -> Result<()> {
        self.file.flush().in_file(&self.name.path)?;
        self.name.commit()
    }
}

/// A private folder for work on the way to some output. It goes when it is dropped.
#[derive(Debug)]
pub(crate) struct WorkFolder {
    path: PathBuf,
    _lock: Option<File>,
}

impl WorkFolder {
    /// Makes it in `parent`. The next run with the same `purpose` clears what a killed one left.
    pub fn create(parent: &Path, purpose: &Path) -> Result<Self> {
        let id = kpack_core::archive::checksum(real_path(purpose).as_os_str().as_encoded_bytes());
        let path = parent.join(format!(".kpack-work-{id:08x}.tmp"));
        fs::create_dir_all(parent).in_file(parent)?;
        clear_leftover(&path).in_file(purpose)?;
        sys::create_private_folder(&path).in_file(parent)?;
        Ok(Self { _lock: File::open(&path).inspect(lock).ok(), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(path)?;
    output.file.write_all(bytes).in_file(path)?;
    output.commit()
}

/// Makes a link with `make`, and replaces `path` with it in one step.
pub(crate) fn write_link(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    Pending::make(path, make)?.0.commit()
}

/// Turns a name from an archive, a wheel or a manifest into a path that stays in its folder.
pub(crate) fn confined(name: &str) -> Result<&Path> {
    let path = Path::new(name);
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if name.is_empty() || name.contains('\0') || !path.components().all(is_plain) {
        return Err(Error::refused(format!("the name {name:?} leads outside the output folder")));
    }
    Ok(path)
}

/// The place of such a name in `folder`. A link that is there already must not lead out either.
pub(crate) fn join_inside(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(confined(name)?);
    if !real_path(path.parent().unwrap_or(folder)).starts_with(real_path(folder)) {
        return Err(Error::refused("a symbolic link leads outside the output folder").in_file(path));
    }
    Ok(path)
}

/// On Windows, a `:` in a file's name would mean a hidden stream of another file.
pub(crate) fn portable(name: &str) -> String {
    if cfg!(windows) { name.replace(':', "-") } else { name.to_owned() }
}
