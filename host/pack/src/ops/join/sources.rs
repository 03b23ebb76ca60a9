//! Finding each object of a split binary in its archives.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Progress, Refusal, Result};
use kpack_binary::bundle::NewBundle;
use kpack_binary::{Fetch, read_split_binary};
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Archive, LoaderOptions};

use crate::any_hip;
use crate::key::Key;
use crate::note::{NoteKind, Notes, comma_separated};
use crate::scan::{Found, Kind};
use crate::stripping::{Stripper, stripped};
use crate::targets::{Selection, TargetId, TargetKind};

/// More bundles than any binary has. It bounds what a damaged wrapper can ask for.
const BUNDLE_LIMIT: u32 = 1 << 20;

/// One object in an archive.
struct Source {
    archive: Archive,
    key: String,
    size: u64,
    is_stripped: bool,
}

/// The objects of one binary: for each bundle, by target.
pub(super) struct Joining {
    bundles: Vec<BTreeMap<String, Source>>,
}

impl Joining {
    pub fn targets(&self) -> BTreeSet<&String> {
        self.bundles.iter().flat_map(BTreeMap::keys).collect()
    }

    pub fn objects(&self) -> usize {
        self.bundles.iter().map(BTreeMap::len).sum()
    }

    pub fn code_bytes(&self) -> u64 {
        self.bundles.iter().flat_map(BTreeMap::values).map(|source| source.size).sum()
    }

    /// Finds the size of each object once it is stripped, since the layout comes before the code.
    pub fn strip(&mut self, stripper: &Stripper, progress: &Progress) -> Result<()> {
        for (target, source) in self.bundles.iter_mut().flatten() {
            progress.check()?;
            if let Some(object) = stripper.strip(&source.archive.fetch(&source.key, target)?) {
                source.size = object.len() as u64;
                source.is_stripped = true;
            }
        }
        Ok(())
    }

    pub fn plan(
        &self,
        input: &Arc<Input>,
        compress: Option<u16>,
        drop_signature: bool,
        progress: &Progress,
    ) -> Result<kpack_binary::Rewrite> {
        let object = |(target, Source { archive, key, size, is_stripped }): (&String, &Source)| {
            let is_stripped = *is_stripped;
            let archive = archive.clone();
            let key = key.clone();
            let label = target.clone();
            let progress = progress.clone();
            (
                target.clone(),
                *size,
                Fetch(Arc::new(move || {
                    progress.check()?;
                    let object = archive.fetch(&key, &label)?;
                    Ok(if is_stripped { stripped(object) } else { object })
                })),
            )
        };
        let bundle = |objects: &BTreeMap<_, _>| {
            NewBundle::of_objects(input, objects.iter().map(object).collect(), compress)
        };
        let bundles: Vec<_> =
            self.bundles.iter().map(bundle).collect::<Result<_>>().in_file(input.path())?;
        kpack_binary::plan_join(input, &bundles, drop_signature)
    }
}

/// The archives that binaries lead to. Many binaries may share one.
#[derive(Default)]
pub(super) struct Sources {
    /// By real path.
    pub archives: HashMap<PathBuf, Archive>,
    /// For each of those, the kernel names that have found their code in it.
    served: HashSet<(PathBuf, String)>,
}

impl Sources {
    pub fn gather(
        &mut self,
        path: &Path,
        selection: &Selection,
        notes: &mut Notes,
    ) -> Result<Joining> {
        let binary = read_split_binary(&Input::open(path)?)?;
        let marker = binary.marker()?;
        let name = marker.kernel_name();
        let count = binary.indices.iter().max().map_or(0, |last| last.saturating_add(1));
        if count > BUNDLE_LIMIT {
            return Err(Error::malformed(format!(
                "a wrapper's index is past the limit of {BUNDLE_LIMIT}"
            ))
            .in_file(path));
        }
        let mut joining = Joining { bundles: (0..count).map(|_| BTreeMap::new()).collect() };
        let mut installed = BTreeSet::new();
        let mut other_builds = Vec::new();
        let options = LoaderOptions::from_env();
        for found in SearchPaths::new(&options, &marker, path).installed_archives() {
            let file = real_path(&found?);
            if !self.archives.contains_key(&file) && file.exists() {
                self.archives.insert(file.clone(), Archive::open(&file)?);
            }
            let Some(archive) = self.archives.get(&file) else { continue };
            for target in archive.targets() {
                let is_other_build = archive
                    .index()
                    .stamp(name, target)
                    .zip(marker.stamp(target))
                    .is_some_and(|(held, own)| held != own);
                if is_other_build && options.path.is_empty() {
                    other_builds.push((target.to_owned(), file.clone()));
                    continue;
                }
                let is_wanted = selection.includes_label(target)
                    || TargetId::of_label(target).kind() == TargetKind::Spirv;
                for (objects, index) in joining.bundles.iter_mut().zip(0..) {
                    let key = Key { name, index }.to_string();
                    let Some(entry) = archive.index().find(&key, target) else { continue };
                    installed.insert(target.to_owned());
                    self.served.insert((file.clone(), name.to_owned()));
                    if is_wanted && !objects.contains_key(target) {
                        let size =
                            entry.size.map_or_else(|| archive.object_size(&key, target), Ok)?;
                        objects.insert(
                            target.to_owned(),
                            Source { archive: archive.clone(), key, size, is_stripped: false },
                        );
                    }
                }
            }
        }
        // The loader passes over another build too, if it finds the right one.
        if let Some((target, file)) =
            other_builds.iter().find(|(target, _)| !installed.contains(target))
        {
            let cause = format!("its code of {name} for {target} is from another build");
            return Err(Refusal::OtherBuild.because(cause).in_file(file));
        }
        let targets = joining.targets();
        if targets.is_empty() {
            let cause = if installed.is_empty() {
                "no archive holds its code; `kpack check` tells why".to_owned()
            } else {
                format!("it has no code for {selection}, only for {}", comma_separated(installed))
            };
            return Err(Refusal::WouldLoseCode.because(cause).in_file(path));
        }
        let absent = marker
            .stamps()
            .map(|(target, _)| target)
            .filter(|target| selection.includes_label(target) && !installed.contains(*target));
        let absent = comma_separated(absent);
        if !absent.is_empty() {
            notes.about(
                path,
                NoteKind::NoCode,
                format_args!("it was also built for {absent}, whose archives are not installed"),
            );
        }
        for wanted in selection
            .targets()
            .iter()
            .filter(|wanted| !targets.iter().any(|label| TargetId::of_label(label).serves(wanted)))
        {
            notes.about(path, NoteKind::NoCode, format_args!("there is no code for {wanted}"));
        }
        for target in targets.iter().filter(|target| {
            binary
                .indices
                .iter()
                .any(|&index| !joining.bundles[index as usize].contains_key(**target))
        }) {
            notes.about(
                path,
                NoteKind::NoCode,
                format_args!("only some of its bundles have code for {target}"),
            );
        }
        Ok(joining)
    }

    /// What only the split binaries needed: shims, archives of nobody else's code, and their folders.
    pub fn used_up(&self, tree: &[Found]) -> HashSet<PathBuf> {
        let is_used_up = |found: &&Found| {
            let real = real_path(&found.path());
            let is_served = |key: &str| {
                Key::parse(key)
                    .is_some_and(|key| self.served.contains(&(real.clone(), key.name.to_owned())))
            };
            any_hip::is_shim(&found.relative)
                || self
                    .archives
                    .get(&real)
                    .is_some_and(|archive| archive.keys().into_iter().all(is_served))
        };
        let may_be = |found: &&Found| {
            found.kind == Kind::Archive
                || matches!(found.kind, Kind::Symlink(_))
                || any_hip::is_shim(&found.relative)
        };
        let mut used_up: HashSet<_> = tree
            .iter()
            .filter(may_be)
            .filter(is_used_up)
            .map(|found| found.relative.clone())
            .collect();
        let occupied: HashSet<_> = tree
            .iter()
            .filter(|found| !used_up.contains(&found.relative))
            .filter_map(|found| found.relative.parent())
            .collect();
        let emptied: HashSet<_> =
            used_up.iter().filter_map(|file| file.parent()).map(Path::to_owned).collect();
        let folders = tree.iter().filter(|found| {
            found.kind == Kind::Directory
                && emptied.contains(&*found.relative)
                && !occupied.contains(&*found.relative)
        });
        used_up.extend(Vec::from_iter(folders.map(|found| found.relative.clone())));
        used_up
    }
}
