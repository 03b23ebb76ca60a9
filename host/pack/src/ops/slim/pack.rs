//! Splitting one binary where it lies. Its archives and the shim go into `.kpack` beside it, so
//! they are inside its package, and it stays fat until they are whole.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_base::output::WorkFolder;
use kpack_base::paths::real_path;
use kpack_base::sys::Readers;
use kpack_binary::Calls;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::names::{ARCHIVE_FOLDER, archive_path, kernel_name, relative_to};
use kpack_install::note::Notes;

use crate::change::{Action, Change, Content, Guard};
use crate::splitting::binary::{Placement, PlannedBinary};
use crate::splitting::packing::{Destination, Packing};
use crate::splitting::{Settings, SplitReport};

/// What a binary's place in its tree decides.
pub(super) struct Home<'a> {
    /// What the names of its archives start with.
    pub group: &'a str,
    pub readers: Readers,
    /// Whether it has a hard link in another folder.
    pub is_shared: bool,
    /// The way from its folder to the shim, and each copy of the shim that it needs.
    pub shim_path: String,
    pub shims: BTreeSet<PathBuf>,
    /// Whether it reads a database that is packed.
    pub reads_database: bool,
}

pub(super) struct PackedBinary {
    pub packing: Packing,
    /// The folder of its archives.
    pub folder: PathBuf,
    shims: BTreeSet<PathBuf>,
}

impl PackedBinary {
    /// `names` are the paths that it will have, its own first. `None` if it is to stay fat.
    pub fn plan(
        binary: &Path,
        names: &[PathBuf],
        Home { group, readers, is_shared, shim_path, shims, reads_database }: Home<'_>,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let home = &names[0];
        let pattern = home.with_file_name(archive_path(group, TARGET_PLACEHOLDER));
        let mut search_paths = Vec::new();
        for name in names {
            let path = relative_to(name, &pattern)?;
            if !search_paths.contains(&path) {
                search_paths.push(path);
            }
        }
        // Archives whose keys name the file beside them may go once that is replaced. Those that
        // a hard link in another folder needs must not, so their keys name the folder too.
        let steps = if is_shared { 2 } else { 1 };
        let key = PathBuf::from_iter(
            Vec::from_iter(real_path(home).iter().rev().take(steps)).into_iter().rev(),
        );
        let placement = Placement {
            kernel_name: kernel_name(&key),
            search_paths,
            fallback: None,
            shim_path,
            calls: if reads_database { Calls::AndFiles } else { Calls::OfHip },
            readers,
            archive_prefix: String::new(),
        };
        let Some(planned) =
            PlannedBinary::plan(binary, placement, settings, &mut Notes::default())?
        else {
            return Ok(None);
        };
        let packing = Packing::plan(vec![planned], group, settings.clone(), |target, _| {
            Destination::of_target(home.with_file_name(archive_path(group, target)), target)
        })?;
        Ok(Some(Self { packing, folder: home.with_file_name(ARCHIVE_FOLDER), shims }))
    }

    /// Binaries share a shim, so `declared` has those that the guard knows already. The archives
    /// that are `superseded` give way to its own.
    pub fn declare(
        &self,
        guard: &mut Guard,
        declared: &mut BTreeSet<PathBuf>,
        superseded: &HashSet<PathBuf>,
    ) {
        self.packing.settings.shim_file.iter().for_each(|shim| guard.reads(shim));
        self.packing.declare_originals(guard);
        guard.writes(self.folder.clone(), Content::Folder);
        for (path, entries) in self.packing.archives() {
            if superseded.contains(&real_path(&path)) {
                guard.changes(&path, Action::Replace);
            } else {
                guard.writes(path, Content::Archive(entries));
            }
        }
        for shim in self.shims.iter().filter(|shim| declared.insert((*shim).clone())) {
            guard.writes(shim.clone(), Content::Shim);
        }
    }

    /// Writes its archives, and each of its shims that `is_new`.
    pub fn write_code(
        &mut self,
        change: &mut Change,
        is_new: impl Fn(&Path) -> bool,
    ) -> Result<SplitReport> {
        let report = self.packing.write(change, |_, _| Vec::new())?;
        let access = self.packing.access_of(&self.packing.binaries[0]);
        let bytes = self.packing.settings.shim.as_ref().map_or(&[][..], |shim| &shim.bytes);
        for path in self.shims.iter().filter(|path| is_new(path)) {
            change.write_shim(path, bytes, &access)?;
        }
        Ok(report)
    }

    /// The size that its archives will have. This compresses all of its code.
    pub fn measure(&mut self, change: &mut Change, scratch: &WorkFolder) -> Result<SplitReport> {
        self.packing.settings.debug_dir = None;
        self.packing.settings.is_in_place = false;
        let moved = |path: &Path, to: &Path| to.join(path.file_name().unwrap_or_default());
        for destination in self.packing.destinations.values_mut() {
            destination.path = moved(&destination.path, scratch.path());
        }
        let mut report = self.packing.write(change, |_, _| Vec::new())?;
        change.abandon();
        report
            .archives
            .iter_mut()
            .for_each(|archive| archive.path = moved(&archive.path, &self.folder));
        Ok(report)
    }

    pub fn shims(&self) -> impl Iterator<Item = &PathBuf> {
        self.shims.iter()
    }
}
