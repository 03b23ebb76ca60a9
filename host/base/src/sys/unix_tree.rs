//! What copying a tree needs on Unix.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// Tells one file from every other, whatever its names are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

/// What all names of a file share, if it has several.
pub fn shared_file_id(file: &Metadata) -> Option<FileId> {
    (file.nlink() > 1).then(|| FileId { device: file.dev(), inode: file.ino() })
}

/// How many names a file has.
pub fn link_count(file: &Metadata) -> u64 {
    file.nlink()
}

/// Fails if anything has that name, so it is safe in a folder that others can write.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// Lets the owner fill a folder that an earlier run left read-only.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    match folder.metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}

/// Whether both describe one file.
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Gives a file as much of another's owner and group as this process may.
pub fn copy_owner(file: &File, original: &Metadata) {
    let group = Some(original.gid());
    let _ = fchown(file, Some(original.uid()), group).or_else(|_| fchown(file, None, group));
}

/// Gives a file another's mode. Set-uid and set-gid must not pass to another user or group.
pub fn copy_mode(file: &File, original: &Metadata) -> io::Result<()> {
    let own = file.metadata()?;
    let set_uid = if own.uid() == original.uid() { 0 } else { 0o4000 };
    let set_gid = if own.gid() == original.gid() { 0 } else { 0o2000 };
    file.set_permissions(Permissions::from_mode(original.mode() & !(set_uid | set_gid)))
}

/// Gives a file these permission bits, whatever the umask is.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Whether a program runs as its owner or group.
pub fn is_set_id(file: &Metadata) -> bool {
    file.mode() & 0o6000 != 0
}

/// The permission bits by which a file's group and others may read it.
pub fn readers(file: &Metadata) -> u32 {
    file.mode() & 0o044
}

/// Lets these [`readers`] into a folder, whatever the umask was when it was made.
pub fn admit_readers(folder: &Path, readers: u32) -> io::Result<()> {
    let mode = folder.metadata()?.mode();
    let wanted = mode | readers | readers >> 2;
    if wanted == mode {
        Ok(())
    } else {
        fs::set_permissions(folder, Permissions::from_mode(wanted))
    }
}
