//! Listing a tree in sorted order, one folder at a time.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use kpack_base::{InFile, Result};

/// Yields each path under a root, relative to it, and a folder before what it holds.
/// Symbolic links are not followed.
pub struct Walk {
    root: PathBuf,
    /// The folders being listed, each with its remaining names in reverse order.
    open: Vec<(PathBuf, Vec<(OsString, FileType)>)>,
    entered: Option<PathBuf>,
}

impl Walk {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), open: Vec::new(), entered: Some(PathBuf::new()) }
    }

    fn list(&self, folder: &Path) -> Result<Vec<(OsString, FileType)>> {
        let path = self.root.join(folder);
        let named = |entry: fs::DirEntry| Ok((entry.file_name(), entry.file_type()?));
        let names = fs::read_dir(&path).and_then(|it| it.map(|entry| named(entry?)).collect());
        let mut names: Vec<_> = names.in_file(path)?;
        names.sort_unstable_by(|a: &(OsString, _), b| b.0.cmp(&a.0));
        Ok(names)
    }
}

impl Iterator for Walk {
    type Item = Result<(PathBuf, FileType)>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(folder) = self.entered.take() {
            match self.list(&folder) {
                Ok(names) => self.open.push((folder, names)),
                Err(error) => return Some(Err(error)),
            }
        }
        loop {
            let (folder, names) = self.open.last_mut()?;
            if let Some((name, kind)) = names.pop() {
                let path = folder.join(name);
                self.entered = kind.is_dir().then(|| path.clone());
                return Some(Ok((path, kind)));
            }
            self.open.pop();
        }
    }
}
