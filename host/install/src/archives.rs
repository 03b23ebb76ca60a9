//! What archives hold, and which are installed. Each archive and folder is read once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::Result;
use kpack_core::archive::Index;
use kpack_load::Archive;
use kpack_load::archive::Catalog;

use crate::key::Key;

/// Which code an archive has.
#[derive(Debug)]
pub struct ArchiveContents {
    /// Its table of contents.
    pub catalog: Arc<Catalog>,
    /// The targets that it has code for. One that is only declared is left out.
    pub targets: BTreeSet<String>,
    /// For each kernel name and target, the indices of the bundles.
    pub by_binary: HashMap<String, BTreeMap<String, BTreeSet<u32>>>,
}

impl ArchiveContents {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let catalog = Archive::open(path)?.catalog;
        let mut targets = BTreeSet::new();
        let mut by_binary = HashMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for entry in catalog.index.entries() {
            targets.insert(entry.target.to_owned());
            if let Some(key) = Key::parse(entry.key) {
                let own = by_binary.entry(key.name.to_owned()).or_default();
                own.entry(entry.target.to_owned()).or_default().insert(key.index);
            }
        }
        Ok(Self { catalog, targets, by_binary })
    }

    /// The labels of each [owner's](owner_of) entries.
    pub fn owners(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let index = &self.catalog.index;
        let mut owners = BTreeMap::<_, BTreeSet<_>>::new();
        for entry in index.entries() {
            owners.entry(owner_of(entry.key, index)).or_default().insert(entry.target);
        }
        owners
    }
}

/// Whose code an entry is: a binary's, by its kernel name, or for any other key the archive's group's.
pub fn owner_of<'a>(key: &'a str, archive: &'a Index) -> &'a str {
    Key::parse(key).map_or(archive.group(), |key| key.name)
}

/// The names in some folders. Thousands of binaries may keep their archives in one.
#[derive(Debug, Default)]
pub struct Listings(HashMap<PathBuf, BTreeSet<String>>);

impl Listings {
    /// The names in `folder` that start with `prefix`, sorted, as they were at the first call.
    pub fn starting_with(&mut self, folder: &Path, prefix: &str) -> Vec<String> {
        let names = self.0.entry(folder.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
        });
        let from_prefix = names.range(prefix.to_owned()..);
        from_prefix.take_while(|name| name.starts_with(prefix)).cloned().collect()
    }
}
