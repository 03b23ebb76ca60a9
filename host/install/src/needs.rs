//! Which binaries need which archives.

use std::collections::BTreeMap;
use std::path::Path;

use crate::found::{Found, Kind};
use crate::install::Install;
use crate::packed::Packed;

/// An archive from which no binary of the install gets code.
#[derive(Debug)]
pub struct Unneeded<'a> {
    /// The archive.
    pub file: &'a Found,
    /// Whether a split wrote it for binaries that have all been replaced since. If not, its
    /// binaries may be elsewhere.
    pub is_superseded: bool,
}

impl Install {
    /// The split binaries that get code from each archive, by the archive's real path.
    pub fn users_by_archive(&self) -> BTreeMap<&Path, Vec<(&Found, &Packed)>> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for file in self.with_outside().filter(|file| file.kind == Kind::Split) {
            let Ok(binary) = self.packed(file) else { continue };
            for path in &binary.archives {
                let has_code = |archive: std::sync::Arc<_>| {
                    binary.holdings(&archive).any(|holding| !holding.is_other_build)
                };
                if self.archive(path).is_ok_and(has_code) {
                    users.entry(&**path).or_default().push((file, binary));
                }
            }
        }
        users
    }

    /// The archives that nothing in the install needs. With no binary at all, it is a device package.
    pub fn unneeded_archives(&self) -> Vec<Unneeded<'_>> {
        let is_binary = |file: &&Found| matches!(file.kind, Kind::Fat | Kind::Split);
        if !self.with_outside().any(|file| is_binary(&file)) {
            return Vec::new();
        }
        let users = self.users_by_archive();
        // An unreadable file may be a binary that needs an archive.
        let is_all_known = self.with_outside().all(|file| {
            file.damage.is_none() && (file.kind != Kind::Split || self.packed(file).is_ok())
        });
        let archives = self.files.iter().filter(|file| file.kind == Kind::Archive);
        let unneeded =
            archives.filter(|file| file.database.is_none() && !users.contains_key(&*file.real));
        let judged =
            |file| Unneeded { file, is_superseded: is_all_known && self.is_superseded(file) };
        unneeded.filter(|file| self.archive(&file.real).is_ok()).map(judged).collect()
    }

    fn is_superseded(&self, file: &Found) -> bool {
        let Ok(archive) = self.archive(&file.real) else { return false };
        let has_other_code = |binary: &Found| {
            binary.kind == Kind::Fat
                || self.packed(binary).is_ok_and(|binary| {
                    !binary.archives.contains(&file.real)
                        && !self.installed_targets(binary).is_empty()
                })
        };
        let owners = archive.owners();
        !owners.is_empty()
            && owners.iter().all(|(owner, targets)| {
                targets.iter().all(|target| archive.catalog.index.stamp(owner, target).is_some())
                    && self.binary_named_by(&file.real, owner).is_some_and(has_other_code)
            })
    }
}
