//! The map step: one artifact becomes a host artifact and one for each target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Refusal, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::databases::Handler;
use kpack_install::json;
use kpack_install::names::{ARCHIVE_FOLDER, archive_path, check_name};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::{Reach, Selection, TargetId};
use kpack_install::{Found, Install, Kind, Listings};
use kpack_pack::change::{Change, Guard, Plan, check_apart};
use kpack_pack::flags::{SharedFlag, Without, handler};
use kpack_pack::splitting::binary::PlannedBinary;
use kpack_pack::splitting::device_files::DeviceFiles;
use kpack_pack::splitting::packing::{Destination, Packing};
use kpack_pack::splitting::stale::Others;
use kpack_pack::splitting::tree::{HostTree, Mount, TreeLayout};
use kpack_pack::splitting::{Settings, SplitOptions, SplitReport};
use kpack_pack::text_map;
use serde::Serialize;

use super::layout::{
    GENERIC, MANIFEST, check_manifest, declare_artifact, extend_manifest, folders_in, read_manifest,
};

/// How to split artifacts.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(without(["name", "archive_dir", "per_target"]))]
#[command(mut_arg("targets", |flag| flag.visible_alias("gpu-targets").num_args(1..)))]
#[command(mut_arg("targets", |flag| flag.help("Keep only what these processors could load")))]
#[non_exhaustive]
pub struct ArtifactOptions {
    /// Also move these kernel databases, such as rocblas or miopen.
    #[arg(long = "split-databases", list_of("HANDLER"), value_parser = handler)]
    pub databases: Vec<Handler>,
    /// What the host artifact's name ends with.
    #[arg(long = "host-artifact-target", value_name = "NAME", default_value = GENERIC)]
    pub host_target: Option<String>,
    /// How binaries are split. Its targets stand for their processors, and its group is not used.
    #[command(flatten)]
    pub split: SplitOptions,
}

/// One artifact that was split.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SplitArtifact {
    /// What the new artifacts' names start with.
    pub name: String,
    /// The artifact.
    #[serde(serialize_with = "json::path")]
    pub input: PathBuf,
    /// What became of its binaries.
    #[serde(flatten)]
    pub split: SplitReport,
}

/// The artifacts that were split.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ArtifactsReport {
    /// In the order of their inputs.
    pub artifacts: Vec<SplitArtifact>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Plans to split one artifact into `output/NAME_generic` and `output/NAME_<target>`.
///
/// ```no_run
/// use kpack_host::ops::plan_split_artifact;
///
/// let plan = plan_split_artifact("blas_lib_gfx110X".as_ref(), "blas_lib", "shard".as_ref(), &Default::default())?;
/// println!("{} binaries", plan.run()?.artifacts[0].split.binaries);
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn plan_split_artifact(
    input: &Path,
    name: &str,
    output: &Path,
    options: &ArtifactOptions,
) -> Result<Plan<ArtifactsReport>> {
    plan_all(&[(name.to_owned(), input.to_owned())], output, options, Notes::default())
}

/// Plans to split every artifact in `parent` that is for a GPU target.
pub fn plan_split_artifacts(
    parent: &Path,
    output: &Path,
    options: &ArtifactOptions,
) -> Result<Plan<ArtifactsReport>> {
    let mut inputs = Vec::new();
    let mut notes = Notes::default();
    for (folder, path) in folders_in(parent)? {
        match folder.rsplit_once('_') {
            Some((_, GENERIC)) => {}
            Some((name, _)) if path.join(MANIFEST).exists() => inputs.push((name.to_owned(), path)),
            _ => notes.about(&path, NoteKind::LeftOut, "not an artifact; skipped"),
        }
    }
    if inputs.is_empty() {
        return Err(Refusal::NothingToDo
            .because("it holds no artifact for a GPU target")
            .in_file(parent));
    }
    plan_all(&inputs, output, options, notes)
}

/// `inputs` has each artifact's new name and its folder.
fn plan_all(
    inputs: &[(String, PathBuf)],
    output: &Path,
    options: &ArtifactOptions,
    mut notes: Notes,
) -> Result<Plan<ArtifactsReport>> {
    let mut settings = options.split.settings()?;
    // A GPU's features are not known at build time, so all variants go together.
    settings.selection =
        Selection::new(settings.selection.targets().iter().map(TargetId::bare), Reach::Loadable);
    let mut names = BTreeSet::new();
    let mut taken = BTreeSet::new();
    let mut plans = Vec::new();
    for (name, input) in inputs {
        let host_target = options.host_target.as_deref().unwrap_or(GENERIC);
        let job = ArtifactJob { input, output, name, host_target, settings: &settings };
        let splitting = job.plan(&options.databases)?;
        let archives = splitting.packing.archives().into_keys();
        let archives =
            Vec::from_iter(archives.chain(splitting.packing.debug_archives().into_keys()));
        if let Some(path) = archives.into_iter().find(|path| !taken.insert(path.clone())) {
            let cause =
                format!("{} has code for it too; split them into two shards", input.display());
            return Err(Refusal::WouldLoseCode.because(cause).in_file(path));
        }
        if !names.insert(name) {
            notes.about(
                input,
                NoteKind::Replaced,
                format_args!("its host files replaced those of an earlier {name}"),
            );
        }
        let mut guard = Guard::new(settings.force, &settings.progress).inside(output);
        inputs.iter().for_each(|(_, input)| guard.reads(input));
        splitting.declare(&mut guard)?;
        let mut artifact = SplitArtifact {
            name: name.clone(),
            input: input.clone(),
            split: SplitReport::default(),
        };
        plans.push(guard.approve(move |change| {
            artifact.split = splitting.run(change)?;
            Ok(artifact)
        })?);
    }
    Ok(Plan::of_all(plans, |artifacts| ArtifactsReport { artifacts, notes }))
}

/// One artifact to split.
struct ArtifactJob<'a> {
    input: &'a Path,
    output: &'a Path,
    name: &'a str,
    host_target: &'a str,
    settings: &'a Settings,
}

/// What goes into the artifact of one target, besides its archive.
#[derive(Default)]
struct DeviceArtifact {
    prefixes: BTreeSet<String>,
    databases: DeviceFiles,
}

/// The planned split of one artifact.
struct Splitting {
    input: PathBuf,
    host_artifact: PathBuf,
    prefixes: Vec<String>,
    hosts: HostTree,
    packing: Packing,
    /// The prefix of each planned binary.
    prefix_of: Vec<String>,
    devices: BTreeMap<PathBuf, DeviceArtifact>,
    /// The size and target of each database file that leaves the host artifact.
    database_sizes: Vec<(u64, Option<TargetId>)>,
}

impl ArtifactJob<'_> {
    fn artifact(&self, target: &str) -> PathBuf {
        self.output.join(format!("{}_{target}", self.name))
    }

    fn plan(&self, handlers: &[Handler]) -> Result<Splitting> {
        check_name(self.name)?;
        check_name(self.host_target)?;
        check_apart(self.input, self.output)?;
        let host_artifact = self.artifact(self.host_target);
        let mut hosts = HostTree::default();
        let prefixes = self.prefixes(&mut hosts.notes)?;
        let installs =
            prefixes.iter().map(|prefix| self.open(prefix)).collect::<Result<Vec<_>>>()?;
        let layout = TreeLayout {
            readers: TreeLayout::most_readers(
                self.input,
                installs.iter().flat_map(|install| &install.files),
            ),
            search_path: archive_path(self.name, TARGET_PLACEHOLDER),
            also_beside: true,
            shim_path: format!(
                "{ARCHIVE_FOLDER}/{}",
                kpack_install::names::shim_name(Some(self.name))
            ),
        };
        let mut devices = BTreeMap::new();
        let mut binaries = Vec::new();
        let mut prefix_of = Vec::new();
        let mut split_already = None;
        let mut database_sizes = Vec::new();
        for (prefix, install) in prefixes.iter().zip(&installs) {
            // What lies in a prefix within this one belongs to that.
            let others = prefixes.iter().map(|other| self.input.join(other));
            let mut foreign = Vec::from_iter(
                others.filter(|other| *other != install.path && other.starts_with(&install.path)),
            );
            foreign.push(self.input.join(MANIFEST));
            let is_own =
                |found: &&Found| !foreign.iter().any(|path| found.path().starts_with(path));
            let target_of = |found: &Found| {
                let label = handlers.iter().find_map(|handler| handler.target_of(&found.relative));
                Some(TargetId::of_label(&label.filter(|_| found.is_file())?))
            };
            let files = install
                .files
                .iter()
                .filter(is_own)
                .filter_map(|found| Some((found, target_of(found)?)));
            let moved = files
                .clone()
                .filter(|(_, target)| self.settings.selection.includes_database(target));
            database_sizes.extend(moved.map(|(found, target)| (found.len, Some(target))));
            self.share_out_databases(files, prefix, &mut devices, &mut hosts.notes);
            let mut tree = install.without(|found| target_of(found).is_some());
            tree.retain(is_own);
            split_already = split_already
                .or(tree.iter().find(|found| found.kind == Kind::Split).map(|found| found.path()));
            let mount = Mount {
                input: self.input,
                output: &host_artifact.join(prefix),
                prefix: prefix.as_ref(),
            };
            binaries.extend(hosts.add(
                install,
                &tree,
                &mount,
                &layout,
                binaries.len(),
                self.settings,
            )?);
            prefix_of.resize(binaries.len(), prefix.clone());
        }
        if let (Some(split), Some(fat)) = (split_already, binaries.first()) {
            let cause = format!(
                "it is split already, but {} is not; rebuild the artifact",
                fat.path.display()
            );
            return Err(Refusal::Inconsistent.because(cause).in_file(split));
        }
        let packing = self.pack(binaries, &prefix_of, &mut devices)?;
        self.check_one_build(&prefixes, &packing)?;
        if devices.contains_key(&host_artifact) {
            let cause = "the host artifact would share its name with a GPU's; name it otherwise";
            return Err(Refusal::Inconsistent.because(cause).in_file(host_artifact));
        }
        Ok(Splitting {
            input: self.input.to_owned(),
            host_artifact,
            prefixes,
            hosts,
            packing,
            prefix_of,
            devices,
            database_sizes,
        })
    }

    /// The prefixes that are there. A build lists some that it then leaves empty.
    fn prefixes(&self, notes: &mut Notes) -> Result<Vec<String>> {
        check_manifest(self.input)?;
        let mut prefixes = read_manifest(self.input)?;
        if prefixes.is_empty() {
            notes.about(
                &self.input.join(MANIFEST),
                NoteKind::NoCode,
                "it is empty, and so is the artifact",
            );
        }
        prefixes.retain(|prefix| self.input.join(prefix).symlink_metadata().is_ok());
        Ok(prefixes)
    }

    fn open(&self, prefix: &str) -> Result<Install> {
        let root = self.input.join(prefix);
        if !root.is_dir() || !real_path(&root).starts_with(real_path(self.input)) {
            return Err(Refusal::UnsafePath
                .because("a prefix must be a folder in the artifact")
                .in_file(root));
        }
        Install::as_it_lies(&root, self.settings.threads, &self.settings.progress)
    }

    fn share_out_databases<'a>(
        &self,
        files: impl Iterator<Item = (&'a Found, TargetId)>,
        prefix: &str,
        devices: &mut BTreeMap<PathBuf, DeviceArtifact>,
        notes: &mut Notes,
    ) {
        let mut dropped = BTreeSet::new();
        for (file, target) in files {
            let target = target.bare();
            if !self.settings.selection.includes_database(&target) {
                dropped.insert(target);
                continue;
            }
            let artifact = self.artifact(target.as_str());
            let root = artifact.join(prefix);
            let device = devices.entry(artifact).or_default();
            device.databases.add(file.clone(), &root);
            device.prefixes.insert(prefix.to_owned());
        }
        for target in dropped {
            notes.add(
                &self.input.join(prefix),
                NoteKind::LeftOut,
                format_args!("dropped the database files for {target}"),
            );
        }
    }

    /// A target's archive goes into the first prefix that has code for it.
    fn pack(
        &self,
        binaries: Vec<PlannedBinary>,
        prefix_of: &[String],
        devices: &mut BTreeMap<PathBuf, DeviceArtifact>,
    ) -> Result<Packing> {
        Packing::plan(binaries, self.name, self.settings.clone(), |target, holders| {
            let prefixes: BTreeSet<_> =
                holders.iter().map(|&position| prefix_of[position].clone()).collect();
            let first = prefixes.first().expect("each target has a binary");
            let path = self.artifact(target).join(first).join(archive_path(self.name, target));
            devices.entry(self.artifact(target)).or_default().prefixes.extend(prefixes);
            Destination::of_target(path, target)
        })
    }

    /// Refuses to leave an older build's code in any artifact of the output.
    fn check_one_build(&self, prefixes: &[String], packing: &Packing) -> Result<()> {
        let artifacts = if self.output.is_dir() { folders_in(self.output)? } else { Vec::new() };
        for (_, artifact) in artifacts {
            for prefix in prefixes {
                let staying = packing.staying_in(
                    &artifact.join(prefix).join(ARCHIVE_FOLDER),
                    &mut Listings::default(),
                );
                staying
                    .iter()
                    .try_for_each(|path| packing.check_not_stale(path, Others::Shards))?;
            }
        }
        Ok(())
    }
}

impl Splitting {
    fn declare(&self, guard: &mut Guard) -> Result<()> {
        declare_artifact(&self.host_artifact, guard)?;
        for (artifact, device) in &self.devices {
            declare_artifact(artifact, guard)?;
            device.databases.declare(guard)?;
        }
        self.packing.declare(guard);
        self.hosts.declare(guard)
    }

    fn run(mut self, change: &mut Change) -> Result<SplitReport> {
        for artifact in self.devices.keys().chain([&self.host_artifact]) {
            change.make_root(&self.input, artifact)?;
        }
        let devices = self.devices.iter().filter(|(_, device)| !device.databases.is_empty());
        let devices = devices
            .flat_map(|(artifact, device)| device.prefixes.iter().map(move |own| (artifact, own)));
        for (artifact, prefix) in
            self.prefixes.iter().map(|own| (&self.host_artifact, own)).chain(devices)
        {
            let folders = Vec::from_iter(
                Path::new(prefix).ancestors().filter(|folder| *folder != "" && *folder != "."),
            );
            for folder in folders.into_iter().rev() {
                change.copy_folder(&self.input.join(folder), &artifact.join(folder))?;
            }
        }
        let mut report = self.packing.write(change, |position, code| {
            text_map(&[("target", &code.payload.id), ("source_prefix", &self.prefix_of[position])])
        })?;
        for (artifact, device) in &self.devices {
            device.databases.write(change)?;
            extend_manifest(change, artifact, &device.prefixes)?;
        }
        self.hosts.write(change, &self.packing)?;
        extend_manifest(change, &self.host_artifact, &self.prefixes)?;
        report.count_copies(self.hosts.copies().chain(self.database_sizes), self.hosts.shims.len());
        report.notes.append(self.hosts.notes);
        Ok(report)
    }
}
