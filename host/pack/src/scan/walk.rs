//! Listing a tree in sorted order.

use std::fs::FileType;
use std::path::{Path, PathBuf};

use kpack_base::output::is_temporary;
use kpack_base::{Error, Result};
use walkdir::WalkDir;

/// Yields each path under a root, relative to it, and a folder before what it holds.
/// Symbolic links are not followed, and what a killed run has left half-written is passed over.
pub(crate) fn walk(root: &Path) -> impl Iterator<Item = Result<(PathBuf, FileType)>> + use<> {
    let root = root.to_owned();
    // Siblings differ only in their names, so their paths compare as bytes, which is quicker.
    let tree = WalkDir::new(&root)
        .min_depth(1)
        .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    tree.into_iter().filter_entry(|entry| !is_temporary(entry.file_name())).map(move |entry| {
        match entry {
            Ok(entry) => Ok((
                entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_owned(),
                entry.file_type(),
            )),
            Err(error) => {
                let path = error.path().unwrap_or(&root).to_owned();
                let cause = error
                    .into_io_error()
                    .unwrap_or_else(|| std::io::Error::other("a loop of links"));
                Err(Error::from(cause).in_file(path))
            }
        }
    })
}
