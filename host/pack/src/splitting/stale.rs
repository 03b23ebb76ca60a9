//! Refusing to leave another build's code where the new binaries would find it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kpack_base::{Refusal, Result};
use kpack_install::Listings;
use kpack_install::key::Key;
use kpack_load::Archive;

use super::packing::Packing;
use crate::stripping::stripped;

/// Whose code an archive may hold beside that of the binaries being split.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    None,
    /// Other shards', whose targets these binaries have no code to compare with.
    Shards,
}

impl Packing {
    /// The files in `folder` that a marker of this group would lead to, and that are not replaced.
    pub fn staying_in(&self, folder: &Path, listings: &mut Listings) -> Vec<PathBuf> {
        let names = listings.starting_with(folder, &self.group).into_iter();
        names.map(|name| folder.join(name)).filter(|path| self.is_found_at(path)).collect()
    }

    /// Whether a file has the name of an archive of this group, and is not one of the new ones.
    pub fn is_found_at(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let target = name.strip_prefix(&self.group).and_then(|rest| rest.strip_prefix('_'));
        target.is_some_and(|target| target.ends_with(".kpack"))
            && !self.destinations.values().any(|destination| destination.path == path)
    }

    /// Refuses an archive that has one of the new binaries' keys, with other code than theirs.
    /// One that holds their own code, for a target that is left out this time, is fine.
    pub fn check_not_stale(&self, path: &Path, others: Others) -> Result<()> {
        let archive = match Archive::open(path) {
            Ok(archive) => archive,
            // Another user may be able to load what we cannot read.
            Err(error) if error.raw_os_error().is_some() && path.exists() => return Err(error),
            Err(_) => return Ok(()),
        };
        // The group `blas` must not claim `blas_lt_gfx900.kpack`, where no marker of it leads.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_reached = |target: &str| {
            name[self.group.len() + 1..].starts_with(target.split(':').next().unwrap_or(target))
        };
        let binaries: HashMap<_, _> =
            self.binaries.iter().map(|binary| (&*binary.placement.kernel_name, binary)).collect();
        for entry in archive.index().entries().filter(|entry| is_reached(entry.target)) {
            let Some(key) = Key::parse(entry.key) else { continue };
            let Some(binary) = binaries.get(key.name) else { continue };
            let bundle = binary.bundles.get(key.index as usize);
            let own = bundle.and_then(|bundle| {
                let (_, payload) = bundle.code().find(|&(target, _)| target == entry.target)?;
                Some(binary.open().and_then(|input| bundle.reader(&input).read(payload)))
            });
            if own.is_none() && others == Others::Shards {
                continue;
            }
            let (own, held) = (own.transpose()?, archive.fetch(entry.key, entry.target)?);
            if own.is_none_or(|own| own != held && stripped(own) != held) {
                let cause =
                    format!("its {} is from another build of {}; delete it", entry.key, key.name);
                return Err(Refusal::OtherBuild.because(cause).in_file(path));
            }
        }
        Ok(())
    }
}
