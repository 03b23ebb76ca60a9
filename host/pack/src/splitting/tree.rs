//! The host half of scanned trees: their fat binaries split, and all else copied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::{InFile, Result};
use kpack_install::names::{ARCHIVE_FOLDER, from_binary, kernel_name};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind, Listings};

use super::binary::{Placement, PlannedBinary, may_pass_over};
use super::options::Settings;
use super::packing::Packing;
use super::stale::Others;
use crate::any_hip;
use crate::guard::{Content, Guard};
use crate::mirror::{self, Mirror};

/// How the binaries of a tree find what they need, as paths from its root.
pub struct TreeLayout {
    pub search_path: String,
    /// Also search that path beside each binary, for installs that flatten the tree.
    pub also_beside: bool,
    pub shim_path: String,
}

/// Fails if a file cannot be read. With `keep_going`, a damaged binary is copied like any file.
fn pass_over_damage(files: &[&Found], settings: &Settings, notes: &mut Notes) -> Result<()> {
    for (file, error) in files.iter().filter_map(|file| Some((file, file.damage.as_ref()?))) {
        if !may_pass_over(error, settings) {
            return Err(error.clone());
        }
        let note = format_args!("copied whole, because {}", error.cause());
        notes.about(&file.path(), NoteKind::Unchanged, note);
    }
    Ok(())
}

/// One thing in the output.
struct OutputItem {
    from: Found,
    to: PathBuf,
    /// If it is a split binary, its position among the planned ones.
    binary: Option<usize>,
}

#[derive(Default)]
pub struct HostTree {
    items: Vec<OutputItem>,
    /// Each place that needs a copy of the shim, and who may read the binaries that need it.
    pub shims: BTreeMap<PathBuf, u32>,
    /// The folders that the new markers lead to.
    archive_folders: BTreeSet<PathBuf>,
    pub notes: Notes,
}

/// Where a scanned tree goes.
pub struct Mount<'a> {
    /// The folder that mirrors it.
    pub output: &'a Path,
    /// What its binaries' kernel names have before their paths in it.
    pub prefix: &'a Path,
}

impl HostTree {
    /// Adds these files of an install, and returns their planned binaries. `first` is the position
    /// of the first of those.
    pub fn add(
        &mut self,
        install: &Install,
        tree: &[&Found],
        mount: &Mount<'_>,
        layout: &TreeLayout,
        first: usize,
        settings: &Settings,
    ) -> Result<Vec<PlannedBinary>> {
        pass_over_damage(tree, settings, &mut self.notes)?;
        let fat = HashSet::<_>::from_iter(
            tree.iter().filter(|found| found.kind == Kind::Fat).map(|found| &found.real),
        );
        let mut planned = Vec::new();
        let mut positions = HashMap::new();
        for names in install.with_hard_links(|found| fat.contains(&found.real)) {
            // One marker serves every name, at whatever depth.
            let mut search_paths = Vec::new();
            for path in names.iter().map(|found| from_binary(&found.relative, &layout.search_path))
            {
                if !search_paths.contains(&path) {
                    search_paths.push(path);
                }
            }
            let linked = names.iter().flat_map(|found| install.links_to(found));
            let all_names =
                Vec::from_iter(names.iter().copied().chain(linked).map(|found| &*found.relative));
            let (shim_path, shim_copies) = place_shim(&all_names, &layout.shim_path);
            let placement = Placement {
                kernel_name: kernel_name(&mount.prefix.join(&names[0].relative)),
                search_paths,
                fallback: layout.also_beside.then(|| layout.search_path.clone()),
                shim_path,
            };
            let Some(binary) =
                PlannedBinary::plan(&names[0].path(), placement, settings, &mut self.notes)?
            else {
                continue;
            };
            for copy in shim_copies.iter().filter(|_| settings.shim.is_some()) {
                *self.shims.entry(mount.output.join(copy)).or_default() |= binary.readers;
            }
            let folder = Path::new(&layout.search_path).parent().unwrap_or(ARCHIVE_FOLDER.as_ref());
            let beside =
                all_names.iter().map(|name| mount.output.join(name).with_file_name(folder));
            self.archive_folders.extend(beside.chain([mount.output.join(folder)]));
            positions
                .extend(names.iter().map(|found| (found.relative.clone(), first + planned.len())));
            planned.push(binary);
        }
        for &from in tree {
            if from.kind == Kind::Split && settings.shim.is_some() {
                let hint =
                    "split already, so copied as it is; `kpack relink --any-hip` attaches the shim";
                self.notes.about(&from.path(), NoteKind::Unchanged, hint);
            }
            let to = mount.output.join(&from.relative);
            if !self.shims.contains_key(&to) {
                self.items.push(OutputItem {
                    binary: positions.get(&from.relative).copied(),
                    from: from.clone(),
                    to,
                });
            }
        }
        Ok(planned)
    }

    /// Archives that the input holds already are copied too, unless this run writes them anew.
    /// Either way, none of their code may be lost, or mistaken for that of the new binaries.
    pub fn settle_archives(&mut self, packing: &Packing, others: Others) -> Result<()> {
        let new = packing.archives();
        for item in self.items.iter().filter(|item| item.from.kind != Kind::Directory) {
            if let Some(entries) = new.get(&*item.to) {
                Content::Archive(entries.clone()).check_may_be_written(&item.from.path(), false)?;
            } else if item.to.parent().is_some_and(|folder| self.archive_folders.contains(folder))
                && packing.is_found_at(&item.to)
            {
                packing.check_not_stale(&item.from.path(), others)?;
            }
        }
        self.items.retain(|item| !new.contains_key(&*item.to));
        let listings = &mut Listings::default();
        for folder in &self.archive_folders {
            packing
                .staying_in(folder, listings)
                .iter()
                .try_for_each(|path| packing.check_not_stale(path, others))?;
        }
        Ok(())
    }

    /// The size of each file that is copied as it is, and the target of one that is a database's.
    pub fn copies(&self) -> impl Iterator<Item = (u64, Option<TargetId>)> {
        let mut seen = HashSet::new();
        let files = self.items.iter().filter(|item| item.binary.is_none()).map(|item| &item.from);
        let files = files.filter(move |file| file.shared_id.is_none_or(|id| seen.insert(id)));
        files.map(|file| (file.len, file.database.as_ref().map(|database| database.target.clone())))
    }

    pub fn declare(&self, binaries: &[PlannedBinary], guard: &mut Guard) -> Result<()> {
        guard.reads_through_links(self.items.iter().map(|item| &item.from));
        for OutputItem { from, to, binary } in &self.items {
            let content = match binary {
                Some(position) => Content::HostOf {
                    original: from.path(),
                    kernel_name: binaries[*position].placement.kernel_name.clone(),
                },
                None => mirror::content_of(from)?,
            };
            guard.writes(to.clone(), content);
        }
        self.shims.keys().for_each(|path| guard.writes(path.clone(), Content::Named));
        Ok(())
    }

    /// Writes the shims first, since the binaries need them.
    pub fn write(&self, packing: &Packing) -> Result<()> {
        if let Some(shim) = &packing.settings.shim {
            self.shims
                .iter()
                .try_for_each(|(path, &readers)| any_hip::write_shim(shim, path, readers))?;
        }
        let mut mirror = Mirror::default();
        for OutputItem { from, to, binary } in &self.items {
            packing.settings.progress.check()?;
            match binary.map(|position| &packing.binaries[position]) {
                Some(binary) => {
                    let original = from.path().metadata().in_file(from.path())?;
                    mirror.write(&original, to, |file| binary.write_host(file))?;
                }
                None => mirror.copy(from, to)?,
            }
        }
        mirror.finish()
    }
}

/// The way from a binary's folder to the shim, and each place in the tree that then needs one.
///
/// `$ORIGIN` is the folder of the name that a library is opened by. If its names lie at several
/// depths, no one path leads to the root from all, so each of their folders gets a shim.
fn place_shim(names: &[&Path], from_root: &str) -> (String, Vec<PathBuf>) {
    let from_first = from_binary(names[0], from_root);
    if names.iter().all(|name| from_binary(name, from_root) == from_first) {
        return (from_first, vec![from_root.into()]);
    }
    (from_root.to_owned(), names.iter().map(|name| name.with_file_name(from_root)).collect())
}
