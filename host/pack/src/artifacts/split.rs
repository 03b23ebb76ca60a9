//! The map step: one artifact becomes a host artifact and one for each target.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Result};
use kpack_core::search::TARGET_PLACEHOLDER;

use super::{extend_manifest, read_manifest};
use crate::mirror::{self, Mirror};
use crate::scan::{Found, Handler, Kind, Scanner};
use crate::split::archives::{Archives, Destination};
use crate::split::overwrite::check_none_stale;
use crate::split::tree::{HostBinaries, Pointer};
use crate::split::{ARCHIVE_FOLDER, archive_path, check_name};
use crate::writer::msgpack::Document;
use crate::{SplitOptions, SplitReport, targets};

/// One artifact to split.
pub struct Job<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    /// What the new artifacts' names start with.
    pub name: &'a str,
    /// What the host artifact's name ends with.
    pub host_target: &'a str,
    pub handlers: &'a [Handler],
    /// The archives that other artifacts of this batch have written.
    pub taken: &'a BTreeSet<PathBuf>,
}

/// An install prefix, and what it holds.
struct Prefix {
    name: String,
    tree: Vec<Found>,
}

/// The prefixes that each target's artifact has something in.
type Contents<'a> = BTreeMap<String, BTreeSet<&'a str>>;

impl Job<'_> {
    pub fn run(&self, options: &SplitOptions) -> Result<SplitReport> {
        check_name(self.name).and(check_name(self.host_target))?;
        mirror::check_apart(self.input, self.output)?;
        // A GPU's features are not known at build time, so all variants go together.
        let wanted = targets::parse_list(&options.targets)?;
        let wanted: Vec<_> = wanted.iter().map(|target| targets::base(target).to_owned()).collect();
        let options = &SplitOptions { targets: wanted, ..options.clone() };

        let prefixes = self.scan(options.threads)?;
        let (mut hosts, mut prefix_of) = (HostBinaries::new(options, Some(self.name))?, Vec::new());
        let from_root = &archive_path(self.name, TARGET_PLACEHOLDER);
        for Prefix { name, tree } in &prefixes {
            hosts.plan(tree, name.as_ref(), Pointer { from_root, also_beside: true }, options)?;
            prefix_of.resize(hosts.planned.len(), name.as_str());
        }
        let mut contents = Contents::new();
        let for_windows = hosts.planned.iter().any(|binary| binary.is_for_windows);
        for (binary, prefix) in hosts.planned.iter().zip(&prefix_of) {
            for code in binary.code().filter(|code| targets::is_kept(code.target, &options.targets))
            {
                let target = targets::in_file_name(code.target, for_windows);
                contents.entry(target.to_owned()).or_default().insert(prefix);
            }
        }
        let archives = Archives::plan(&hosts.planned, self.name, options, |target| {
            let first_prefix = contents[target].first().expect("each target has a prefix");
            let path =
                self.artifact(target).join(first_prefix).join(archive_path(self.name, target));
            Destination { path, family: target.to_owned(), declared: Vec::new() }
        })?;
        self.check_one_build(&prefixes, &archives)?;
        let databases = prefixes.iter().flat_map(|it| &it.tree).flat_map(Found::database_files);
        let database_targets: BTreeSet<_> =
            databases.map(|(_, target)| targets::base(target)).collect();
        for target in contents.keys().map(String::as_str).chain(database_targets.iter().copied()) {
            self.check_device_artifact(target)?;
        }
        mirror::check_apart(self.input, &self.artifact(self.host_target))?;

        let mut report = archives.write(|at, code| {
            let mut metadata = Document::default();
            metadata.map(2).str("target").str(&code.payload.id);
            metadata.str("source_prefix").str(prefix_of[at]).finish()
        })?;
        let dropped = database_targets.iter().filter(|it| !targets::is_kept(it, &options.targets));
        report
            .notes
            .extend(dropped.map(|target| format!("dropped the database files for {target}")));
        self.move_databases(&prefixes, &options.targets, &mut contents)?;
        for (target, prefixes) in &contents {
            extend_manifest(&self.artifact(target), prefixes.iter().copied())?;
        }
        self.write_host(&prefixes, &hosts)?;
        report.notes.extend(hosts.notes);
        Ok(report)
    }

    fn artifact(&self, target: &str) -> PathBuf {
        self.output.join(format!("{}_{target}", self.name))
    }

    /// Refuses to replace another artifact's code, or to leave an older build's in place.
    fn check_one_build(&self, prefixes: &[Prefix], archives: &Archives<'_>) -> Result<()> {
        if let Some(path) = archives.paths().into_iter().find(|path| self.taken.contains(*path)) {
            let cause =
                format!("{} has code for it too; split them into two shards", self.input.display());
            return Err(Error::refused(cause).in_file(path));
        }
        for artifact in std::fs::read_dir(self.output).into_iter().flatten().flatten() {
            for prefix in prefixes {
                let folder = artifact.path().join(&prefix.name).join(ARCHIVE_FOLDER);
                check_none_stale(&folder, self.name, archives, true)?;
            }
        }
        Ok(())
    }

    fn check_device_artifact(&self, target: &str) -> Result<()> {
        if target == self.host_target {
            let cause = "the host artifact would share its name with a GPU's; name it otherwise";
            return Err(Error::refused(cause).in_file(self.artifact(target)));
        }
        mirror::check_apart(self.input, &self.artifact(target))
    }

    fn scan(&self, threads: usize) -> Result<Vec<Prefix>> {
        let mut names = read_manifest(self.input)?;
        names.retain(|name| self.input.join(name).symlink_metadata().is_ok());
        let scanner = Scanner::with_handlers(self.handlers.iter().copied()).threads(threads);
        let roots: Vec<_> = names.iter().map(|name| self.input.join(name)).collect();
        let mut prefixes = Vec::new();
        for (name, root) in names.into_iter().zip(&roots) {
            if !root.is_dir() || !real_path(root).starts_with(real_path(self.input)) {
                return Err(
                    Error::refused("a prefix must be a folder in the artifact").in_file(root)
                );
            }
            // What lies in a prefix within this one belongs to that.
            let inner: Vec<_> =
                roots.iter().filter(|it| *it != root && it.starts_with(root)).collect();
            let mut tree = scanner.collect(root)?;
            tree.retain(|it| it.path() != self.input.join(super::MANIFEST));
            tree.retain(|found| !inner.iter().any(|inner| found.path().starts_with(inner)));
            prefixes.push(Prefix { name, tree });
        }
        let first = |kind| prefixes.iter().flat_map(|it| &it.tree).find(|it| it.kind == kind);
        if let Some((fat, split)) = first(Kind::Bundled).zip(first(Kind::Split)) {
            let cause = format!(
                "it is split already, but {} is not; rebuild the artifact",
                fat.path().display()
            );
            return Err(Error::refused(cause).in_file(split.path()));
        }
        Ok(prefixes)
    }

    fn move_databases<'a>(
        &self,
        prefixes: &'a [Prefix],
        wanted: &[String],
        contents: &mut Contents<'a>,
    ) -> Result<()> {
        // Artifacts travel apart, so no hard link may join two of them.
        let mut mirrors = HashMap::<_, Mirror>::new();
        for Prefix { name, tree } in prefixes {
            for (file, target) in tree.iter().flat_map(Found::database_files) {
                let target = targets::base(target);
                if targets::is_kept(target, wanted) {
                    let to = self.artifact(target).join(name).join(&file.relative);
                    mirrors.entry(target).or_default().copy(&file, &to)?;
                    contents.entry(target.to_owned()).or_default().insert(name);
                }
            }
        }
        mirrors.into_values().try_for_each(Mirror::finish)
    }

    fn write_host(&self, prefixes: &[Prefix], hosts: &HostBinaries) -> Result<()> {
        let (artifact, mut mirror) = (self.artifact(self.host_target), Mirror::default());
        hosts.write_shims(&artifact)?;
        for Prefix { name, tree } in prefixes {
            let root = artifact.join(name);
            std::fs::create_dir_all(&root).in_file(&root)?;
            let emptied = emptied_folders(tree);
            for found in tree.iter().filter(|found| !matches!(found.kind, Kind::Database(_))) {
                if !emptied.contains(&found.relative) {
                    hosts.write(&mut mirror, found, &root.join(&found.relative))?;
                }
            }
        }
        mirror.finish()?;
        extend_manifest(&artifact, prefixes.iter().map(|prefix| &*prefix.name))
    }
}

/// The folders that held database files and nothing else. A library may list its database's
/// folder to see which GPUs it supports, so they must not stay behind.
fn emptied_folders(tree: &[Found]) -> BTreeSet<PathBuf> {
    let files: Vec<_> = tree.iter().flat_map(Found::database_files).map(|(file, _)| file).collect();
    let mut emptied: BTreeSet<PathBuf> =
        files.iter().flat_map(|file| file.relative.ancestors().skip(1)).map(Into::into).collect();
    for found in tree.iter().filter(|found| !matches!(found.kind, Kind::Database(_))) {
        if !emptied.contains(&found.relative) {
            for parent in found.relative.ancestors() {
                emptied.remove(parent);
            }
        }
    }
    emptied
}
