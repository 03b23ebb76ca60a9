//! Moving the kernel databases of an artifact to the artifacts of their targets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::{Progress, Result};
use kpack_install::{Found, Kind};
use kpack_pack::guard::{Content, Guard};
use kpack_pack::mirror::Mirror;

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

    pub fn declare(&self, guard: &mut Guard) {
        for (to, from) in &self.0 {
            let content = if from.kind == Kind::Directory {
                Content::Folder
            } else {
                Content::CopyOf(from.path())
            };
            guard.writes(to.clone(), content);
        }
    }

    /// Artifacts travel apart, so each has its own mirror, and no hard link joins two of them.
    pub fn write(&self, progress: &Progress) -> Result<()> {
        let mut mirror = Mirror::default();
        for (to, from) in &self.0 {
            progress.check()?;
            mirror.copy(from, to)?;
        }
        mirror.finish()
    }
}
