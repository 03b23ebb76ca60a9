//! Resolving every wrapper of one split binary, as HIP would.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, Result};
use kpack_binary::shim::is_from_shim;
use kpack_binary::{Linkage, SplitBinary, read_split_binary};
use kpack_core::stamp::Stamp;
use kpack_core::target::Target;
use kpack_load::loader::ResolvedStep;
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Loader, LoaderOptions};

use super::archives::{Archives, EntryId, Flaw};
use crate::bundle_stamp;
use crate::key::Key;
use crate::splitting::binary::Stamps;
use crate::targets::TargetId;

/// A split binary, and what is installed where its marker leads.
pub(super) struct Installed {
    pub binary: SplitBinary,
    /// The path that the loader is given for it.
    pub loaded_as: PathBuf,
    pub kernel_name: String,
    pub stamps: Stamps,
    pub search_paths: SearchPaths,
    /// By their real paths.
    pub archives: Vec<PathBuf>,
}

/// How a binary fares on one GPU.
pub(super) enum Outcome {
    /// It loads. These are the entries that it gets with no stamp to vouch for them.
    Loads {
        unstamped: Vec<EntryId>,
    },
    /// No archive is for that GPU.
    NoArchive {
        tried: Vec<String>,
    },
    /// An archive is for that GPU, but lacks these keys. `as_built` if its stamp shows that the
    /// binary never had them.
    MissingKeys {
        keys: Vec<String>,
        as_built: bool,
        tried: Vec<String>,
    },
    OtherBuild {
        archive: PathBuf,
        tried: Vec<String>,
    },
    NotACodeObject(EntryId),
    /// The object's problem is in the report.
    Reported,
    Failed(Error),
}

impl Installed {
    pub fn read(path: &Path, options: &LoaderOptions) -> Result<Self> {
        let input = Input::open(path)?;
        let binary = read_split_binary(&input)?;
        // HIP passes a library's real path, and the shim the one that it was opened by.
        let has_shim = || {
            Ok::<_, Error>(
                Linkage::read(&input)?.is_some_and(|linkage| linkage.imports().any(is_from_shim)),
            )
        };
        let loaded_as =
            if path.is_symlink() && !has_shim()? { real_path(path) } else { path.to_owned() };
        let marker = binary.marker()?;
        let search_paths = SearchPaths::new(options, &marker, &loaded_as);
        let archives = existing_archives(&search_paths)?;
        let kernel_name = marker.kernel_name().to_owned();
        let stamps = marker.stamps().map(|(target, stamp)| (target.to_owned(), stamp)).collect();
        Ok(Self { binary, loaded_as, kernel_name, stamps, search_paths, archives })
    }

    pub fn path(&self) -> &Path {
        &self.binary.path
    }

    /// The targets for which its archives have any binary's code.
    pub fn installed_targets<'a>(&self, archives: &'a Archives) -> BTreeSet<&'a String> {
        self.archives
            .iter()
            .filter_map(|path| archives.contents.get(path))
            .flat_map(|contents| &contents.targets)
            .collect()
    }

    /// The targets for which they have some of its keys.
    pub fn targets_with_keys<'a>(&self, archives: &'a Archives) -> BTreeSet<&'a String> {
        let contents = self.archives.iter().filter_map(|path| archives.contents.get(path));
        contents
            .filter_map(|contents| contents.by_binary.get(&self.kernel_name))
            .flatten()
            .collect()
    }

    pub fn load_on(&self, gpu: &TargetId, loader: &Loader, archives: &Archives) -> Outcome {
        let generic = Target::parse(gpu.as_str())
            .ok()
            .and_then(|gpu| gpu.generic_in_hip())
            .map(|generic| generic.to_string());
        let asked: Vec<_> = [gpu.as_str()].into_iter().chain(generic.as_deref()).collect();
        let resolution = match loader.resolve(&self.binary.marker_bytes, &self.loaded_as, &asked) {
            Ok(resolution) => resolution,
            Err(error) => return Outcome::Failed(error),
        };
        let real_paths: Vec<_> =
            resolution.steps.iter().map(|step| real_path(&step.path)).collect();
        let mut missing = Vec::new();
        let mut unstamped = Vec::new();
        for &index in BTreeSet::from_iter(&self.binary.indices) {
            let key = Key { name: &self.kernel_name, index }.to_string();
            let mut steps = resolution.steps.iter().zip(&real_paths);
            let Some((ResolvedStep { target, catalog, .. }, archive)) =
                steps.find(|(step, _)| step.catalog.index.find(&key, &step.target).is_some())
            else {
                missing.push(key);
                continue;
            };
            let entry = EntryId { archive: archive.clone(), key, target: target.clone() };
            match archives.flaws.get(&entry) {
                Some(Flaw::Reported) => return Outcome::Reported,
                Some(Flaw::NotACodeObject) => return Outcome::NotACodeObject(entry),
                None if self.stamps.contains_key(target)
                    && catalog.index.stamp(&self.kernel_name, target).is_some() => {}
                None => unstamped.push(entry),
            }
        }
        let tried = resolution.tried;
        if missing.is_empty() {
            Outcome::Loads { unstamped }
        } else if let Some(archive) = resolution.other_builds.into_iter().next() {
            Outcome::OtherBuild { archive, tried }
        } else if resolution.steps.is_empty() {
            Outcome::NoArchive { tried }
        } else {
            let mut stamped = resolution
                .steps
                .iter()
                .filter(|step| self.stamps.contains_key(&step.target))
                .peekable();
            let as_built = stamped.peek().is_some()
                && stamped.all(|ResolvedStep { target, catalog, .. }| {
                    self.stamp_in(&catalog.index, target) == self.stamps[target]
                        || self.has_all_stripped(&catalog.index, target)
                });
            Outcome::MissingKeys { keys: missing, as_built, tried }
        }
    }

    /// Whether an archive has every object that it had when this build's code was stripped.
    fn has_all_stripped(&self, archive: &kpack_core::archive::Index, target: &str) -> bool {
        let name = &self.kernel_name;
        let mut indices = BTreeSet::from_iter(self.binary.indices.iter().copied());
        indices.retain(|&index| archive.find(&Key { name, index }.to_string(), target).is_some());
        archive.stamp(name, target) == Some(self.stamps[target])
            && archive.stamp(&bundle_stamp::name(name), target) == Some(bundle_stamp::of(indices))
    }

    /// The stamp of the code that an archive really has for this binary.
    fn stamp_in(&self, archive: &kpack_core::archive::Index, target: &str) -> Stamp {
        Stamp::of(BTreeSet::from_iter(&self.binary.indices).into_iter().filter_map(|&index| {
            let entry =
                archive.find(&Key { name: &self.kernel_name, index }.to_string(), target)?;
            Some((index, entry.size?, entry.checksum?))
        }))
    }
}

/// The real path of each archive that search paths lead to.
pub(super) fn existing_archives(search_paths: &SearchPaths) -> Result<Vec<PathBuf>> {
    let mut archives = Vec::new();
    for found in search_paths.installed_archives() {
        match found {
            Ok(path) if path.exists() => archives.push(real_path(&path)),
            Err(error) if error.is_exhaustion() => return Err(error),
            _ => {}
        }
    }
    Ok(archives)
}
