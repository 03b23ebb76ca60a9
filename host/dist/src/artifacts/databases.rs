//! Moving the kernel databases of an artifact to the artifacts of their targets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_install::{Found, Kind};
use kpack_pack::change::{Change, Content, Guard, Mirror};

/// The database files for one target's artifact, and the folders above them, by their new paths.
#[derive(Default)]
pub(super) struct DatabaseFiles(BTreeMap<PathBuf, Found>);

impl DatabaseFiles {
    /// `root` is the folder of the file's prefix in the new artifact.
    pub fn add(&mut self, file: Found, root: &Path) {
        for folder in file.relative.ancestors().skip(1) {
            let found = Found::new(file.root.clone(), folder.to_owned(), Kind::Directory);
            self.0.entry(root.join(folder)).or_insert(found);
        }
        self.0.insert(root.join(&file.relative), file);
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

    /// Artifacts travel apart, so each has its own mirror, and no hard link joins two of them.
    pub fn write(&self, change: &mut Change) -> Result<()> {
        let mut mirror = Mirror::default();
        self.0.iter().try_for_each(|(to, from)| mirror.copy(change, from, to))
    }
}
