//! Whether another user could have put code where we would load it.

pub(super) use platform::*;

#[cfg(unix)]
mod platform {
    use std::fs::{self, DirBuilder, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    use std::path::Path;

    const GROUP_WRITES: u32 = 0o020;
    const OTHERS_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;

    /// Fails unless only this user and root can change `path`, or swap a folder above it.
    /// The path must hold no symbolic link.
    pub fn check_private(path: &Path) -> io::Result<()> {
        // SAFETY: takes no argument and cannot fail.
        let user = unsafe { libc::geteuid() };
        for (height, step) in path.ancestors().enumerate() {
            let metadata = step.symlink_metadata()?;
            // In a sticky folder such as `/tmp`, others can add entries but not replace ours.
            let guards_entries = height > 0 && metadata.mode() & STICKY != 0;
            let fault = if metadata.is_symlink() {
                "is a symbolic link"
            } else if ![0, user].contains(&metadata.uid()) {
                "belongs to another user"
            } else if metadata.mode() & (GROUP_WRITES | OTHERS_WRITE) != 0 && !guards_entries {
                "can be written by another user"
            } else {
                continue;
            };
            return Err(io::Error::other(format!("{} {fault}", step.display())));
        }
        Ok(())
    }

    pub fn is_open_to_all(folder: &Path) -> bool {
        folder.metadata().is_ok_and(|metadata| metadata.mode() & OTHERS_WRITE != 0)
    }

    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Takes back what a lax umask gave away.
    pub fn forbid_other_writers(file: &Path) -> io::Result<()> {
        fs::set_permissions(file, Permissions::from_mode(0o755))
    }

    pub fn is_program(path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
    }
}

#[cfg(not(unix))]
mod platform {
    use std::io;
    use std::path::Path;

    pub fn check_private(_: &Path) -> io::Result<()> {
        Err(io::Error::other("the shim is built only on Unix"))
    }

    pub use check_private as create_private_folder;
    pub use check_private as forbid_other_writers;

    pub fn is_open_to_all(_: &Path) -> bool {
        true
    }

    pub fn is_program(path: &Path) -> bool {
        path.is_file()
    }
}
