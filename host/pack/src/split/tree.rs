//! The fat binaries of scanned trees: planning them together, and writing their host halves.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{InFile, Result, sys};
use kpack_binary::shim::Shim;

use super::ARCHIVE_FOLDER;
use super::binary::{PlannedBinary, from_binary, kernel_name};
use crate::mirror::{self, Mirror};
use crate::scan::{Found, Kind};
use crate::{SplitOptions, any_hip};

/// How markers lead to the archives.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    /// The search path as seen from the tree's root.
    pub from_root: &'a str,
    /// Also search that path beside the binary, for installs that flatten the tree.
    pub also_beside: bool,
}

pub struct HostBinaries {
    shim: Option<Shim>,
    /// The shim's path from the root of a tree.
    shim_path: String,
    /// Each place that needs a copy of the shim, after its tree's prefix.
    shim_copies: BTreeSet<PathBuf>,
    /// The input's own files in those places.
    old_shims: BTreeSet<PathBuf>,
    pub notes: Vec<String>,
    pub planned: Vec<PlannedBinary>,
    /// The position in `planned` for every name of a fat binary.
    positions: HashMap<PathBuf, usize>,
}

impl HostBinaries {
    /// With `shim_group`, the shim is named after it.
    pub fn new(options: &SplitOptions, shim_group: Option<&str>) -> Result<Self> {
        Ok(Self {
            shim: any_hip::choose_shim(options.any_hip, options.shim.as_deref())?,
            shim_path: format!("{ARCHIVE_FOLDER}/{}", any_hip::shim_name(shim_group)),
            shim_copies: BTreeSet::new(),
            old_shims: BTreeSet::new(),
            notes: Vec::new(),
            planned: Vec::new(),
            positions: HashMap::new(),
        })
    }

    /// Plans each fat binary of one tree. Kernel names are paths in it, after `prefix`.
    pub fn plan(
        &mut self,
        tree: &[Found],
        prefix: &Path,
        pointer: Pointer<'_>,
        options: &SplitOptions,
    ) -> Result<()> {
        tree.iter().try_for_each(mirror::check_copyable)?;
        let links = links_by_target(tree);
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
            let linked = names.iter().filter_map(|found| links.get(&real_path(&found.path())));
            let all_names = names.iter().chain(linked.flatten()).map(|found| &*found.relative);
            self.attach_last(&Vec::from_iter(all_names), prefix)?;
        }
        for found in tree.iter().filter(|_| self.shim.is_some()) {
            if self.shim_copies.contains(&prefix.join(&found.relative)) {
                self.old_shims.insert(found.path());
            } else if found.kind == Kind::Split {
                let path = found.path();
                self.notes.push(format!("{}: split already, so copied as it is; `kpack relink --any-hip` attaches the shim", path.display()));
            }
        }
        Ok(())
    }

    /// `$ORIGIN` is the folder of the name that a library is opened by. If its names lie at
    /// several depths, no one path leads to the root from all, so each folder gets a shim.
    fn attach_last(&mut self, names: &[&Path], prefix: &Path) -> Result<()> {
        let (Some(shim), Some(binary)) = (&self.shim, self.planned.last_mut()) else {
            return Ok(());
        };
        let from_first = from_binary(names[0], &self.shim_path);
        if names.iter().all(|name| from_binary(name, &self.shim_path) == from_first) {
            self.shim_copies.insert(prefix.join(&self.shim_path));
            return binary.attach(shim, &from_first);
        }
        self.shim_copies
            .extend(names.iter().map(|name| prefix.join(name).with_file_name(&self.shim_path)));
        binary.attach(shim, &self.shim_path)
    }

    /// Writes the shim wherever a binary under `root` will look for it.
    pub fn write_shims(&self, root: &Path) -> Result<()> {
        let Some(shim) = &self.shim else { return Ok(()) };
        self.shim_copies.iter().try_for_each(|path| any_hip::write_shim(shim, &root.join(path)))
    }

    /// Writes a planned binary's host half, and copies anything else.
    pub fn write(&self, mirror: &mut Mirror, found: &Found, to: &Path) -> Result<()> {
        let from = found.path();
        match self.positions.get(&from).map(|&at| &self.planned[at]) {
            Some(binary) => {
                mirror.write(&from.metadata().in_file(&from)?, to, |file| binary.write_host(file))
            }
            None if self.old_shims.contains(&from) => Ok(()),
            None => mirror.copy(found, to),
        }
    }
}

/// The symbolic links of a tree, by the real path that each leads to.
fn links_by_target(tree: &[Found]) -> HashMap<PathBuf, Vec<&Found>> {
    let mut links = HashMap::<_, Vec<_>>::new();
    for link in tree.iter().filter(|found| matches!(found.kind, Kind::Symlink(_))) {
        links.entry(real_path(&link.path())).or_default().push(link);
    }
    links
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
