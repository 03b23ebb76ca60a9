//! The reduce step: every shard's artifacts become one host artifact and one for each group.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::{Progress, Refusal, Result};
use kpack_install::json;
use kpack_install::key::Key;
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::targets::TargetId;
use kpack_install::{Found, Kind};
use kpack_pack::change::{Guard, Plan, check_apart};
use serde::Serialize;

use super::combined::Combined;
use super::completeness;
use super::config::{Config, Group};
use super::layout::{GENERIC, check_manifest, folders_in, read_manifest};
use super::shards::{self, Component};

/// How to recombine.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct RecombineOptions {
    /// Only this component, such as blas_lib.
    #[arg(long, value_name = "NAME")]
    pub component: Option<String>,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// One artifact that was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CombinedArtifact {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What it holds, in words.
    pub holds: String,
}

/// What recombining wrote.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RecombineReport {
    /// For each component, the host artifact and then the groups.
    pub artifacts: Vec<CombinedArtifact>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Plans to merge the split artifacts in each folder of `shards`, as the JSON file `config` says.
///
/// ```no_run
/// use kpack_host::ops::plan_recombine_artifacts;
///
/// let plan = plan_recombine_artifacts("shards".as_ref(), "groups.json".as_ref(), "out".as_ref(), &Default::default())?;
/// println!("{} artifacts", plan.run()?.artifacts.len());
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn plan_recombine_artifacts(
    shards: &Path,
    config: &Path,
    output: &Path,
    options: &RecombineOptions,
) -> Result<Plan<RecombineReport>> {
    let mut guard = Guard::new(options.force, &options.progress).inside(output);
    guard.reads(shards);
    guard.reads(config);
    let mut notes = Notes::default();
    let config = Config::read(config, &mut notes)?;
    check_apart(shards, output)?;
    let primary = shards.join(&config.primary_shard.0);
    if !primary.is_dir() {
        return Err(Refusal::Inconsistent.because("the primary shard is missing").in_file(primary));
    }
    let only = options.component.as_deref();
    let mut components = shards::collect(shards, &mut notes)?;
    components.retain(|name, _| only.is_none_or(|only| only == name));
    if components.is_empty() {
        let cause = format!("no shard holds an artifact of {}", only.unwrap_or("any component"));
        return Err(Refusal::NothingToDo.because(cause).in_file(shards));
    }
    let mut planner = Recombiner { shards, config: &config, output, notes };
    components
        .iter()
        .try_for_each(|(name, component)| planner.check_none_missing(name, component))?;
    let mut artifacts = Vec::new();
    for (name, component) in &components {
        artifacts.extend(planner.component(name, component)?);
    }
    artifacts.iter().try_for_each(|artifact| artifact.declare(&mut guard))?;
    let notes = planner.notes;
    guard.approve(move |change| {
        artifacts.iter().try_for_each(|artifact| artifact.write(change))?;
        let written = artifacts.into_iter().map(|artifact| CombinedArtifact {
            path: artifact.folder,
            holds: artifact.description,
        });
        Ok(RecombineReport { artifacts: written.collect(), notes })
    })
}

struct Recombiner<'a> {
    shards: &'a Path,
    config: &'a Config,
    output: &'a Path,
    notes: Notes,
}

impl<'a> Recombiner<'a> {
    fn listed(&self) -> impl Iterator<Item = &'a TargetId> + use<'a> {
        let groups = self.config.architecture_groups.values();
        groups.flat_map(|group| &group.architectures)
    }

    fn check_none_missing(&mut self, name: &str, component: &Component) -> Result<()> {
        let missing: BTreeSet<_> =
            self.listed().filter(|wanted| !wanted.has_code_in(component.devices.keys())).collect();
        // A component with no GPU code cannot lack a target.
        if missing.is_empty() || component.devices.is_empty() {
            return Ok(());
        }
        let cause = format!("no shard has {name} for {}", comma_separated(missing));
        if self.config.validation.error_on_missing_architecture {
            return Err(Refusal::Inconsistent.because(cause).in_file(self.shards));
        }
        self.notes.add(self.shards, NoteKind::NoCode, cause);
        Ok(())
    }

    fn component(&mut self, name: &str, component: &Component) -> Result<Vec<Combined>> {
        let mut host = self.host(name, component)?;
        let groups = self.groups(name, component)?;
        check_complete(component)?;
        if component.devices.is_empty()
            && let Some(binary) = host.files_of(Kind::Split).next()
        {
            return Err(completeness::lost_all(&binary.root));
        }
        let mut shipped = BTreeMap::new();
        groups.iter().try_for_each(|group| group.gather_stamps(&mut shipped))?;
        host.restamp(&shipped)?;
        let artifacts: Vec<_> = [host].into_iter().chain(groups).collect();
        self.check_no_leftovers(name, component, &artifacts)?;
        Ok(artifacts)
    }

    fn host(&mut self, name: &str, component: &Component) -> Result<Combined> {
        let shard = &self.config.primary_shard.0;
        let name = format!("{name}_{GENERIC}");
        let Some(primary) = component.hosts.get(shard) else {
            let cause = "the primary shard lacks the host artifact";
            return Err(Refusal::Inconsistent
                .because(cause)
                .in_file(self.shards.join(shard).join(name)));
        };
        check_manifest(primary)?;
        let (left_out, tree): (Vec<_>, Vec<_>) =
            shards::contents(primary)?.into_iter().partition(shards::is_in_archive_folder);
        for archive in left_out.iter().filter(|found| found.kind == Kind::Archive) {
            self.notes.about(
                &archive.path(),
                NoteKind::LeftOut,
                "a host artifact ships no archive; left out",
            );
        }
        let strictly = self.config.validation.verify_generic_artifacts_match;
        for other in component.hosts.values().filter(|&other| other != primary) {
            for extra in shards::compare_hosts(&tree, other, strictly)? {
                self.notes.about(&extra, NoteKind::LeftOut, "not in the primary shard; left out");
            }
        }
        // The folder that holds a shim keeps its mode.
        let shim_folders = left_out.into_iter().filter(|folder| {
            tree.iter().any(|found| found.relative.parent() == Some(&folder.relative))
        });
        let files = shim_folders
            .chain(tree.iter().cloned())
            .map(|found| (found.relative.clone(), found))
            .collect();
        Ok(Combined {
            folder: self.output.join(name),
            description: format!("host code from {shard}"),
            prefixes: read_manifest(primary)?,
            files,
            ..Combined::default()
        })
    }

    /// A group takes the targets that it lists. A feature variant, generic target or family that
    /// no group lists goes to each group with a GPU that can load it.
    fn takes(&self, group: &Group, target: &TargetId) -> bool {
        let is_listed = self.listed().any(|listed| listed == target);
        let fits = |own: &TargetId| if is_listed { own == target } else { target.serves(own) };
        group.architectures.iter().any(fits)
    }

    fn groups(&mut self, name: &str, component: &Component) -> Result<Vec<Combined>> {
        let mut unused: BTreeSet<_> = component.devices.keys().collect();
        let mut groups = Vec::new();
        for (group_name, group) in &self.config.architecture_groups {
            let members: Vec<_> =
                component.devices.keys().filter(|target| self.takes(group, target)).collect();
            if members.is_empty() {
                continue;
            }
            let label =
                group.display_name.as_ref().map_or(String::new(), |label| format!("{label}: "));
            let folder = self.output.join(format!("{name}_{}", group_name.0));
            let mut combined = Combined {
                folder,
                description: label + &comma_separated(&members),
                ..Combined::default()
            };
            for target in members {
                unused.remove(target);
                self.check_duplicates(target, &component.devices[target])?;
                self.add_target(&mut combined, &component.devices[target])?;
            }
            combined.prefixes.sort();
            groups.push(combined);
        }
        for target in unused {
            self.notes.add(
                self.shards,
                NoteKind::LeftOut,
                format_args!("{name}_{target} is in no group; left out"),
            );
        }
        Ok(groups)
    }

    fn check_duplicates(
        &mut self,
        target: &TargetId,
        by_shard: &BTreeMap<String, PathBuf>,
    ) -> Result<()> {
        let [winner, duplicate, ..] = Vec::from_iter(by_shard.values())[..] else { return Ok(()) };
        let cause = format!("{} also has code for {target}", winner.display());
        if !self.config.validation.error_on_duplicate_device_code {
            self.notes.about(duplicate, NoteKind::Replaced, format_args!("{cause}, and wins"));
        } else if self.listed().any(|listed| listed == target) {
            // Shards of one family each hold the family's files, which need only be equal.
            let remedy = "build it once, or turn error_on_duplicate_device_code off";
            return Err(Refusal::Ambiguous
                .because(format!("{cause}; {remedy}"))
                .in_file(duplicate));
        }
        Ok(())
    }

    fn add_target(
        &self,
        combined: &mut Combined,
        by_shard: &BTreeMap<String, PathBuf>,
    ) -> Result<()> {
        let first_may_win = !self.config.validation.error_on_duplicate_device_code;
        let is_file = |found: &Found| !matches!(found.kind, Kind::Directory | Kind::Symlink(_));
        for artifact in by_shard.values() {
            check_manifest(artifact)?;
            combined.prefixes.extend(read_manifest(artifact)?);
            for found in shards::contents(artifact)? {
                let earlier = match combined.files.entry(found.relative.clone()) {
                    Entry::Vacant(place) => {
                        place.insert(found);
                        continue;
                    }
                    Entry::Occupied(place) => place.into_mut(),
                };
                let is_same_target = by_shard.values().any(|artifact| *earlier.root == **artifact);
                let earlier_wins =
                    first_may_win && is_same_target && is_file(earlier) && is_file(&found);
                if !earlier_wins && !shards::are_equal(earlier, &found)? {
                    let cause = format!(
                        "it differs from {}, and one would be lost",
                        earlier.path().display()
                    );
                    return Err(Refusal::WouldLoseCode.because(cause).in_file(found.path()));
                }
            }
        }
        Ok(())
    }

    /// Refuses an archive of this component that an earlier run left in the output. One in an
    /// artifact that is not written now may stay, if a shard has the very same file.
    fn check_no_leftovers(
        &self,
        name: &str,
        component: &Component,
        artifacts: &[Combined],
    ) -> Result<()> {
        let folders = if self.output.is_dir() { folders_in(self.output)? } else { Vec::new() };
        for (_, folder) in
            folders.iter().filter(|(folder, _)| folder.starts_with(&format!("{name}_")))
        {
            let written = artifacts.iter().find(|artifact| artifact.folder == *folder);
            for old in shards::contents(folder)?.iter().filter(|found| found.kind == Kind::Archive)
            {
                let may_stay = match written {
                    Some(artifact) => artifact.files.contains_key(&old.relative),
                    None => !is_of_group(old, name)? || is_in_a_shard(old, component),
                };
                if !may_stay {
                    let cause = "it is left from an earlier run, and the new binaries would find it; delete it";
                    return Err(Refusal::OtherBuild.because(cause).in_file(old.path()));
                }
            }
        }
        Ok(())
    }
}

/// The component `blas` must not claim the artifacts of `blas_test`.
fn is_of_group(archive: &Found, group: &str) -> Result<bool> {
    let archive = kpack_load::Archive::open(archive.path())?;
    let index = archive.index();
    Ok(index.group() == group && index.entries().any(|entry| Key::parse(entry.key).is_some()))
}

fn is_in_a_shard(file: &Found, component: &Component) -> bool {
    let mut artifacts = component.devices.values().flat_map(BTreeMap::values);
    artifacts.any(|artifact| {
        shards::are_equal(
            file,
            &Found::new(artifact.as_path().into(), file.relative.clone(), file.kind.clone()),
        )
        .unwrap_or(false)
    })
}

/// Refuses a shard that has lost code, or that mixes two builds.
fn check_complete(component: &Component) -> Result<()> {
    let mut by_shard = BTreeMap::<_, Vec<_>>::new();
    for (target, artifacts) in &component.devices {
        for (shard, artifact) in artifacts {
            by_shard.entry(shard).or_default().push((target.clone(), artifact.clone()));
        }
    }
    for (shard, devices) in by_shard {
        let host = component.hosts.get(shard).map(PathBuf::as_path);
        if let Some(fault) = completeness::faults(host, &devices)?.into_iter().next() {
            return Err(fault);
        }
    }
    Ok(())
}
