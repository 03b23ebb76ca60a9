//! Splitting one binary where it lies. Its archives and the shim go into `.kpack` beside it, so
//! they are inside its package, and it stays fat until they are whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::names::{
    ARCHIVE_FOLDER, archive_path, group_of_file, kernel_name, relative_to, shim_name,
};
use kpack_install::note::Notes;

use crate::any_hip;
use crate::guard::{Content, Guard};
use crate::splitting::binary::{Placement, PlannedBinary};
use crate::splitting::packing::{Destination, Packing};
use crate::splitting::{Settings, SplitReport};

pub(super) struct PackedBinary {
    pub packing: Packing,
    /// The folder of its archives.
    pub folder: PathBuf,
    /// One in the folder of each of its names, since `$ORIGIN` is that of the name it is opened by.
    shims: BTreeSet<PathBuf>,
}

impl PackedBinary {
    /// `names` are the paths that it will have, its own first. `None` if it is to stay fat.
    pub fn plan(
        binary: &Path,
        names: &[PathBuf],
        package: Option<&str>,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Option<Self>> {
        let home = &names[0];
        let group = group_of_file(home);
        let pattern = home.with_file_name(archive_path(&group, TARGET_PLACEHOLDER));
        let mut search_paths = Vec::new();
        for name in names {
            let path = relative_to(name, &pattern)?;
            if !search_paths.contains(&path) {
                search_paths.push(path);
            }
        }
        let shim_path = format!("{ARCHIVE_FOLDER}/{}", shim_name(package));
        let shims = names.iter().map(|name| name.with_file_name(&shim_path)).collect();
        let placement = Placement {
            kernel_name: kernel_name(home.file_name().unwrap_or_default().as_ref()),
            search_paths,
            fallback: None,
            shim_path,
        };
        let Some(planned) = PlannedBinary::plan(binary, placement, settings, notes)? else {
            return Ok(None);
        };
        let packing = Packing::plan(vec![planned], &group, settings.clone(), |target, _| {
            Destination::of_target(home.with_file_name(archive_path(&group, target)), target)
        })?;
        Ok(Some(Self { packing, folder: home.with_file_name(ARCHIVE_FOLDER), shims }))
    }

    /// Binaries share a shim, so `declared` has those that the guard knows already.
    pub fn declare(&self, guard: &mut Guard, declared: &mut BTreeSet<PathBuf>) {
        self.packing.declare(guard);
        for shim in self.shims.iter().filter(|shim| declared.insert((*shim).clone())) {
            guard.writes(shim.clone(), Content::Named);
        }
    }

    /// Writes all but the binary.
    pub fn write_code(&mut self) -> Result<SplitReport> {
        if let Some(shim) = &self.packing.settings.shim {
            self.shims.iter().try_for_each(|path| {
                any_hip::write_shim(shim, path, self.packing.binaries[0].readers)
            })?;
        }
        self.packing.write(|_, _| Vec::new())
    }

    /// The size that its archives will have. This compresses all of its code.
    pub fn measure(&mut self) -> Result<SplitReport> {
        let scratch = tempfile::tempdir()?;
        let folder = &self.folder;
        self.packing.settings.debug_dir = None;
        for destination in self.packing.destinations.values_mut() {
            destination.path =
                scratch.path().join(destination.path.file_name().unwrap_or_default());
        }
        let mut report = self.packing.write(|_, _| Vec::new())?;
        for archive in &mut report.archives {
            archive.path = folder.join(archive.path.file_name().unwrap_or_default());
        }
        Ok(report)
    }

    pub fn shims(&self) -> impl Iterator<Item = &PathBuf> {
        self.shims.iter()
    }
}
