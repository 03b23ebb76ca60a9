//! The one walk of a tree.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::output::is_temporary;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Progress, Result, parallel};
use walkdir::WalkDir;

use crate::databases::DatabaseFile;
use crate::found::{Found, Kind};

/// Files are classified in batches, since one takes less time than waking a thread.
const BATCH: usize = 128;
/// A batch's weight in the work queue, which keeps a few dozen of them in flight.
const BATCH_WEIGHT: u64 = 2 << 20;

/// Yields each path under a root, relative to it, in sorted order, and a folder before what it
/// holds. Symbolic links are not followed, and what a killed run has left half-written is skipped.
pub fn list(root: &Path) -> impl Iterator<Item = Result<(PathBuf, FileType)>> {
    list_telling(root, |_| ())
}

fn list_telling(
    root: &Path,
    mut on_leftover: impl FnMut(&Path),
) -> impl Iterator<Item = Result<(PathBuf, FileType)>> {
    // Siblings differ only in their names, so their paths compare as bytes, which is quicker.
    let tree = WalkDir::new(root)
        .min_depth(1)
        .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    let entries = tree.into_iter().filter_entry(move |entry| {
        is_temporary(entry.file_name()).then(|| on_leftover(entry.path())).is_none()
    });
    entries.map(move |entry| {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(root).to_owned();
            let cause = error.into_io_error();
            Error::from(cause.unwrap_or_else(|| std::io::Error::other("a loop of links")))
                .in_file(path)
        })?;
        let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
        Ok((relative.to_owned(), entry.file_type()))
    })
}

/// Everything in a folder, or one file. What cannot be read is there too, with its damage.
pub(crate) fn walk(
    path: &Path,
    is_thorough: bool,
    threads: usize,
    progress: &Progress,
    leftovers: &mut Vec<PathBuf>,
) -> Result<Vec<Found>> {
    let file_type = path.metadata().in_file(path)?.file_type();
    let real_root = real_path(path);
    if !file_type.is_dir() {
        let folder = path.parent().unwrap_or(path).into();
        let mut found =
            Found::new(folder, path.file_name().unwrap_or_default().into(), Kind::Other);
        found.real = real_root;
        found.damage = examine(&mut found, file_type, is_thorough).err();
        return Ok(vec![found]);
    }
    let root: Arc<Path> = path.into();
    let find = |listed: Result<(PathBuf, FileType)>| match listed {
        Ok((relative, file_type)) => {
            let mut found = Found::new(root.clone(), relative, Kind::Other);
            found.real = real_root.join(&found.relative);
            let is_folder = file_type.is_dir();
            found.database = DatabaseFile::of(&root, &found.relative, &found.real, is_folder);
            found.damage = examine(&mut found, file_type, is_thorough).err();
            found
        }
        Err(error) => {
            let relative = error.path().and_then(|folder| folder.strip_prefix(path).ok());
            let relative = relative.unwrap_or(Path::new("")).to_owned();
            let mut found = Found::new(root.clone(), relative, Kind::Directory);
            found.damage = Some(error);
            found
        }
    };
    let mut listed = list_telling(path, |leftover| leftovers.push(leftover.to_owned())).peekable();
    let batches = std::iter::from_fn(|| {
        listed.peek()?;
        Some(Ok((Vec::from_iter(listed.by_ref().take(BATCH)), BATCH_WEIGHT)))
    });
    let mut files = Vec::new();
    parallel::map_in_order(
        threads,
        batches,
        |(), batch| Vec::from_iter(batch.into_iter().map(find)),
        |batch| {
            files.extend(batch);
            progress.check()
        },
    )?;
    Ok(files)
}

fn examine(found: &mut Found, file_type: FileType, is_thorough: bool) -> Result<()> {
    if file_type.is_file() {
        return found.classify(is_thorough);
    }
    found.kind = if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink(fs::read_link(found.path()).in_file(found.path())?)
    } else {
        Kind::Special
    };
    Ok(())
}
