//! Moving the kernel databases of a tree to the trees of their targets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_install::targets::TargetId;
use kpack_install::{Found, Kind};

use crate::change::{Change, Content, Guard, Mirror};

/// The database files for one target's tree, and the folders above them, by their new paths.
#[derive(Default)]
pub struct DeviceFiles(BTreeMap<PathBuf, Found>);

impl DeviceFiles {
    /// `root` is the folder that stands for the file's own root.
    pub fn add(&mut self, file: Found, root: &Path) {
        self.add_folders_of(&file, root);
        self.0.insert(root.join(&file.relative), file);
    }

    /// For a file that the caller writes in another form.
    pub fn add_folders_of(&mut self, file: &Found, root: &Path) {
        for folder in file.relative.ancestors().skip(1) {
            let found = Found::new(file.root.clone(), folder.to_owned(), Kind::Directory);
            self.0.entry(root.join(folder)).or_insert(found);
        }
    }

    /// The size and target of each file.
    pub fn sizes(&self) -> impl Iterator<Item = (u64, Option<TargetId>)> {
        self.0
            .values()
            .map(|file| (file.len, file.database.as_ref().map(|database| database.target.clone())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn declare(&self, guard: &mut Guard) -> Result<()> {
        for (to, from) in &self.0 {
            guard.writes(to.clone(), Content::copy_of(from)?);
        }
        Ok(())
    }

    /// The trees travel apart, so each has its own mirror, and no hard link joins two of them.
    pub fn write(&self, change: &mut Change) -> Result<()> {
        let mut mirror = Mirror::default();
        self.0.iter().try_for_each(|(to, from)| mirror.copy(change, from, to))
    }
}
