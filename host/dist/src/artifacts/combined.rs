//! One artifact that recombining writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::sys::Readers;
use kpack_base::{InFile, Result};
use kpack_binary::read_split_binary;
use kpack_core::marker::encode_stamped;
use kpack_install::packed::Stamps;
use kpack_install::{Found, Kind};
use kpack_load::Archive;
use kpack_pack::change::{Change, Content, Guard, Mirror};
use kpack_pack::rewriting::PendingRewrite;

use super::layout::{declare_artifact, extend_manifest};

#[derive(Default)]
pub(super) struct Combined {
    pub folder: PathBuf,
    /// What it holds, for the report.
    pub description: String,
    pub prefixes: Vec<String>,
    /// By their paths in the artifact.
    pub files: BTreeMap<PathBuf, Found>,
    /// The split binaries that get new stamps.
    pub restamped: BTreeMap<PathBuf, PendingRewrite>,
}

impl Combined {
    pub fn files_of(&self, kind: Kind) -> impl Iterator<Item = &Found> {
        self.files.values().filter(move |found| found.kind == kind)
    }

    /// Adds the stamps of its archives, by kernel name.
    pub fn gather_stamps(&self, stamps: &mut BTreeMap<String, Stamps>) -> Result<()> {
        for found in self.files_of(Kind::Archive) {
            for (name, target, stamp) in Archive::open(found.path())?.index().stamps() {
                stamps.entry(name.to_owned()).or_default().insert(target.to_owned(), stamp);
            }
        }
        Ok(())
    }

    /// Makes each stamped binary state the code that ships with it, from whatever shard.
    pub fn restamp(&mut self, shipped: &BTreeMap<String, Stamps>) -> Result<()> {
        for found in self.files.values().filter(|found| found.kind == Kind::Split) {
            let input = Input::open(&found.path())?;
            let binary = read_split_binary(&input)?;
            let marker = binary.marker()?;
            let own: Stamps =
                marker.stamps().map(|(target, stamp)| (target.to_owned(), stamp)).collect();
            let mut stamps = own.clone();
            stamps.extend(shipped.get(marker.kernel_name()).cloned().unwrap_or_default());
            if own.is_empty() || stamps == own {
                continue;
            }
            let new_marker = encode_stamped(
                marker.kernel_name(),
                &Vec::from_iter(marker.search_paths()),
                &Vec::from_iter(stamps),
            );
            let rewrite =
                kpack_binary::plan_relink(&input, &new_marker, false).in_file(input.path())?;
            self.restamped.insert(found.relative.clone(), PendingRewrite::new(&input, rewrite));
        }
        Ok(())
    }

    pub fn declare(&self, guard: &mut Guard) -> Result<()> {
        declare_artifact(&self.folder, guard)?;
        guard.reads_through_links(self.files.values());
        for (relative, found) in &self.files {
            let content = match self.restamped.get(relative) {
                Some(_) => Content::MadeFrom(found.path()),
                None => Content::copy_of(found)?,
            };
            guard.writes(self.folder.join(relative), content);
        }
        Ok(())
    }

    pub fn write(&self, change: &mut Change) -> Result<()> {
        let sources = BTreeSet::from_iter(self.files.values().map(|found| &*found.root));
        sources.into_iter().try_for_each(|source| change.make_root(source, &self.folder))?;
        let mut mirror = Mirror::default();
        for (relative, found) in &self.files {
            let to = self.folder.join(relative);
            match self.restamped.get(relative) {
                Some(binary) => {
                    let input = binary.open()?;
                    mirror.write(change, (input.path(), Readers::ALL), &to, |file| {
                        binary.rewrite.write_to(&input, file)
                    })?;
                }
                None => mirror.copy(change, found, &to)?,
            }
        }
        extend_manifest(change, &self.folder, &self.prefixes)
    }
}
