//! Whether binaries suit the HIP that they will meet, and have the shim if they need it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, Result};
use kpack_binary::shim::{Shim, is_from_shim, path_to_shim};
use kpack_binary::{Linkage, bundle};

use super::{Cause, Problem, Report};
use crate::any_hip;
use crate::hip_runtime::HipRuntime;
use crate::scan::{Found, Kind};

/// What a tree asks of HIP, gathered while it is scanned.
#[derive(Default)]
pub(super) struct Needs {
    split: Vec<PathBuf>,
    fat: Vec<PathBuf>,
    /// The symbolic links, by the real path that each leads to.
    links: HashMap<PathBuf, Vec<PathBuf>>,
    own_runtime: Option<HipRuntime>,
    shims: HashMap<PathBuf, Result<Arc<Shim>>>,
}

impl Needs {
    pub fn add(&mut self, found: &Found) {
        let path = found.path();
        if self.own_runtime.is_none() && HipRuntime::is_named(&path) {
            self.own_runtime = HipRuntime::read(&path).ok();
        }
        match found.kind {
            Kind::Split => self.split.push(path),
            Kind::Bundled => self.fat.push(path),
            Kind::Symlink(_) => self.links.entry(real_path(&path)).or_default().push(path),
            _ => {}
        }
    }

    /// A file that cannot be read is in the report already.
    pub fn check(mut self, named: &Path, report: &mut Report) {
        let mut without_shim = Vec::new();
        for binary in std::mem::take(&mut self.split) {
            let Ok(Some(linkage)) = Input::open(&binary).and_then(|input| Linkage::read(&input))
            else {
                continue;
            };
            if linkage.imports().any(is_from_shim) {
                report.problems.extend(self.check_shim(&binary, &linkage));
            } else if linkage.imports().any(|name| name == "__hipRegisterFatBinary") {
                without_shim.push(binary);
            }
        }
        let beside = || HipRuntime::in_folder(named.parent().filter(|_| !named.is_dir())?);
        let Some(runtime) = self.own_runtime.or_else(beside).or_else(HipRuntime::installed) else {
            return;
        };
        if let Some(first) = without_shim.first().filter(|_| !runtime.reads_archives) {
            let others = match without_shim.len() {
                1 => String::new(),
                count => format!(", like {} more split binaries,", count - 1),
            };
            report.notes.push(format!(
                "{}: it{others} needs a HIP with kpack support, and {runtime} has none; split with --any-hip, or run `kpack relink --any-hip`",
                first.display()
            ));
        }
        for binary in &self.fat {
            let bundles = Input::open(binary).and_then(|input| bundle::read_file(&Arc::new(input)));
            let versions = bundles.iter().flatten().filter_map(bundle::Bundle::compression_version);
            let unread =
                versions.max().filter(|version| !runtime.compressed_bundles().contains(version));
            if let Some(first) = unread.and_then(HipRuntime::first_to_read) {
                report.notes.push(format!(
                    "{}: its compressed bundles need HIP {first} or later, and {runtime} is older",
                    binary.display()
                ));
            }
        }
    }

    /// The dynamic linker starts from the folder of the name that it was given, even a link's.
    fn check_shim(&mut self, binary: &Path, linkage: &Linkage) -> Option<Problem> {
        let links = self.links.get(&real_path(binary)).cloned().unwrap_or_default();
        [binary.to_owned()].into_iter().chain(links).find_map(|name| {
            let message = match linkage.needed().find_map(path_to_shim) {
                Some(path) => self.fault_of(&name.with_file_name(path), linkage).err()?.to_string(),
                None => "it calls the shim, but no longer names it as a library that it needs".into(),
            };
            let hint = "a copy skipped the hidden .kpack folder, or the binary was moved; `kpack relink --any-hip` writes the shim again";
            Some(Problem::new(&name, Cause::MissingShim, format!("it does not start: {message}"), hint))
        })
    }

    fn fault_of(&mut self, path: &Path, linkage: &Linkage) -> Result<()> {
        let read = || any_hip::read_shim(path).map(Arc::new);
        let shim = self.shims.entry(real_path(path)).or_insert_with(read).clone()?;
        let lacking = linkage.imports().find(|name| is_from_shim(name) && !shim.exports(name));
        let cause = match lacking {
            _ if shim.machine != linkage.machine => "it is for another architecture".into(),
            Some(name) => format!("it is too old to have {name}"),
            None => return Ok(()),
        };
        Err(Error::malformed(cause).in_file(path))
    }
}
