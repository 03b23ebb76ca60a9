//! Deciding how each binary and database file is rewritten.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_core::archive::checksum;
use kpack_install::names::{ARCHIVE_FOLDER, kernel_name, shim_name};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::verdict::Losses;
use kpack_install::{Found, Install, Kind};

use super::groups::Groups;
use super::keeping::Keeping;
use super::pack::{Home, PackedBinary};
use super::smallest::packing_pays;
use super::work::{ReaderTask, Task, Work, can_pass_over};
use crate::any_hip::Obstacles;
use crate::change::Records;
use crate::change::access::readers_within;
use crate::databases::{DatabaseFiles, Survey};
use crate::splitting::Settings;

struct Planner<'a> {
    work: &'a mut Work,
    install: &'a Install,
    keeping: &'a Keeping,
    records: &'a Records,
    /// With `--pack`.
    settings: Option<Settings>,
    obstacles: Obstacles,
    databases: Survey<'a>,
    /// The shims that the result has in any case.
    shims: HashSet<PathBuf>,
}

/// Adds each file with bundles that keeps some code and changes, and then the databases.
pub(super) fn add_tasks(
    work: &mut Work,
    keeping: &Keeping,
    records: &Records,
    groups: &mut Groups,
) -> Result<()> {
    let install = &*work.install.clone();
    let settings = work.options.pack_settings(&keeping.code)?;
    let shim = settings.as_ref().and_then(|settings| settings.shim.as_deref());
    let obstacles = Obstacles::of(install, shim, install.is_wheel().then_some(&work.input));
    let shims = install.files.iter().filter(|file| kpack_install::names::is_shim(&file.relative));
    let shims = shims.map(|shim| work.destination(&shim.path())).collect();
    let databases = Survey::default();
    let mut planner =
        Planner { work, install, keeping, records, settings, obstacles, databases, shims };
    planner.survey_databases()?;
    let unreached = &planner.work.losses.unreached;
    let has_kept_code = |file: &Found| {
        let mut labels = file.targets().into_iter().flat_map(|targets| targets.keys());
        labels.any(|label| keeping.keeps(label)) && !unreached.contains(&file.real)
    };
    let mut binaries = install.with_hard_links(|file| {
        file.has_bundles() && file.database.is_none() && has_kept_code(file)
    });
    if planner.work.options.smallest {
        // Decide the largest first: it pays for the shim that the others in its folder then share.
        binaries.sort_by_key(|names| Reverse(names[0].len));
    }
    binaries.into_iter().try_for_each(|names| planner.add_binary(names, groups))?;
    if planner.work.options.smallest {
        planner.work.tasks.sort_by(|a, b| a.names[0].relative.cmp(&b.names[0].relative));
    }
    planner.add_databases()
}

impl Planner<'_> {
    fn survey_databases(&mut self) -> Result<()> {
        let Some(Settings { shim: Some(shim), write, .. }) = self.settings.clone() else {
            return Ok(());
        };
        if self.work.options.keep_databases {
            return Ok(());
        }
        let Work { losses, notes, .. } = &mut *self.work;
        let stays = |file: &Found| !losses.code.contains_key(&file.real);
        let mut databases = Survey::of(self.install, &shim, &self.obstacles, stays, notes)?;
        if self.work.options.smallest {
            let mut notes = Notes::default();
            databases.keep_what_pays(&write, |reader| self.shim_bytes(&[reader]), &mut notes);
            self.work.notes.append(notes);
        }
        self.shims.extend(Vec::from_iter(
            databases.readers().flat_map(|reader| self.shims_of(&[reader])),
        ));
        self.databases = databases;
        Ok(())
    }

    /// The way to the shim from each folder of a binary. Each package has its own.
    fn shim_path(&self, binary: &Found) -> String {
        let package = self.records.package_of(&real_path(&self.work.destination(&binary.path())));
        format!("{ARCHIVE_FOLDER}/{}", shim_name(package.as_deref()))
    }

    /// The paths that a binary will have, its own first.
    fn places(&self, names: &[&Found]) -> Vec<PathBuf> {
        let links = names.iter().flat_map(|name| self.install.links_to(name));
        let all = names.iter().copied().chain(links);
        let mut places = Vec::from_iter(all.map(|name| self.work.destination(&name.path())));
        if self.work.options.output.is_none() && names[0].path().is_symlink() {
            places.push(names[0].path());
        }
        places
    }

    /// One in the folder of each name, since `$ORIGIN` is that of the name it is opened by.
    fn shims_of(&self, names: &[&Found]) -> BTreeSet<PathBuf> {
        let path = self.shim_path(names[0]);
        self.places(names).iter().map(|name| name.with_file_name(&path)).collect()
    }

    /// The size of the shims that only this binary would need.
    fn shim_bytes(&self, names: &[&Found]) -> u64 {
        let shim = self.settings.as_ref().and_then(|settings| settings.shim.as_ref());
        let new = self.shims_of(names).into_iter().filter(|path| !self.shims.contains(path));
        (new.count() * shim.map_or(0, |shim| shim.bytes.len())) as u64
    }

    fn add_binary(&mut self, mut names: Vec<&Found>, groups: &mut Groups) -> Result<()> {
        self.work.options.progress.check()?;
        // Put the archives beside the hard link that the most users can read.
        if names.len() > 1 {
            names.sort_by_cached_key(|name| {
                Reverse(readers_within(&self.install.path, &name.path()))
            });
        }
        let file = names[0];
        let packed = self.plan_packing(&names, groups)?;
        let work = &mut *self.work;
        if let Some(packed) = &packed {
            work.losses.packed.extend(names.iter().map(|name| name.real.clone()));
            self.shims.extend(packed.shims().cloned());
        }
        let dropped_targets =
            Vec::from_iter(work.losses.code.get(&file.real).cloned().unwrap_or_default());
        let rebundler = work.rebundler(&dropped_targets);
        let is_stripped_unpacked = packed.is_none()
            && rebundler.strips(&Arc::new(Input::open(&file.path())?), file.bundles()?)?;
        if packed.is_some() || rebundler.changes(file.bundles()?) || is_stripped_unpacked {
            for name in names.iter().filter(|_| packed.is_none()) {
                self.databases.give_up(name, &mut work.notes);
            }
            let names = names.into_iter().cloned().collect();
            work.tasks.push(Task { names, dropped_targets, packed, is_stripped_unpacked });
        }
        Ok(())
    }

    /// `None` if the binary is to be slimmed instead.
    fn plan_packing(
        &mut self,
        names: &[&Found],
        groups: &mut Groups,
    ) -> Result<Option<PackedBinary>> {
        let (file, path) = (names[0], names[0].path());
        let Some(settings) = self.settings.as_ref().filter(|_| file.kind == Kind::Fat) else {
            return Ok(None);
        };
        let not_packed = |notes: &mut Notes, reason: &str| {
            notes.about(
                &path,
                NoteKind::Compatibility,
                format_args!("not packed, because {reason}"),
            );
            Ok(None)
        };
        if let Some(reason) = self.obstacles.reason(file) {
            return not_packed(&mut self.work.notes, &reason);
        }
        let reads_database = names.iter().any(|name| self.databases.is_reader(name));
        // Beside another kind of GPU, only a packed binary may lack that one's code.
        if self.work.options.smallest && !reads_database && !self.keeping.machine.is_mixed() {
            let keeps = |label: &str| self.keeping.keeps(label);
            if !packing_pays(file, keeps, &settings.write, self.shim_bytes(names))? {
                return Ok(None);
            }
        }
        let home = Home {
            group: &groups.free_for(&file.real),
            readers: readers_within(&self.work.input, &path),
            is_shared: names.iter().any(|name| name.real.parent() != file.real.parent()),
            shim_path: self.shim_path(file),
            shims: self.shims_of(names),
            reads_database,
        };
        match PackedBinary::plan(&path, &self.places(names), home, settings) {
            Err(error) if can_pass_over(&error) => not_packed(&mut self.work.notes, error.cause()),
            Ok(Some(mut packed)) => {
                packed.packing.debug_prefix = debug_prefix(&file.relative);
                Ok(Some(packed))
            }
            other => other,
        }
    }

    fn add_databases(self) -> Result<()> {
        let mut readers = Vec::new();
        if let Some(shim) = self.settings.as_ref().and_then(|settings| settings.shim.clone()) {
            let Losses { packed, unreached, .. } = &self.work.losses;
            let needs_none =
                |file: &Found| packed.contains(&file.real) || unreached.contains(&file.real);
            let shim_path = |names: &[&Found]| self.shim_path(names[0]);
            for attachment in self.databases.attach(self.install, &shim, needs_none, shim_path)? {
                let shims = self.shims_of(&Vec::from_iter(&attachment.names));
                readers.push(ReaderTask { attachment, shim: shim.clone(), shims });
            }
        }
        let Work { options, losses, notes, .. } = &mut *self.work;
        let strips = options.strips_databases(self.install, notes);
        let form_of = |file: &Found| {
            let end = self.install.end_of(file).unwrap_or(&file.real);
            let goes = losses.code.contains_key(end) && !losses.packed.contains(end);
            (!goes).then(|| self.databases.form_of(file, &options.write))
        };
        self.work.database_files = DatabaseFiles::plan(self.install, strips, form_of);
        self.work.readers = readers;
        Ok(())
    }
}

/// Binaries in several folders may have one name, but their debug archives share a folder.
fn debug_prefix(binary: &Path) -> String {
    let folder = kernel_name(binary.parent().unwrap_or(binary));
    if folder.is_empty() { folder } else { format!("{:08x}-", checksum(folder.as_bytes())) }
}
