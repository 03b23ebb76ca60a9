//! The kernel databases of a tree that is split, and the libraries that read them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_install::names::tree_of;
use kpack_install::note::Notes;
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind};

use super::device_files::DeviceFiles;
use super::options::{Settings, SplitOptions};
use super::packing::Packing;
use super::tree::{HostTree, place_shim};
use crate::any_hip::Obstacles;
use crate::change::access::readers_within;
use crate::change::{Change, Content, Guard};
use crate::databases::{Attachment, DatabaseFiles, Survey, may_strip};
use crate::rewriting::{Place, Writer};
use crate::stripping::Stripper;

/// The files that a split rewrites besides its fat binaries.
pub(crate) struct Databases {
    readers: Vec<Attachment>,
    files: DatabaseFiles,
    place: Place,
    /// With a tree for each target: by its root, the rest of what each has of the databases.
    pub devices: BTreeMap<PathBuf, DeviceFiles>,
}

/// One file as it was written.
pub(crate) struct Written {
    pub bytes_before: u64,
    pub bytes: u64,
    /// Its GPU, if it is for one.
    pub target: Option<TargetId>,
}

/// Whether a file or link leaves the host's tree, if each target gets its own.
pub(crate) fn is_for_one_gpu(file: &Found) -> bool {
    file.kind != Kind::Directory
        && tree_of(file.database.as_ref().map(|database| &database.target)) != tree_of(None)
}

/// Finds what can be packed. It comes before the binaries are planned, which must know if they read it.
pub(crate) fn survey<'a>(
    install: &'a Install,
    options: &SplitOptions,
    settings: &Settings,
    hosts: &mut HostTree,
) -> Result<Survey<'a>> {
    let Some(shim) = settings.shim.as_deref().filter(|_| !options.keep_databases) else {
        return Ok(Survey::default());
    };
    let obstacles = Obstacles::of(install, Some(shim), None);
    let survey = Survey::of(install, shim, &obstacles, |_| true, &mut hosts.notes)?;
    hosts.database_readers = survey.readers().map(|reader| reader.real.clone()).collect();
    Ok(survey)
}

impl Databases {
    /// Takes its files from `hosts`, and gives that the shims which they need. `shim_path` starts
    /// at the root of the host's tree, which is `host`.
    pub fn plan(
        install: &Install,
        survey: &Survey<'_>,
        packing: &Packing,
        options: &SplitOptions,
        (host, shim_path): (&Path, &str),
        place: Place,
        hosts: &mut HostTree,
    ) -> Result<Self> {
        let split = packing.binaries.iter().map(|binary| &binary.path);
        let split = HashSet::<_>::from_iter(split.cloned());
        let split =
            Vec::from_iter(install.files.iter().filter(|file| split.contains(&file.path())));
        let is_split = |file: &Found| {
            let is_link =
                |other: &&Found| other.shared_id.is_some() && other.shared_id == file.shared_id;
            split.iter().any(|other| other.real == file.real || is_link(other))
        };
        let place_of_shim = |names: &[&Found]| {
            let all =
                names.iter().flat_map(|name| [*name].into_iter().chain(install.links_to(name)));
            let (path, copies) =
                place_shim(&Vec::from_iter(all.map(|name| &*name.relative)), shim_path);
            let readers = readers_within(&install.path, &names[0].path());
            for copy in copies {
                let all = hosts.shims.entry(host.join(copy)).or_default();
                *all = *all | readers;
            }
            path
        };
        let readers = match &packing.settings.shim {
            Some(shim) => survey.attach(install, shim, is_split, place_of_shim)?,
            None => Vec::new(),
        };
        let strips = options.strip_debug
            && !options.keep_databases
            && may_strip(install, options.debug_dir.as_deref(), &mut hosts.notes);
        let is_kept = |file: &Found| {
            let target = file
                .database
                .as_ref()
                .filter(|_| options.per_target)
                .map(|database| &database.target);
            target.is_none_or(|target| options.targets.includes_database(target))
        };
        let form_of = |file: &Found| is_kept(file).then(|| survey.form_of(file, &options.write));
        let files = DatabaseFiles::plan(install, strips, form_of);
        let mut devices = BTreeMap::<_, DeviceFiles>::new();
        if let Place::PerTarget(output) = &place {
            for file in install.files.iter().filter(|file| is_for_one_gpu(file) && is_kept(file)) {
                let root =
                    output.join(tree_of(file.database.as_ref().map(|database| &database.target)));
                let device = devices.entry(root.clone()).or_default();
                match files.has(file) {
                    true => device.add_folders_of(file, &root),
                    false => device.add(file.clone(), &root),
                }
            }
        }
        let databases = Self { readers, files, place, devices };
        let own = HashSet::<_>::from_iter(databases.names().map(|name| &name.real));
        hosts.leave_out(|file| own.contains(&file.real));
        Ok(databases)
    }

    fn names(&self) -> impl Iterator<Item = &Found> {
        self.readers.iter().flat_map(|reader| &reader.names).chain(self.files.names())
    }

    pub fn declare(&self, guard: &mut Guard) -> Result<()> {
        for (name, copy) in self.names().filter_map(|name| Some((name, self.place.copy_of(name)?)))
        {
            guard.writes(copy, Content::MadeFrom(name.path()));
        }
        self.devices.values().try_for_each(|device| device.declare(guard))
    }

    /// Returns each of its files once.
    pub fn write(
        &self,
        change: &mut Change,
        output: &Path,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Vec<Written>> {
        self.devices.values().try_for_each(|device| device.write(change))?;
        let writer = &mut Writer::new(change, self.place.clone());
        let mut sizes = Vec::new();
        for Attachment { names, rewrite } in &self.readers {
            let input = rewrite.open()?;
            writer.write(names, &input, &|file| rewrite.rewrite.write_to(&input, file))?;
            sizes.push((&names[0], rewrite.rewrite.size()));
        }
        let (mut done, total) = (0, self.files.bytes());
        let advance = |bytes| {
            done += bytes;
            settings.progress.report(done, total)
        };
        let stripper = Stripper::new(settings.strip_debug);
        let files = self.files.write(writer, settings.threads, &stripper, notes, advance)?;
        sizes.extend(files.iter().map(|file| (&file.names[0], file.bytes)));
        if stripper.total().is_some_and(|total| total.objects + total.left_whole > 0) {
            stripper.report(output, notes);
        }
        let written = |(file, bytes): (&Found, u64)| Written {
            bytes_before: file.len,
            bytes,
            target: file.database.as_ref().map(|database| database.target.clone()),
        };
        Ok(sizes.into_iter().map(written).collect())
    }
}
