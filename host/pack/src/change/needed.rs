//! Refusing to take an archive from a binary that stays.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kpack_base::{Progress, Refusal, Result};
use kpack_install::Install;
use kpack_install::packed::{Packed, is_other_build};
use kpack_load::Archive;

/// `replaced` has each file of the tree that changes, by its real path, and where its successor is.
pub(super) fn check(
    tree: &Path,
    replaced: &HashMap<PathBuf, Option<&Path>>,
    progress: &Progress,
) -> Result<()> {
    if !replaced.keys().any(|path| path.extension().is_some_and(|end| end == "kpack")) {
        return Ok(());
    }
    let install = Install::as_it_lies(tree, 0, progress)?.ignoring_variables();
    for (archive, users) in install.users_by_archive() {
        let Some(successor) = replaced.get(archive) else { continue };
        let new = successor.and_then(|file| Archive::open(file).ok());
        for (file, binary) in
            users.into_iter().filter(|(file, _)| !replaced.contains_key(&file.real))
        {
            if !new.as_ref().map_or(Ok(false), |new| serves(&install, binary, archive, new))? {
                let cause = format!(
                    "{} still needs it; delete that binary, or choose another name or output",
                    file.path().display()
                );
                return Err(Refusal::WouldLoseCode.because(cause).in_file(archive));
            }
        }
    }
    Ok(())
}

/// Whether a binary gets from `new` all the code that it gets from `old`.
fn serves(install: &Install, binary: &Packed, old: &Path, new: &Archive) -> Result<bool> {
    let (name, contents) = (&binary.kernel_name, install.archive(old)?);
    let old = install.open_archive(old)?;
    for holding in binary.holdings(&contents).filter(|holding| !holding.is_other_build) {
        let target = holding.target;
        let is_same_build = binary.stamps.contains_key(target)
            && new.index().stamp(name, target).is_some()
            && !is_other_build(&binary.stamps, new.index(), name, target);
        for key in holding.bundles.iter().map(|&index| binary.key(index)) {
            if new.index().find(&key, target).is_none()
                || !(is_same_build || new.fetch(&key, target)? == old.fetch(&key, target)?)
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
