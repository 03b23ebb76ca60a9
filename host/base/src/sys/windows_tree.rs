//! What copying a tree needs on Windows.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::path::Path;

/// Would tell one file from every other. See [`shared_file_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct FileId;

/// Stable Rust does not tell a file's index, so each name of a file becomes a copy.
pub fn shared_file_id(_: &Metadata) -> Option<FileId> {
    None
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
pub fn readers(_: &Metadata) -> u32 {
    0
}

/// A new folder takes its access rights from its parent.
pub fn admit_readers(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

/// The standard library does not tell how many names a file has here.
pub fn link_count(_: &Metadata) -> u64 {
    1
}
