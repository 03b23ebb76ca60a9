//! Following a split binary's marker to a code object, as HIP asks for it.

mod build;
mod held;
mod options;
pub mod paths;
mod pattern;
mod plan;
mod pool;

use std::borrow::Cow;
use std::fmt::{self, Write as _};

use std::path::{self, Path};

pub use build::Expected;
use kpack_base::{Error, ErrorKind, InFile, Result, debug_log, ranges};
use kpack_core::search::Miss;
pub use options::LoaderOptions;
use plan::{Plan, Plans, Request, SearchLog, Step};
use pool::Pool;

use crate::archive::{Archive, Catalog};

/// Loads code objects for split binaries, and remembers where it found them.
///
/// One loader serves many threads. It keeps every table of contents and at most 64 open files.
/// Before it reports a failure it looks again, so it finds a package that was installed later.
///
/// ```
/// # let binary = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/archives/libhip.so");
/// # let marker = b"\x82\xabkernel_name\xadlib/libhip.so\xb2kpack_search_paths\x91\xaftest_zstd.kpack";
/// let loader = kpack_host::Loader::from_env();
/// let object = loader.load(marker, binary.as_ref(), 0, &["amdgcn-amd-amdhsa--gfx1101"])?;
/// assert!(object.starts_with(b"HIP_KERNEL_GFX1101_"));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Loader {
    options: LoaderOptions,
    plans: Plans,
    pool: Pool,
}

/// What a load would try.
#[derive(Debug)]
pub struct Resolution {
    /// The archives to ask, in order.
    pub steps: Vec<ResolvedStep>,
    /// A line for each path that was tried.
    pub tried: Vec<String>,
    /// The archives that are left out of `steps` because their code is from another build.
    pub other_builds: Vec<path::PathBuf>,
}

/// A candidate target, and an archive that declares it.
#[derive(Debug)]
pub struct ResolvedStep {
    /// The candidate.
    pub target: String,
    /// The archive's path.
    pub path: path::PathBuf,
    /// The archive's table of contents.
    pub catalog: std::sync::Arc<Catalog>,
}

/// A code object, and the entry that it came from.
#[derive(Debug)]
pub struct Loaded {
    /// The object.
    pub bytes: Vec<u8>,
    /// The entry's key.
    pub key: String,
    /// The entry's target.
    pub target: String,
    /// The archive's path.
    pub archive: path::PathBuf,
}

/// The entry that a load chose.
#[derive(Debug)]
pub enum Chosen {
    /// One that has been decoded now.
    New(Loaded),
    /// The one at this position among those that the caller has.
    Held(usize),
}

#[derive(Clone, Copy)]
struct FoundEntry<'a> {
    key: &'a str,
    target: &'a str,
    archive: &'a Archive,
}

/// Makes a load's result from the chosen entry. A plain load keeps only the bytes, and so copies
/// no name. An error makes the search move on.
trait Finish<T>: Fn(FoundEntry<'_>) -> Result<T> + Copy {}

impl<T, F: Fn(FoundEntry<'_>) -> Result<T> + Copy> Finish<T> for F {}

/// Why one step of a plan gave nothing.
enum StepFailure {
    Unopened(Error),
    /// The archive lacks the key, or is from another build.
    NoEntry,
    Damaged(Error),
}

/// The key of a binary's bundle in its archives.
pub fn key_of(kernel_name: &str, index: u32) -> String {
    let mut key = String::with_capacity(kernel_name.len() + 11);
    let _ = write!(key, "{kernel_name}#{index}");
    key
}

impl Loader {
    /// A loader with these settings.
    pub fn new(options: LoaderOptions) -> Self {
        crate::profiling::configure_from_env();
        Self { options, ..Self::default() }
    }

    /// A loader set by the `ROCM_KPACK_*` variables, which it reads now and never again.
    pub fn from_env() -> Self {
        Self::new(LoaderOptions::from_env())
    }

    /// The same for a program that may close any descriptor. It keeps none open.
    #[cfg(unix)]
    pub fn without_descriptors() -> Self {
        let mut loader = Self::from_env();
        loader.pool.opener = Some(kpack_base::input::Input::open_mapped);
        loader
    }

    /// Keeps the archives that a binary has now, whatever becomes of their files. Returns the targets
    /// that they are for, or `None` if this loader holds other versions of them.
    #[cfg(unix)]
    pub fn hold(&self, marker: &[u8], binary: &Path) -> Option<Vec<String>> {
        let Ok(marker) = kpack_core::marker::Marker::parse(marker) else { return Some(Vec::new()) };
        let paths = paths::SearchPaths::new(&self.options, &marker, binary);
        // Listing a folder for each of its thousands of binaries would take too long.
        let mut targets = Vec::from_iter(marker.stamps().map(|(target, _)| target.to_owned()));
        if targets.is_empty() {
            targets.extend(paths.installed_targets());
        }
        if targets.is_empty() {
            targets.push(String::new());
        }
        let mut held = Vec::new();
        for target in &targets {
            let archives = paths.archives(std::slice::from_ref(target)).into_iter().flatten();
            let inputs =
                archives.filter_map(|path| kpack_base::input::Input::open_mapped(&path).ok());
            held.extend(inputs.map(|input| (target.clone(), input.into())));
        }
        targets.retain(|target| held.iter().any(|(own, _)| own == target));
        self.pool.held.add(binary, held).then_some(targets)
    }

    /// Whether every load is refused.
    pub fn is_disabled(&self) -> bool {
        self.options.disabled
    }

    /// The code of bundle `index` of `binary`, for the first of `targets` that has any.
    ///
    /// The binary need not exist. The caller lists generic targets itself. A failure's text names
    /// each path tried and the targets that are installed.
    pub fn load(
        &self,
        marker: &[u8],
        binary: &Path,
        index: u32,
        targets: &[&str],
    ) -> Result<Vec<u8>> {
        self.load_as(marker, binary, index, targets, |entry: FoundEntry<'_>| self.fetch(entry))
    }

    /// Like [`Loader::load`], and also tells which entry of which archive was chosen. An entry
    /// that is among `held` is not decoded again.
    pub fn load_labelled(
        &self,
        marker: &[u8],
        binary: &Path,
        index: u32,
        targets: &[&str],
        held: &[Loaded],
    ) -> Result<Chosen> {
        self.load_as(marker, binary, index, targets, |entry: FoundEntry<'_>| {
            let FoundEntry { key, target, archive } = entry;
            let is_same = |object: &Loaded| object.key == key && object.target == target;
            if let Some(position) = held.iter().position(is_same) {
                return Ok(Chosen::Held(position));
            }
            Ok(Chosen::New(Loaded {
                bytes: self.fetch(entry)?,
                key: key.to_owned(),
                target: target.to_owned(),
                archive: archive.path().to_owned(),
            }))
        })
    }

    fn load_as<T>(
        &self,
        marker: &[u8],
        binary: &Path,
        index: u32,
        targets: &[&str],
        finish: impl Finish<T>,
    ) -> Result<T> {
        if self.options.disabled {
            self.log(format_args!("ROCM_KPACK_DISABLE is on"));
            return Err(Error::new(ErrorKind::NotImplemented, "ROCM_KPACK_DISABLE is on"));
        }
        // A relative path means another binary after `chdir`.
        let binary: Cow<'_, Path> = if binary.is_absolute() {
            binary.into()
        } else {
            path::absolute(Path::new(".").join(binary)).in_file(binary)?.into()
        };
        let request = Request { marker, binary: binary.as_os_str(), targets };
        let _range = ranges::enter("load", format_args!("{}#{index}", binary.display()));
        if let Some(plan) = self.plans.get(request) {
            let key = key_of(&plan.kernel_name, index);
            if let Some(object) =
                plan.steps.iter().find_map(|step| self.attempt(&plan, &key, step, finish).ok())
            {
                return Ok(object);
            }
        }
        let searched = self.search(request, index, finish).in_file(&binary);
        searched.inspect_err(|error| self.log(format_args!("{error}")))
    }

    /// What [`Loader::load`] would try for these targets, in order: each candidate, with the path
    /// and table of contents of an archive that declares it. Also a line for each path tried.
    pub fn resolve(&self, marker: &[u8], binary: &Path, targets: &[&str]) -> Result<Resolution> {
        let request = Request { marker, binary: binary.as_os_str(), targets };
        let (plan, search_log) = Plan::resolve(request, &self.options, &self.pool)?;
        // An archive that went unread may hold the code, so nothing may be called missing.
        if let Miss::Exhausted(error) = search_log.miss {
            return Err(error);
        }
        let mut resolution =
            Resolution { steps: Vec::new(), tried: search_log.tried, other_builds: Vec::new() };
        let first_key = key_of(&plan.kernel_name, 0);
        for step in &plan.steps {
            let path = self.pool.path(step.archive);
            let catalog = self.pool.catalog(step.archive);
            if step.admits(&plan.kernel_name, &catalog) {
                resolution.steps.push(ResolvedStep { target: step.target.clone(), path, catalog });
            } else if let Some(line) = self.other_build(&plan, &first_key, step) {
                resolution.tried.push(line);
                if !resolution.other_builds.contains(&path) {
                    resolution.other_builds.push(path);
                }
            }
        }
        Ok(resolution)
    }

    /// Resolves the request afresh, and keeps what is needed to explain a failure.
    fn search<T>(&self, request: Request<'_>, index: u32, finish: impl Finish<T>) -> Result<T> {
        let resolving = ranges::enter("resolve", request.binary.display());
        let (plan, mut search_log) = Plan::resolve(request, &self.options, &self.pool)?;
        drop(resolving);
        let key = key_of(&plan.kernel_name, index);
        self.log(format_args!("looking for {key} for {}", request.targets.join(", ")));
        for line in &search_log.tried {
            self.log(format_args!("{line}"));
        }
        let mut object = None;
        for step in &plan.steps {
            match self.attempt(&plan, &key, step, finish) {
                Ok(found) => {
                    object = Some(found);
                    break;
                }
                Err(failure) => self.note(failure, &plan, &key, step, &mut search_log),
            }
        }
        if !plan.incomplete {
            self.plans.put(request, plan);
        }
        object.ok_or_else(|| explain(&key, request.targets, search_log))
    }

    fn attempt<T>(
        &self,
        plan: &Plan,
        key: &str,
        step: &Step,
        finish: impl Finish<T>,
    ) -> Result<T, StepFailure> {
        let Step { target, archive, .. } = step;
        let has_entry = |catalog: &Catalog| {
            step.admits(&plan.kernel_name, catalog) && catalog.index.find(key, target).is_some()
        };
        let archive = self.pool.archive_if(*archive, has_entry).map_err(StepFailure::Unopened)?;
        let archive = archive.ok_or(StepFailure::NoEntry)?;
        finish(FoundEntry { key, target, archive: &archive }).map_err(StepFailure::Damaged)
    }

    fn fetch(&self, FoundEntry { key, target, archive }: FoundEntry<'_>) -> Result<Vec<u8>> {
        let object = archive.fetch(key, target)?;
        let size = object.len();
        let from = archive.path().display();
        self.log(format_args!("loaded {key} for {target} from {from}: {size} bytes"));
        Ok(object)
    }

    fn note(
        &self,
        failure: StepFailure,
        plan: &Plan,
        key: &str,
        step: &Step,
        search_log: &mut SearchLog,
    ) {
        match failure {
            StepFailure::Unopened(error) => search_log.note_unopened(error),
            StepFailure::NoEntry => {
                if let Some(line) = self.other_build(plan, key, step) {
                    self.log(format_args!("{line}"));
                    search_log.tried.push(line);
                    search_log.miss.note(Miss::OtherBuild);
                } else {
                    let path = self.pool.path(step.archive);
                    let line = format!("{}: has no {key} for {}", path.display(), step.target);
                    search_log.tried.push(line);
                    search_log.miss.note(Miss::NoKey);
                }
            }
            StepFailure::Damaged(error) => {
                // An archive has the key, so some shard was built for this target.
                search_log.only_for = None;
                self.log(format_args!("{error}"));
                search_log.tried.push(error.to_string());
                search_log.miss.note(match error.kind() {
                    ErrorKind::KernelNotFound => Miss::NoKey,
                    _ => Miss::Damaged(error),
                });
            }
        }
    }

    /// The line that says why a step's archive is from another build, if it is.
    fn other_build(&self, plan: &Plan, key: &str, step: &Step) -> Option<String> {
        let Step { target, archive, expected, .. } = step;
        let name = &plan.kernel_name;
        let reason = expected.objection(&self.pool.catalog(*archive).index, name, key, target)?;
        let path = self.pool.path(*archive);
        Some(format!("{}: its {name} for {target} is from another build: {reason}", path.display()))
    }

    fn log(&self, message: fmt::Arguments<'_>) {
        if self.options.debug {
            debug_log::write("kpack", &message.to_string());
        }
    }
}

/// The process is at fault, so the text names no missing archive or target.
fn explain_exhaustion(key: &str, targets: &[&str], error: &Error) -> Error {
    let cause = match error.kind() {
        ErrorKind::OutOfMemory => "the process is out of memory",
        _ => "the process has too many open files; raise its limit",
    };
    let text = format!("cannot load {key} for {}: {cause}\n  tried {error}", targets.join(", "));
    Error::new(error.kind(), text)
}

fn explain(key: &str, targets: &[&str], search_log: SearchLog) -> Error {
    let (kind, summary) = match &search_log.miss {
        Miss::NoArchive => (ErrorKind::ArchiveNotFound, "no archive was found"),
        Miss::NoTarget | Miss::NoKey if search_log.only_for.is_some() => {
            (ErrorKind::TargetNotFound, "the binary was not built for that target")
        }
        Miss::OtherBuild => (
            ErrorKind::KernelNotFound,
            "the archive is from another build; install the binary and its archives from one build",
        ),
        Miss::NoTarget => (ErrorKind::TargetNotFound, "no archive is for that target"),
        Miss::Exhausted(error) | Miss::Damaged(error) if error.is_exhaustion() => {
            return explain_exhaustion(key, targets, error);
        }
        Miss::Damaged(error) => (error.kind(), "its entry could not be fetched"),
        _ => (ErrorKind::KernelNotFound, "no archive has that key"),
    };
    let mut text = format!("cannot load {key} for {}: {summary}", targets.join(", "));
    for line in &search_log.tried {
        let _ = write!(text, "\n  tried {line}");
    }
    if let Some(targets) = &search_log.only_for {
        let _ = write!(text, "\n  built for: {targets}");
    }
    let mut installed = search_log.declared;
    installed.extend(search_log.paths.installed_targets());
    let installed = Vec::from_iter(installed).join(", ");
    let _ = write!(
        text,
        "\n  installed targets: {}",
        if installed.is_empty() { "none" } else { &installed }
    );
    Error::new(kind, text)
}
