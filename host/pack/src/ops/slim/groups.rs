//! Naming the archives of a binary that is packed where it lies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Progress, Result};
use kpack_install::names::{ARCHIVE_FOLDER, group_of_file};
use kpack_install::targets::{TargetId, TargetKind};
use kpack_install::{Install, Listings};

/// The archives that an install has already.
pub(super) struct Groups {
    /// The real paths of those whose binaries have all been replaced.
    pub superseded: HashSet<PathBuf>,
    listings: Listings,
}

impl Groups {
    pub fn of(install: &Install, progress: &Progress) -> Result<Self> {
        let mut groups = Self { superseded: superseded_in(install), listings: Listings::default() };
        // Only the binaries beside one file can tell whether its old archives are still needed.
        let file = real_path(&install.path);
        if let Some(folder) = file.parent().filter(|_| !install.is_tree) {
            let own = groups.archives(&file, &group_of_file(&file));
            if !own.is_empty() {
                let all =
                    superseded_in(&Install::as_it_lies(folder, 0, progress)?.ignoring_variables());
                groups.superseded.extend(own.into_iter().filter(|archive| all.contains(archive)));
            }
        }
        Ok(groups)
    }

    /// The binary's own name, or `NAME~2` and so on while an earlier build still needs that.
    pub fn free_for(&mut self, binary: &Path) -> String {
        let name = group_of_file(binary);
        let mut groups =
            [name.clone()].into_iter().chain((2..).map(|count| format!("{name}~{count}")));
        let is_free = |group: &String| {
            self.archives(binary, group).iter().all(|archive| self.superseded.contains(archive))
        };
        groups.find(is_free).unwrap_or_default()
    }

    /// The files that a binary of this group would take for its archives.
    fn archives(&mut self, binary: &Path, group: &str) -> Vec<PathBuf> {
        let folder = real_path(&binary.with_file_name(ARCHIVE_FOLDER));
        let names = self.listings.starting_with(&folder, &format!("{group}_")).into_iter();
        let is_found = |name: &String| {
            let target = name[group.len() + 1..].strip_suffix(".kpack");
            target.is_some_and(|label| {
                label.starts_with("gfx") || TargetId::of_label(label).kind() != TargetKind::Other
            })
        };
        names.filter(is_found).map(|name| folder.join(name)).collect()
    }
}

fn superseded_in(install: &Install) -> HashSet<PathBuf> {
    let unneeded = install.unneeded_archives().into_iter();
    unneeded
        .filter(|archive| archive.is_superseded)
        .map(|archive| archive.file.real.clone())
        .collect()
}
