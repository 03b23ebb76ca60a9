//! Keeping the records of pip and conda true.
//!
//! It goes by what is there and not by what was done, so it also finishes for a run that was killed.

mod conda;
mod pip;
mod truth;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::paths::{Places, real_path};
use kpack_base::{InFile, Progress, Result};
use kpack_install::Install;
use kpack_install::records::{Manager, Record};
use truth::{State, Truth, is_named_like_ours};

/// The records that list the GPU code of a result: an install itself, or its copy.
pub struct Records {
    /// The real path of the result.
    result: PathBuf,
    /// By its path in the result, each record and the file that it is made from.
    concerned: BTreeMap<PathBuf, (Record, PathBuf)>,
    /// The records that list each GPU file, by the paths in the result.
    owners: HashMap<PathBuf, Vec<Record>>,
    /// The files of other kinds that are deleted, by those paths too.
    removed: HashSet<PathBuf>,
}

/// A record's new contents.
pub(super) struct Update<'a> {
    pub path: &'a Path,
    pub source: &'a Path,
    pub is_in_place: bool,
    pub bytes: Vec<u8>,
    /// By how many bytes the result grows.
    pub growth: i64,
}

impl Records {
    /// Those of an install, as they will be in `output` if it is copied there.
    pub fn of(install: &Install, output: Option<&Path>) -> Result<Self> {
        Self::removing(install, output, &HashSet::new())
    }

    /// The same if the files and links with these real paths go, whatever they are.
    pub fn removing(
        install: &Install,
        output: Option<&Path>,
        going: &HashSet<PathBuf>,
    ) -> Result<Self> {
        let going = |file: &Path| going.contains(file);
        let root = real_path(&install.path);
        let result = output.map_or_else(|| root.clone(), real_path);
        let moved = |file: &Path| match file.strip_prefix(&root) {
            Ok(rest) if output.is_some() => result.join(rest),
            _ => file.to_owned(),
        };
        let (concerned, owners, removed) = Default::default();
        let mut records = Self { result: result.clone(), concerned, owners, removed };
        let mut places = Places::default();
        for source in install.records(output.is_none()) {
            // One that cannot be read is another user's, in an environment that is not ours to change.
            let Ok(bytes) = fs::read(&source.path) else { continue };
            let record = Record { path: moved(&source.path), ..source };
            for file in source.names(&bytes).iter().map(|name| places.of(&source.base().join(name)))
            {
                let is_ours = match install.find(&file) {
                    Some(found) => found.may_be_changed() || going(&file),
                    None => is_named_like_ours(&root, &file),
                };
                records.removed.extend(going(&file).then(|| moved(&file)));
                if is_ours {
                    records.owners.entry(moved(&file)).or_default().push(record.clone());
                    let entry = records.concerned.entry(record.path.clone());
                    entry.or_insert_with(|| (record.clone(), source.path.clone()));
                }
            }
        }
        Ok(records)
    }

    /// The package that owns the file with this real path in the result.
    pub fn package_of(&self, file: &Path) -> Option<String> {
        Some(self.owners.get(file)?.first()?.package())
    }

    pub(super) fn has(&self, place: &Path) -> bool {
        self.concerned.contains_key(place)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.concerned.keys().map(PathBuf::as_path)
    }

    /// Those that list any of these files.
    pub(super) fn changed_by(&self, files: &HashSet<PathBuf>) -> HashSet<&Path> {
        let owners = files.iter().filter_map(|file| self.owners.get(file));
        owners.flatten().map(|record| &*record.path).collect()
    }

    /// The result as it is now, unless no record is concerned.
    pub(super) fn state(&self, progress: &Progress) -> Result<Option<State>> {
        if self.concerned.is_empty() {
            return Ok(None);
        }
        let mut listed = HashMap::<_, Vec<_>>::new();
        let mut places = Places::default();
        for (record, source) in self.concerned.values() {
            for name in record.names(&fs::read(source).in_file(source)?) {
                listed
                    .entry(places.of(&record.base().join(name)))
                    .or_default()
                    .push(record.clone());
            }
        }
        let records = self.concerned.keys().cloned().collect();
        State::read(&self.result, listed, records, self.removed.clone(), progress).map(Some)
    }

    /// Those of one manager that must be written.
    pub(super) fn updates(
        &self,
        manager: Manager,
        state: &State,
        progress: &Progress,
    ) -> Result<Vec<Update<'_>>> {
        let mut updates = Vec::new();
        for (record, source) in
            self.concerned.values().filter(|(record, _)| record.manager == manager)
        {
            let old = fs::read(source).in_file(source)?;
            let bytes = revised(record, &old, state, progress)?;
            let is_in_place = *source == record.path;
            let is_inside = record.path.starts_with(&self.result);
            let growth = if is_inside { bytes.len() as i64 - old.len() as i64 } else { 0 };
            if bytes != old || !is_in_place {
                updates.push(Update { path: &record.path, source, is_in_place, bytes, growth });
            }
        }
        Ok(updates)
    }

    /// Whether a file of a copy is the record that an earlier run has finished with.
    pub(super) fn is_up_to_date(&self, place: &Path, progress: &Progress) -> Result<bool> {
        let Some((record, source)) = self.concerned.get(place) else { return Ok(false) };
        let Some(state) = self.state(progress)? else { return Ok(false) };
        let expected = revised(record, &fs::read(source).in_file(source)?, &state, progress)?;
        Ok(fs::read(place).is_ok_and(|existing| existing == expected))
    }
}

fn revised(record: &Record, old: &[u8], state: &State, progress: &Progress) -> Result<Vec<u8>> {
    let truth = &mut Truth::new(record, state, progress);
    match record.manager {
        Manager::Pip => pip::revised(old, truth),
        Manager::Conda => conda::revised(old, truth),
    }
    .in_file(&record.path)
}
