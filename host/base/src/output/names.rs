//! Checking the names that outputs are given, by users and by inputs.

use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

use crate::paths::real_path;
use crate::{InFile, Refusal, Result};

/// A rename would replace the device or FIFO itself.
pub(super) fn check_not_special(file: &Metadata) -> Result<()> {
    if !(file.is_file() || file.is_dir() || file.is_symlink()) {
        return Err(
            Refusal::UnsafePath.because("it is a device, FIFO or socket; name a regular file")
        );
    }
    Ok(())
}

/// The file to write for a name that a user gave. A link there stays, and its target is replaced.
pub fn named_by_user(path: &Path) -> Result<PathBuf> {
    path.metadata().iter().try_for_each(check_not_special).in_file(path)?;
    Ok(if path.is_symlink() { real_path(path) } else { path.to_owned() })
}

/// Turns a name from an archive, a wheel or a manifest into a path that stays in its folder.
pub fn confined(name: &str) -> Result<&Path> {
    let path = Path::new(name);
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if name.is_empty() || name.contains('\0') || !path.components().all(is_plain) {
        return Err(Refusal::UnsafePath
            .because(format!("the name {name:?} leads outside the output folder")));
    }
    Ok(path)
}

/// On Windows, a `:` in a file's name would mean a hidden stream of another file.
pub fn portable(name: &str) -> String {
    if cfg!(windows) { name.replace(':', "-") } else { name.to_owned() }
}
