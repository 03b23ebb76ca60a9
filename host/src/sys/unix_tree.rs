//! What copying a tree needs on Unix.

use std::fs::{self, Metadata, Permissions};
use std::io;
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

/// A device and an inode.
pub(crate) type FileId = (u64, u64);

/// What all names of a file share, if it has several.
pub(crate) fn shared_file_id(file: &Metadata) -> Option<FileId> {
    (file.nlink() > 1).then(|| (file.dev(), file.ino()))
}

/// Fails if anything has that name, so it is safe in a folder that others can write.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// Lets the owner fill a folder that an earlier run left read-only.
pub(crate) fn make_writable(folder: &Path) -> io::Result<()> {
    match folder.metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}
