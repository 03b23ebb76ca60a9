//! The fat binaries of scanned trees: planning them together, and writing their host halves.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kpack_base::{InFile, Result, sys};

use super::binary::{PlannedBinary, from_binary, kernel_name};
use crate::SplitOptions;
use crate::mirror::{
    Mirror, {self},
};
use crate::scan::{Found, Kind};

/// How markers lead to the archives.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    /// The search path as seen from the tree's root.
    pub from_root: &'a str,
    /// Also search that path beside the binary, for installs that flatten the tree.
    pub also_beside: bool,
}

#[derive(Default)]
pub struct HostBinaries {
    pub planned: Vec<PlannedBinary>,
    /// The position in `planned` for every name of a fat binary.
    positions: HashMap<PathBuf, usize>,
}

impl HostBinaries {
    /// Plans each fat binary of one tree. Kernel names are paths in it, after `prefix`.
    pub fn plan(
        &mut self,
        tree: &[Found],
        prefix: &Path,
        pointer: Pointer<'_>,
        options: &SplitOptions,
    ) -> Result<()> {
        tree.iter().try_for_each(mirror::check_copyable)?;
        for names in group_hard_links(tree)? {
            // One marker serves every name, at whatever depth.
            let mut paths = Vec::new();
            for path in names.iter().map(|found| from_binary(&found.relative, pointer.from_root)) {
                if !paths.contains(&path) {
                    paths.push(path);
                }
            }
            let name = kernel_name(&prefix.join(&names[0].relative));
            let fallback = pointer.also_beside.then_some(pointer.from_root);
            self.positions.extend(names.iter().map(|found| (found.path(), self.planned.len())));
            self.planned.push(PlannedBinary::new(
                &names[0].path(),
                name,
                paths,
                fallback,
                options,
            )?);
        }
        Ok(())
    }

    /// Writes a planned binary's host half, and copies anything else.
    pub fn write(&self, mirror: &mut Mirror, found: &Found, to: &Path) -> Result<()> {
        let from = found.path();
        match self.positions.get(&from).map(|&at| &self.planned[at]) {
            Some(binary) => {
                mirror.write(&from.metadata().in_file(&from)?, to, |file| binary.write_host(file))
            }
            None => mirror.copy(found, to),
        }
    }
}

fn group_hard_links(tree: &[Found]) -> Result<Vec<Vec<&Found>>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for found in tree.iter().filter(|found| found.kind == Kind::Bundled) {
        let id = sys::shared_file_id(&found.path().metadata().in_file(found.path())?);
        let at = id.map_or(groups.len(), |id| *positions.entry(id).or_insert(groups.len()));
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(found);
    }
    Ok(groups)
}
