//! What copying a tree needs on Windows.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::path::Path;

use super::Readers;

/// Would tell one file from every other. See [`file_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct FileId;

impl FileId {
    /// Would be the number of its file system.
    pub fn device(self) -> u64 {
        0
    }
}

/// Stable Rust does not tell a file's index, so each name of a file becomes a copy.
pub fn file_id(_: &Metadata) -> Option<FileId> {
    None
}

/// The usual mode on Unix, and no owner.
pub fn mode_and_owner(file: &Metadata) -> [u32; 3] {
    [if file.is_dir() { 0o755 } else { 0o644 }, 0, 0]
}

/// Folders have no mode.
pub fn set_folder_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

/// Fails if anything has that name. Access is inherited from the parent.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

/// A read-only folder takes files all the same.
pub fn make_writable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Windows wants to know what a link leads to, which it can if that has been copied already.
pub fn symlink(text: &Path, link: &Path) -> io::Result<()> {
    if link.with_file_name(text).is_dir() {
        symlink_dir(text, link)
    } else {
        symlink_file(text, link)
    }
}

/// Without a file's index there is no telling them apart.
pub fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
    true
}

/// A new file takes its access rights from its folder.
pub fn copy_owner(_: &File, _: &Metadata) {}

/// Gives a file another's read-only flag.
pub fn copy_mode(file: &File, original: &Metadata) -> io::Result<()> {
    file.set_permissions(original.permissions())
}

/// Windows has no permission bits.
pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

/// Windows has no set-uid programs.
pub fn is_set_id(_: &Metadata) -> bool {
    false
}

/// Windows has no permission bits.
pub fn readers(_: &Metadata) -> Readers {
    Readers::ALL
}

/// A new folder takes its access rights from its parent.
pub fn admit_readers(_: &Path, _: Readers) -> io::Result<()> {
    Ok(())
}

/// The standard library does not tell how many names a file has here.
pub fn link_count(_: &Metadata) -> u64 {
    1
}

/// Fails if anything has that name. Access is inherited from the folder.
pub fn create_file(path: &Path, _: Readers) -> io::Result<File> {
    File::create_new(path)
}

/// A new folder takes its access rights from its parent.
pub fn copy_folder_mode(_: &Path, _: &Metadata) -> io::Result<()> {
    Ok(())
}

/// A new file takes its access rights from its folder.
pub fn hand_over(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}

/// Windows has no permission bits.
pub fn make_data(_: &File) -> io::Result<()> {
    Ok(())
}

/// Windows has no permission bits.
pub fn is_own(_: &Metadata) -> bool {
    true
}

/// Windows has no permission bits.
pub fn restrict(_: &File, _: Readers) -> io::Result<()> {
    Ok(())
}

/// Only trying tells.
pub fn check_writable(_: &Path, _: Option<&Metadata>) -> io::Result<()> {
    Ok(())
}

/// Folders have no locks here.
pub fn mark_byte(_: &File, _: u64) {}

/// Folders have no locks here.
pub fn is_byte_marked_by_another(_: &File, _: u64) -> bool {
    false
}

/// Only a handle that may write can flush a file, so this does it at once. Returns its length.
pub fn start_flushing(file: &File) -> io::Result<u64> {
    file.sync_all()?;
    Ok(file.metadata()?.len())
}

/// Each file has been flushed already, and NTFS keeps changes to names in order.
pub fn flush(_: &[&Path]) -> crate::Result<()> {
    Ok(())
}
