//! The host half of scanned trees: their fat binaries split, and all else copied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::sys::Readers;
use kpack_base::{Error, Refusal, Result};
use kpack_binary::Calls;
use kpack_install::names::{ARCHIVE_FOLDER, from_binary, kernel_name};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind, Listings};

use super::binary::{Placement, PlannedBinary, may_pass_over};
use super::options::Settings;
use super::packing::{Packing, with_prefix};
use super::stale::Others;
use crate::any_hip;
use crate::change::access::{Access, readers_within};
use crate::change::{Change, Content, Entries, Guard, Mirror, check_loses_no_entry, is_ledger};

/// How the binaries of a tree find what they need, as paths from its root.
pub struct TreeLayout {
    pub search_path: String,
    /// Also search that path beside each binary, for installs that flatten the tree.
    pub also_beside: bool,
    pub shim_path: String,
    /// The most readers that any binary has.
    pub readers: Readers,
}

impl TreeLayout {
    /// The most readers that a fat binary among these files of `input` has.
    pub fn most_readers<'a>(input: &Path, files: impl IntoIterator<Item = &'a Found>) -> Readers {
        let fat = files.into_iter().filter(|found| found.kind == Kind::Fat);
        fat.map(|found| readers_within(input, &found.path())).max().unwrap_or_default()
    }
}

/// Fails with an error about a file, unless `keep_going` has that copied like any other.
fn pass_over(error: &Error, file: &Found, settings: &Settings, notes: &mut Notes) -> Result<()> {
    if !may_pass_over(error, settings) {
        return Err(error.clone());
    }
    let note = format_args!("copied whole, because {}", error.cause());
    notes.about(&file.path(), NoteKind::Unchanged, note);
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
    pub shims: BTreeMap<PathBuf, Readers>,
    /// The folders that the new markers lead to.
    archive_folders: BTreeSet<PathBuf>,
    /// By real path, the libraries that read a packed database.
    pub database_readers: HashSet<PathBuf>,
    pub notes: Notes,
}

/// Where a scanned tree goes.
pub struct Mount<'a> {
    /// What the user named, which is the tree or holds it.
    pub input: &'a Path,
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
        for (file, error) in tree.iter().filter_map(|file| Some((file, file.damage.as_ref()?))) {
            pass_over(error, file, settings, &mut self.notes)?;
        }
        let fat = HashSet::<_>::from_iter(
            tree.iter().filter(|found| found.kind == Kind::Fat).map(|found| &found.real),
        );
        let obstacles = any_hip::Obstacles::of(install, settings.shim.as_deref(), None);
        let mut planned = Vec::new();
        let mut positions = HashMap::new();
        for names in install.with_hard_links(|found| fat.contains(&found.real)) {
            if let Err(refusal) = names.iter().try_for_each(|name| obstacles.check(name)) {
                pass_over(&refusal, names[0], settings, &mut self.notes)?;
                continue;
            }
            let readers = TreeLayout::most_readers(mount.input, names.iter().copied());
            // A binary with fewer readers gets archives of its own.
            let archive_prefix = match readers {
                _ if readers == layout.readers => String::new(),
                _ => format!("mode{:o}-", readers.mode()),
            };
            let search_path =
                kernel_name(&with_prefix(layout.search_path.as_ref(), &archive_prefix));
            // One marker serves every name, at whatever depth.
            let mut search_paths = Vec::new();
            for path in names.iter().map(|found| from_binary(&found.relative, &search_path)) {
                if !search_paths.contains(&path) {
                    search_paths.push(path);
                }
            }
            let linked = names.iter().flat_map(|found| install.links_to(found));
            let all_names =
                Vec::from_iter(names.iter().copied().chain(linked).map(|found| &*found.relative));
            let (shim_path, shim_copies) = place_shim(&all_names, &layout.shim_path);
            let reads_database =
                names.iter().any(|name| self.database_readers.contains(&name.real));
            let placement = Placement {
                kernel_name: kernel_name(&mount.prefix.join(&names[0].relative)),
                search_paths,
                fallback: layout.also_beside.then_some(search_path),
                shim_path,
                calls: if reads_database { Calls::AndFiles } else { Calls::OfHip },
                readers,
                archive_prefix,
            };
            let Some(binary) =
                PlannedBinary::plan(&names[0].path(), placement, settings, &mut self.notes)?
            else {
                continue;
            };
            for copy in shim_copies.iter().filter(|_| settings.shim.is_some()) {
                let all = self.shims.entry(mount.output.join(copy)).or_default();
                *all = *all | readers;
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
            if !self.shims.contains_key(&to) && !is_ledger(&to) {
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
                check_may_be_left_out(&item.from, entries)?;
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

    /// Leaves out the copies of these files, which the caller writes in another form.
    pub(crate) fn leave_out(&mut self, is_rewritten: impl Fn(&Found) -> bool) {
        self.items.retain(|item| !is_rewritten(&item.from) && !self.shims.contains_key(&item.to));
    }

    /// The size of each file that is copied as it is, and the target of one that is a database's.
    pub fn copies(&self) -> impl Iterator<Item = (u64, Option<TargetId>)> {
        let mut seen = HashSet::new();
        let files = self.items.iter().filter(|item| item.binary.is_none()).map(|item| &item.from);
        let files = files.filter(move |file| file.shared_id.is_none_or(|id| seen.insert(id)));
        files.map(|file| (file.len, file.database.as_ref().map(|database| database.target.clone())))
    }

    pub fn declare(&self, guard: &mut Guard) -> Result<()> {
        guard.reads_through_links(self.items.iter().map(|item| &item.from));
        for OutputItem { from, to, binary } in &self.items {
            let content = match binary {
                Some(_) => Content::MadeFrom(from.path()),
                None => Content::copy_of(from)?,
            };
            guard.writes(to.clone(), content);
        }
        self.shims.keys().for_each(|path| guard.writes(path.clone(), Content::Shim));
        Ok(())
    }

    pub fn write(&self, change: &mut Change, packing: &Packing) -> Result<()> {
        for (path, &readers) in &self.shims {
            let bytes = packing.settings.shim.as_ref().map_or(&[][..], |shim| &shim.bytes);
            change.write_shim(path, bytes, &Access { readers, in_place: None })?;
        }
        let mut mirror = Mirror::default();
        for OutputItem { from, to, binary } in &self.items {
            match binary.map(|position| &packing.binaries[position]) {
                Some(binary) => {
                    let original = (&*from.path(), Readers::ALL);
                    mirror.write(change, original, to, |file| binary.write_host(file))?
                }
                None => mirror.copy(change, from, to)?,
            }
        }
        Ok(())
    }
}

/// Refuses to leave a file of the input out of the copy, unless a new archive has all that it has.
fn check_may_be_left_out(file: &Found, entries: &Entries) -> Result<()> {
    if file.kind != Kind::Archive && file.len > 0 {
        let cause =
            "an archive would take its place in the copy; move it, or choose another --name";
        return Err(Refusal::WouldOverwrite.because(cause).in_file(file.path()));
    }
    check_loses_no_entry(&file.path(), entries)
}

/// The way from a binary's folder to the shim, and each place in the tree that then needs one.
///
/// `$ORIGIN` is the folder of the name that a library is opened by. If its names lie at several
/// depths, no one path leads to the root from all, so each of their folders gets a shim.
pub(crate) fn place_shim(names: &[&Path], from_root: &str) -> (String, Vec<PathBuf>) {
    let from_first = from_binary(names[0], from_root);
    if names.iter().all(|name| from_binary(name, from_root) == from_first) {
        return (from_first, vec![from_root.into()]);
    }
    (from_root.to_owned(), names.iter().map(|name| name.with_file_name(from_root)).collect())
}
