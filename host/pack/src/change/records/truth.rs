//! What a record should say of each file, whatever its format is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::{Places, real_path};
use kpack_base::{Progress, Result};
use kpack_binary::Linkage;
use kpack_binary::shim::path_to_shim;
use kpack_install::databases::DatabaseFile;
use kpack_install::names::{ARCHIVE_FOLDER, relative_to};
use kpack_install::records::Record;
use kpack_install::{Found, Install, Kind};

use crate::wheel_file::record::Fingerprint;

/// Whether a file that may be gone has a name under which kpack would delete it. `root` is the
/// tree, or the one file beside which its archives are.
pub(super) fn is_named_like_ours(root: &Path, file: &Path) -> bool {
    let is_packed = file.parent().is_some_and(|folder| folder.ends_with(ARCHIVE_FOLDER));
    if !file.starts_with(root) {
        return is_packed && root.is_file() && file.ancestors().nth(2) == root.parent();
    }
    is_packed
        || file.extension().is_some_and(|end| end == "kpack")
        || DatabaseFile::of(root, Path::new(""), file, false).is_some()
}

/// A result, and who lists and needs its files. All paths are real.
pub(in crate::change) struct State {
    install: Install,
    /// The records that list each file.
    listed: HashMap<PathBuf, Vec<Record>>,
    records: HashSet<PathBuf>,
    removed: HashSet<PathBuf>,
    /// The binaries that need each archive and shim.
    users: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl State {
    pub(super) fn read(
        result: &Path,
        listed: HashMap<PathBuf, Vec<Record>>,
        records: HashSet<PathBuf>,
        removed: HashSet<PathBuf>,
        progress: &Progress,
    ) -> Result<Self> {
        let install = Install::as_it_lies(result, 0, progress)?.ignoring_variables();
        let mut users = BTreeMap::<_, BTreeSet<_>>::new();
        for (archive, binaries) in install.users_by_archive() {
            users.insert(
                archive.to_owned(),
                binaries.iter().map(|(file, _)| file.real.clone()).collect(),
            );
        }
        for binary in install
            .files
            .iter()
            .filter(|file| file.is_binary && file.kind != Kind::Fat && file.may_be_changed())
        {
            let linkage = Linkage::read(&Input::open(&binary.path())?)?;
            let way = linkage.as_ref().and_then(|linkage| linkage.needed().find_map(path_to_shim));
            let names = [binary].into_iter().chain(install.links_to(binary));
            let shims = names.filter_map(|name| Some(real_path(&name.real.with_file_name(way?))));
            for shim in shims.filter(|shim| shim.exists()) {
                users.entry(shim).or_default().insert(binary.real.clone());
            }
        }
        Ok(Self { install, listed, records, removed, users })
    }

    fn lists(&self, record: &Record, file: &Path) -> bool {
        self.listed.get(file).is_some_and(|records| records.contains(record))
    }

    fn is_listed_by_another(&self, record: &Record, file: &Path) -> bool {
        let mut records = self.listed.get(file).into_iter().flatten();
        records.any(|other| other.manager == record.manager && other != record)
    }
}

/// What becomes of a file's entry.
pub(super) enum Entry {
    Stays,
    Goes,
    Is(Fingerprint),
}

/// What one record should say.
pub(super) struct Truth<'a> {
    record: &'a Record,
    state: &'a State,
    progress: &'a Progress,
    places: Places,
}

impl<'a> Truth<'a> {
    pub fn new(record: &'a Record, state: &'a State, progress: &'a Progress) -> Self {
        Self { record, state, progress, places: Places::default() }
    }

    /// For the file that the record lists under this name, with this size.
    pub fn of(&mut self, name: &str, size: Option<u64>) -> Result<Entry> {
        let Self { record, state, .. } = *self;
        let file = self.places.of(&record.base().join(name));
        let found = state.install.find(&file);
        let behind = found.and_then(|link| state.install.find(state.install.end_of(link)?));
        let found = behind.or(found);
        let users = state.users.get(&file);
        let is_ours = found.is_some_and(Found::may_be_changed)
            || state.removed.contains(&file)
            || users.is_some()
            || (state.records.contains(&file) && file != record.path)
            || is_named_like_ours(&state.install.path, &file);
        // Uninstalling this package must not delete a file that another package needs.
        let is_anothers = state.is_listed_by_another(record, &file)
            && users.is_some_and(|users| {
                users.iter().all(|user| state.is_listed_by_another(record, user))
            })
            && users.is_some_and(|users| !users.iter().any(|binary| state.lists(record, binary)));
        Ok(match found {
            _ if !is_ours => Entry::Stays,
            _ if is_anothers || file.symlink_metadata().is_err() => Entry::Goes,
            Some(found) if found.database.is_some() && size == Some(found.len) => Entry::Stays,
            _ if !file.is_file() => Entry::Stays,
            _ => Entry::Is(Fingerprint::of_file(&file, self.progress)?),
        })
    }

    /// The archives and shims that it should list, and does not: those that only its binaries need.
    pub fn missing(&self) -> Result<Vec<(String, Fingerprint)>> {
        let Self { record, state, .. } = *self;
        let mut missing = Vec::new();
        for (file, users) in &state.users {
            if users.iter().all(|binary| state.lists(record, binary))
                && !state.lists(record, file)
                && !state.is_listed_by_another(record, file)
            {
                let name = relative_to(&record.base().join("_"), file)?;
                missing.push((name, Fingerprint::of_file(file, self.progress)?));
            }
        }
        Ok(missing)
    }
}
