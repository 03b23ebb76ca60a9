//! A resolved request: which archives to ask for which targets, in order.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use hashbrown::{DefaultHashBuilder, HashTable};
use kpack_base::sys::ForkSafeMutex;
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::marker::Marker;
use kpack_core::search::{self, Miss};
use kpack_core::target::Target;

use super::LoaderOptions;
use super::build::{Build, Expected};
use super::paths::SearchPaths;
use super::pool::{ArchiveId, KnownArchive, Pool};
use crate::archive::Catalog;

/// A candidate target, and an archive that declares it.
#[derive(Debug)]
pub(super) struct Step {
    pub target: String,
    pub archive: ArchiveId,
    pub expected: Expected,
    /// The table of contents that the plan saw, if that was of the binary's own build.
    admitted: Weak<Catalog>,
}

impl Step {
    fn new(kernel_name: &str, target: &str, expected: Expected, archive: &KnownArchive) -> Self {
        let is_admitted = expected.admits(&archive.catalog.index, kernel_name, target);
        let admitted = if is_admitted { Arc::downgrade(&archive.catalog) } else { Weak::new() };
        Self { target: target.to_owned(), archive: archive.id, expected, admitted }
    }

    /// Whether the binary may load from the archive as it is now. Stamps are compared again only
    /// if the file has changed since the plan was made.
    pub fn admits(&self, kernel_name: &str, catalog: &Catalog) -> bool {
        std::ptr::eq(self.admitted.as_ptr(), catalog)
            || self.expected.admits(&catalog.index, kernel_name, &self.target)
    }
}

/// What a load asks, but for the index. It is known by content: a marker's address may be reused.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Request<'a> {
    pub marker: &'a [u8],
    pub binary: &'a std::ffi::OsStr,
    pub targets: &'a [&'a str],
}

#[derive(Debug)]
pub(super) struct Plan {
    marker: Vec<u8>,
    binary: PathBuf,
    targets: Vec<String>,
    pub kernel_name: String,
    pub steps: Vec<Step>,
    /// Whether an archive went unread for want of memory or descriptors.
    pub incomplete: bool,
}

/// What a search met on its way, for the error and its text.
#[derive(Debug)]
pub(super) struct SearchLog {
    pub miss: Miss<Error>,
    pub tried: Vec<String>,
    pub paths: SearchPaths,
    pub declared: BTreeSet<String>,
    /// The targets that the binary was built for, if none of them is among the candidates.
    pub only_for: Option<String>,
}

impl SearchLog {
    /// An archive that does not open counts as absent, unless the process is to blame.
    pub fn note_unopened(&mut self, error: Error) {
        self.tried.push(match (error.kind(), error.path()) {
            (ErrorKind::FileNotFound, Some(path)) => format!("{}: not found", path.display()),
            _ => error.to_string(),
        });
        if error.is_exhaustion() {
            self.miss.note(Miss::Exhausted(error));
        }
    }
}

fn candidates(targets: &[&str]) -> Result<Vec<String>> {
    let targets = targets.iter().map(|text| Target::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let named = search::candidates(targets).filter(|target| !target.processor().is_empty());
    let mut seen = BTreeSet::new();
    Ok(named.map(|target| target.to_string()).filter(|id| seen.insert(id.clone())).collect())
}

impl Plan {
    /// Looks at the file system as it is now.
    pub fn resolve(
        request: Request<'_>,
        options: &LoaderOptions,
        pool: &Pool,
    ) -> Result<(Self, SearchLog)> {
        let marker = Marker::parse(request.marker)?;
        let candidates = candidates(request.targets)?;
        let build = Build::new(&marker, &candidates);
        let paths = SearchPaths::new(options, &marker, Path::new(request.binary));
        let mut files = paths.archives(&candidates);
        // Folders and manifests take a descriptor too.
        let ran_out = files.iter().any(|file| file.as_ref().is_err_and(Error::is_exhaustion));
        if ran_out && pool.close_idle() {
            files = paths.archives(&candidates);
        }
        for held in pool.held.paths_of(Path::new(request.binary), &candidates) {
            if !files.iter().flatten().any(|file| *file == held) {
                files.push(Ok(held));
            }
        }
        let mut log = SearchLog {
            miss: Miss::NoArchive,
            tried: Vec::new(),
            paths,
            declared: BTreeSet::new(),
            only_for: build.only_for(),
        };
        let mut opened = Vec::new();
        for file in files {
            match file.and_then(|path| Ok((pool.refresh(&path)?, path))) {
                Ok((archive, path)) => {
                    let declared: Vec<_> =
                        archive.catalog.index.targets().map(str::to_owned).collect();
                    log.tried.push(format!("{}: declares {}", path.display(), declared.join(", ")));
                    log.declared.extend(declared);
                    log.miss.note(Miss::NoTarget);
                    opened.push(archive);
                }
                Err(error) => log.note_unopened(error),
            }
        }
        let steps = candidates.iter().flat_map(|candidate| {
            let declaring = opened.iter().filter(|archive| archive.catalog.declares(candidate));
            // What `ROCM_KPACK_PATH` names is the user's choice, whichever build it is from.
            let expected = if options.path.is_empty() {
                build.expected(candidate)
            } else {
                Expected::Anything
            };
            let kernel_name = marker.kernel_name();
            declaring.map(move |archive| Step::new(kernel_name, candidate, expected, archive))
        });
        let plan = Self {
            marker: request.marker.to_owned(),
            binary: request.binary.into(),
            targets: request.targets.iter().map(|&target| target.to_owned()).collect(),
            kernel_name: marker.kernel_name().to_owned(),
            steps: steps.collect(),
            incomplete: matches!(log.miss, Miss::Exhausted(_)),
        };
        Ok((plan, log))
    }

    fn answers(&self, request: Request<'_>) -> bool {
        self.marker == request.marker
            && self.binary.as_os_str() == request.binary
            && self.targets == request.targets
    }
}

#[derive(Debug)]
struct CachedPlan {
    request_hash: u64,
    plan: Arc<Plan>,
}

/// The plans of earlier requests.
#[derive(Debug, Default)]
pub(super) struct Plans {
    table: ForkSafeMutex<HashTable<CachedPlan>>,
    hasher: DefaultHashBuilder,
}

impl Plans {
    pub fn get(&self, request: Request<'_>) -> Option<Arc<Plan>> {
        let hash = self.hasher.hash_one(request);
        self.table.with(|table| {
            Some(table.find(hash, |cached| cached.plan.answers(request))?.plan.clone())
        })
    }

    pub fn put(&self, request: Request<'_>, plan: Plan) {
        let hash = self.hasher.hash_one(request);
        self.table.with(|table| {
            let entry = table.entry(
                hash,
                |cached| cached.plan.answers(request),
                |cached| cached.request_hash,
            );
            entry.insert(CachedPlan { request_hash: hash, plan: Arc::new(plan) });
        });
    }
}
