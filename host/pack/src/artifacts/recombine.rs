//! The reduce step: every shard's artifacts become one host artifact and one for each group.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::{Error, Result};
use kpack_load::Archive;

use super::config::{Config, Group};
use super::shards::{self, Component};
use super::{GENERIC, extend_manifest, read_manifest};
use crate::mirror::{self, Mirror};
use crate::scan::{Found, Kind};
use crate::split::overwrite::check_copy_loses_nothing;
use crate::targets;

/// An artifact to write.
pub struct Combined {
    pub folder: PathBuf,
    /// What it holds, for the report.
    pub description: String,
    prefixes: Vec<String>,
    files: BTreeMap<PathBuf, Found>,
}

/// Plans every artifact, and writes them only if all are sound.
pub fn recombine(
    input: &Path,
    config: &Config,
    output: &Path,
    only: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vec<Combined>> {
    mirror::check_apart(input, output)?;
    let primary = input.join(&config.primary_shard.0);
    if !primary.is_dir() {
        return Err(Error::refused("the primary shard is missing").in_file(primary));
    }
    let mut components = shards::collect(input, notes)?;
    components.retain(|name, _| only.is_none_or(|only| only == name));
    if components.is_empty() {
        let cause = format!("no shard holds an artifact of {}", only.unwrap_or("any component"));
        return Err(Error::refused(cause).in_file(input));
    }
    let mut plan = Plan { input, config, output, notes, artifacts: Vec::new() };
    plan.check_none_missing(&components)?;
    for (name, component) in &components {
        plan.add_host(name, component)?;
        plan.add_groups(name, component)?;
    }
    plan.artifacts.iter().try_for_each(|artifact| artifact.check(input))?;
    plan.artifacts.iter().try_for_each(Combined::write)?;
    Ok(plan.artifacts)
}

struct Plan<'a> {
    input: &'a Path,
    config: &'a Config,
    output: &'a Path,
    notes: &'a mut Vec<String>,
    artifacts: Vec<Combined>,
}

impl Plan<'_> {
    fn check_none_missing(&mut self, components: &BTreeMap<String, Component>) -> Result<()> {
        // A component with no GPU code at all misses nothing.
        for (name, component) in components.iter().filter(|(_, it)| !it.devices.is_empty()) {
            let is_present = |wanted| targets::has_code_for(component.devices.keys(), wanted);
            let missing: BTreeSet<_> = self.listed().filter(|wanted| !is_present(wanted)).collect();
            let cause =
                format!("no shard has {name} for {}", Vec::from_iter(missing.clone()).join(", "));
            match (missing.is_empty(), self.config.validation.error_on_missing_architecture) {
                (true, _) => {}
                (false, true) => return Err(Error::refused(cause).in_file(self.input)),
                (false, false) => self.notes.push(cause),
            }
        }
        Ok(())
    }

    fn listed(&self) -> impl Iterator<Item = &str> {
        let groups = self.config.architecture_groups.0.values();
        groups.flat_map(|group| &group.architectures.0).map(|architecture| &*architecture.0)
    }

    /// A group takes the targets that it lists. A feature variant, generic target or family that
    /// no group lists goes to each group with a GPU that can load it.
    fn takes(&self, group: &Group, target: &str) -> bool {
        let is_listed = self.listed().any(|listed| listed == target);
        let fits = |own: &str| if is_listed { own == target } else { targets::serves(target, own) };
        group.architectures.0.iter().any(|own| fits(&own.0))
    }

    fn add_host(&mut self, name: &str, component: &Component) -> Result<()> {
        let (shard, name) = (&self.config.primary_shard.0, format!("{name}_{GENERIC}"));
        let Some(primary) = component.generic.get(shard) else {
            let cause = "the primary shard lacks the host artifact";
            return Err(Error::refused(cause).in_file(self.input.join(shard).join(name)));
        };
        let (left_out, tree): (Vec<_>, Vec<_>) =
            shards::contents(primary)?.into_iter().partition(shards::is_in_archive_folder);
        for archive in left_out.iter().filter(|found| found.kind == Kind::Archive) {
            self.notes.push(format!(
                "{}: a host artifact ships no archive; left out",
                archive.path().display()
            ));
        }
        let strictly = self.config.validation.verify_generic_artifacts_match;
        for other in component.generic.values().filter(|&other| other != primary) {
            for extra in shards::compare_hosts(&tree, other, strictly)? {
                self.notes.push(format!("{}: not in the primary shard; left out", extra.display()));
            }
        }
        self.artifacts.push(Combined {
            folder: self.output.join(name),
            description: format!("host code from {shard}"),
            prefixes: read_manifest(primary)?,
            files: tree.into_iter().map(|found| (found.relative.clone(), found)).collect(),
        });
        Ok(())
    }

    fn add_groups(&mut self, name: &str, component: &Component) -> Result<()> {
        let mut unused: BTreeSet<_> = component.devices.keys().collect();
        for (group_name, group) in &self.config.architecture_groups.0 {
            let members: Vec<_> =
                component.devices.iter().filter(|it| self.takes(group, it.0)).collect();
            let names: Vec<_> = members.iter().map(|(target, _)| target.as_str()).collect();
            let label = group.display_name.as_ref().map_or(String::new(), |it| format!("{it}: "));
            let mut combined = Combined {
                folder: self.output.join(format!("{name}_{}", group_name.0)),
                description: label + &names.join(", "),
                prefixes: Vec::new(),
                files: BTreeMap::new(),
            };
            for &(target, by_shard) in &members {
                unused.remove(target);
                self.add_target(&mut combined, target, by_shard)?;
            }
            combined.prefixes.sort();
            self.artifacts.extend((!members.is_empty()).then_some(combined));
        }
        self.notes.extend(unused.iter().map(|it| format!("{name}_{it} is in no group; left out")));
        Ok(())
    }

    fn add_target(
        &mut self,
        combined: &mut Combined,
        target: &str,
        by_shard: &BTreeMap<String, PathBuf>,
    ) -> Result<()> {
        let mut artifacts = by_shard.values();
        let (winner, duplicate) = (artifacts.next(), artifacts.next());
        let strictly = self.config.validation.error_on_duplicate_device_code;
        // Shards of one family each hold the family's files, which need only be equal.
        let may_repeat = !self.listed().any(|listed| listed == target);
        if let Some((winner, duplicate)) = winner.zip(duplicate) {
            let cause = format!("{} also has code for {target}", winner.display());
            if strictly && !may_repeat {
                let remedy = "build it once, or turn error_on_duplicate_device_code off";
                return Err(Error::refused(format!("{cause}; {remedy}")).in_file(duplicate));
            }
            self.notes
                .extend((!strictly).then(|| format!("{}: {cause}, and wins", duplicate.display())));
        }
        for artifact in by_shard.values() {
            combined.prefixes.extend(read_manifest(artifact)?);
            for found in shards::contents(artifact)? {
                let earlier = match combined.files.entry(found.relative.clone()) {
                    Entry::Vacant(place) => {
                        place.insert(found);
                        continue;
                    }
                    Entry::Occupied(place) => place.into_mut(),
                };
                let is_file = |it: &Found| !matches!(it.kind, Kind::Directory | Kind::Symlink(_));
                let same_target = by_shard.values().any(|artifact| *earlier.root == **artifact);
                let earlier_wins = !strictly && same_target && is_file(earlier) && is_file(&found);
                if !earlier_wins && !shards::are_equal(earlier, &found)? {
                    let cause = format!(
                        "it differs from {}, and one would be lost",
                        earlier.path().display()
                    );
                    return Err(Error::refused(cause).in_file(found.path()));
                }
            }
        }
        Ok(())
    }
}

impl Combined {
    fn check(&self, input: &Path) -> Result<()> {
        mirror::check_apart(input, &self.folder)?;
        self.files.iter().try_for_each(|(relative, found)| {
            mirror::check_copyable(found)?;
            (found.kind == Kind::Archive).then(|| Archive::open(found.path())).transpose()?;
            check_copy_loses_nothing(found, &self.folder.join(relative))
        })
    }

    fn write(&self) -> Result<()> {
        let mut mirror = Mirror::default();
        for (relative, found) in &self.files {
            mirror.copy(found, &self.folder.join(relative))?;
        }
        mirror.finish()?;
        extend_manifest(&self.folder, self.prefixes.iter().map(String::as_str))
    }
}
