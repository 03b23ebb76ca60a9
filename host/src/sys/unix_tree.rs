//! What copying a tree needs on Unix.

use std::fs::{self, Metadata, Permissions};
use std::io;
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// A device and an inode.
pub(crate) type FileId = (u64, u64);

/// What all names of a file share, if it has several.
pub(crate) fn shared_file_id(file: &Metadata) -> Option<FileId> {
    (file.nlink() > 1).then(|| (file.dev(), file.ino()))
}

/// Lets the owner fill a folder that an earlier run left read-only.
pub(crate) fn make_writable(folder: &Path) -> io::Result<()> {
    match folder.metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}
