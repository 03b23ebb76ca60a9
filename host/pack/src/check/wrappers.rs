//! Resolving every wrapper of every split binary, as HIP would.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, Result};
use kpack_binary::GpuCode;
use kpack_core::marker::Marker;
use kpack_core::target::Target;
use kpack_load::loader::key_of;
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Loader, LoaderOptions};

use super::archives::{Flaw, Verified, targets_with_code};
use super::{Binary, Cause, Problem, Report, diagnosis};
use crate::normalize_target;

/// A split binary, and what is installed where its marker leads.
pub(super) struct Split {
    pub path: PathBuf,
    marker: Vec<u8>,
    indices: Vec<u32>,
    pub kernel_name: String,
    pub search_paths: SearchPaths,
    archives: Vec<PathBuf>,
    pub installed: BTreeSet<String>,
}

pub(super) struct Binaries {
    loader: Loader,
    binaries: Vec<Split>,
}

/// Why a binary does not load on one GPU.
enum Failure {
    /// The loader finds nothing for these keys; `is_declared` if an archive is for that GPU.
    Missing {
        keys: Vec<String>,
        is_declared: bool,
        tried: Vec<String>,
    },
    NotACodeObject {
        key: String,
        archive: PathBuf,
    },
    /// The object's problem is in the report.
    Reported,
    Other(Error),
}

impl Split {
    fn read(path: &Path, options: &LoaderOptions) -> Result<Self> {
        let Some(GpuCode::Split(split)) = kpack_binary::inspect(&Input::open(path)?)? else {
            return Err(Error::refused("the file changed while it was being checked"));
        };
        let marker = Marker::parse(&split.marker)?;
        let search_paths = SearchPaths::new(options, &marker, path);
        let found = search_paths.installed_archives().into_iter().flatten();
        let archives: Vec<_> =
            found.filter(|path| path.exists()).map(|it| real_path(&it)).collect();
        let installed = targets_with_code(&archives);
        let kernel_name = marker.kernel_name().to_owned();
        let (marker, indices) = (split.marker, split.indices);
        Ok(Self {
            path: path.to_owned(),
            marker,
            indices,
            kernel_name,
            search_paths,
            archives,
            installed,
        })
    }
}

/// The GPUs that a target may mean: a real one states each feature that it has.
fn completions(target: &str) -> Vec<String> {
    let mut gpus = vec![target.to_owned()];
    for feature in ["sramecc", "xnack"].into_iter().filter(|feature| !target.contains(feature)) {
        let stated = |gpu: &String| [format!("{gpu}:{feature}+"), format!("{gpu}:{feature}-")];
        gpus.extend(gpus.iter().flat_map(stated).collect::<Vec<_>>());
    }
    gpus.iter().filter_map(|gpu| normalize_target(gpu).ok()).collect()
}

impl Binaries {
    pub fn read(paths: &[PathBuf], report: &mut Report) -> Self {
        let mut options = LoaderOptions::from_env();
        options.debug = false;
        if !paths.is_empty() && options.path.len() + options.path_prefix.len() > 0 {
            report.notes.push("ROCM_KPACK_PATH or its _PREFIX is set, and is followed".into());
        }
        if options.disabled {
            report.notes.push("ROCM_KPACK_DISABLE is on, so HIP would load nothing".into());
        }
        let read = |path: &PathBuf| {
            let damaged = |error| report.problems.push(Problem::damaged(path, &error));
            Split::read(path, &options).map_err(damaged).ok()
        };
        let binaries = paths.iter().filter_map(read).collect();
        Self { loader: Loader::new(options), binaries }
    }

    /// The real path of each archive that some marker leads to.
    pub fn installed_archives(&self) -> impl Iterator<Item = PathBuf> {
        self.binaries.iter().flat_map(|binary| binary.archives.iter().cloned())
    }

    pub fn check(&self, targets: &[String], verified: &Verified, report: &mut Report) {
        for binary in &self.binaries {
            let installed = Vec::from_iter(binary.installed.iter().cloned());
            let targets = if targets.is_empty() { &installed } else { targets };
            // Archives that are there but do not open are in the report already.
            if targets.is_empty() && binary.archives.is_empty() {
                report.problems.push(diagnosis::no_archive(binary, None, verified));
            }
            let loads = |target: &&String| self.check_target(binary, target, verified, report);
            let loads_on = targets.iter().filter(loads).cloned().collect();
            let (path, wrappers) = (binary.path.display().to_string(), binary.indices.len());
            report.binaries.push(Binary { path, wrappers, loads_on });
        }
    }

    /// Returns whether every wrapper loads on some GPU that the target may mean.
    fn check_target(
        &self,
        binary: &Split,
        target: &str,
        verified: &Verified,
        report: &mut Report,
    ) -> bool {
        let Err(mut failure) = self.load_all(binary, target, verified) else { return true };
        let (mut working, mut failing) = (Vec::new(), false);
        for gpu in completions(target).into_iter().skip(1) {
            match self.load_all(binary, &gpu, verified) {
                Ok(()) => working.push(gpu),
                Err(other) => {
                    failing |= gpu.contains("xnack") && gpu.contains("sramecc");
                    if matches!(failure, Failure::Missing { is_declared: false, .. })
                        && !matches!(other, Failure::Missing { is_declared: false, .. })
                    {
                        failure = other;
                    }
                }
            }
        }
        if let Some(gpu) = working.iter().min_by_key(|gpu| gpu.len()) {
            let path = binary.path.display();
            report.notes.extend(
                failing.then(|| format!("{path}: loads on {gpu}, but not on every {target}")),
            );
            return true;
        }
        let problem = match failure {
            Failure::Reported => return false,
            Failure::Other(error) => Problem::damaged(&binary.path, &error),
            Failure::Missing { keys, is_declared: true, tried } => {
                Problem { tried, ..diagnosis::missing_keys(binary, target, &keys) }
            }
            Failure::Missing { tried, .. } => {
                Problem { tried, ..diagnosis::no_archive(binary, Some(target), verified) }
            }
            Failure::NotACodeObject { key, archive } => {
                let message = format!("{key} for {target} is not an AMDGPU code object");
                Problem::new(&archive, Cause::WrongCode, message, "build the archive again")
            }
        };
        report.problems.push(Problem { target: Some(target.to_owned()), ..problem });
        false
    }

    fn load_all(&self, binary: &Split, gpu: &str, verified: &Verified) -> Result<(), Failure> {
        let generic = Target::parse(gpu).ok().and_then(|it| it.generic()).map(|it| it.to_string());
        let asked: Vec<_> = std::iter::once(gpu).chain(generic.as_deref()).collect();
        let found =
            self.loader.resolve(&binary.marker, &binary.path, &asked).map_err(Failure::Other)?;
        let real_paths: Vec<_> = found.steps.iter().map(|(_, path, _)| real_path(path)).collect();
        let mut keys = Vec::new();
        for &index in BTreeSet::from_iter(&binary.indices) {
            let key = key_of(&binary.kernel_name, index);
            let mut steps = found.steps.iter().zip(&real_paths);
            let Some(((target, ..), archive)) =
                steps.find(|((target, _, catalog), _)| catalog.index.find(&key, target).is_some())
            else {
                keys.push(key);
                continue;
            };
            match verified.flaws.get(&(archive.clone(), key.clone(), target.clone())) {
                Some(Flaw::Reported) => return Err(Failure::Reported),
                Some(Flaw::NotACodeObject) => {
                    return Err(Failure::NotACodeObject { key, archive: archive.clone() });
                }
                None => {}
            }
        }
        if keys.is_empty() {
            return Ok(());
        }
        Err(Failure::Missing { keys, is_declared: !found.steps.is_empty(), tried: found.tried })
    }
}
