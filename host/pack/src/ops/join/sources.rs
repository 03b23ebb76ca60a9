//! Finding each object of a split binary in its archives.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Progress, Refusal, Result};
use kpack_binary::Fetch;
use kpack_binary::bundle::NewBundle;
use kpack_install::names::is_shim;
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::packed::{Holding, Packed};
use kpack_install::targets::{Selection, TargetId, TargetKind};
use kpack_install::{Found, Install, Kind};

use crate::stripping::{Stripper, stripped};

/// More bundles than any binary has. It bounds what a damaged wrapper can ask for.
const BUNDLE_LIMIT: u32 = 1 << 20;

/// One object in an archive.
struct Source {
    /// Its real path. There may be more archives than descriptors, so it is not kept open.
    archive: PathBuf,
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
    pub fn strip(
        &mut self,
        install: &Install,
        stripper: &Stripper,
        progress: &Progress,
    ) -> Result<()> {
        for (target, source) in self.bundles.iter_mut().flatten() {
            progress.check()?;
            if let Some(object) =
                stripper.strip(&install.open_archive(&source.archive)?.fetch(&source.key, target)?)
            {
                source.size = object.len() as u64;
                source.is_stripped = true;
            }
        }
        Ok(())
    }

    pub fn plan(
        &self,
        install: &Install,
        input: &Arc<Input>,
        compress: Option<u16>,
        drop_signature: bool,
        progress: &Progress,
    ) -> Result<kpack_binary::Rewrite> {
        let paths = BTreeSet::from_iter(
            self.bundles.iter().flat_map(BTreeMap::values).map(|source| &source.archive),
        );
        let open = |path| Ok((path, install.open_archive(path as &PathBuf)?));
        let archives = paths.into_iter().map(open).collect::<Result<HashMap<_, _>>>()?;
        let object = |(target, Source { archive, key, size, is_stripped }): (&String, &Source)| {
            let is_stripped = *is_stripped;
            let archive = archives[archive].clone();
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

/// Which binaries have found their code in which archive, by its real path.
#[derive(Default)]
pub(super) struct Sources {
    pub served: HashMap<PathBuf, HashSet<String>>,
}

impl Sources {
    pub fn gather(
        &mut self,
        install: &Install,
        binary: &Packed,
        selection: &Selection,
        notes: &mut Notes,
    ) -> Result<Joining> {
        binary.unreadable.clone().map_or(Ok(()), Err)?;
        let (path, name) = (binary.path(), &binary.kernel_name);
        let count = binary.binary.indices.iter().max().map_or(0, |last| last.saturating_add(1));
        if count > BUNDLE_LIMIT {
            let cause = format!("a wrapper's index is past the limit of {BUNDLE_LIMIT}");
            return Err(Error::malformed(cause).in_file(path));
        }
        let mut joining = Joining { bundles: (0..count).map(|_| BTreeMap::new()).collect() };
        let installed = install.installed_targets(binary);
        let mut other_builds = Vec::new();
        for file in &binary.archives {
            let served = self.served.entry(file.clone()).or_default();
            let archive = install.open_archive(file)?;
            for Holding { target, bundles, is_other_build } in
                binary.holdings(&*install.archive(file)?)
            {
                if is_other_build {
                    other_builds.push((target.to_owned(), file));
                    continue;
                }
                served.insert(name.clone());
                let is_wanted = selection.includes_label(target)
                    || TargetId::of_label(target).kind() == TargetKind::Spirv;
                for &index in bundles.range(..count).filter(|_| is_wanted) {
                    let key = binary.key(index);
                    let size = archive.object_size(&key, target)?;
                    let source = Source { archive: file.clone(), key, size, is_stripped: false };
                    joining.bundles[index as usize].entry(target.to_owned()).or_insert(source);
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
        let absent = binary
            .stamps
            .keys()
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
                .binary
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

    /// Whether only the split binaries needed a file: a shim, or an archive of nobody else's code.
    pub fn is_used_up(&self, install: &Install, found: &Found) -> bool {
        let real = install.end_of(found).unwrap_or(&found.real);
        let is_all_served = |served: &HashSet<String>| {
            install.archive(real).is_ok_and(|archive| {
                archive.owners().into_keys().all(|owner| served.contains(owner))
            })
        };
        found.kind != Kind::Directory
            && (is_shim(&found.relative) || self.served.get(real).is_some_and(is_all_served))
    }
}
