//! The second tier: a library from the cache, built first if that is allowed.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use super::cache::{Cache, Lock};
use super::failure::BuildFailure;
use super::library::Loadable;
use super::options::SWITCH_VARIABLE;
use super::sources::{Project, Sources};
use super::{Options, Trail, cmake, trust};

const CACHE_HINT: &str = "set XDG_CACHE_HOME to a folder that only you can write";

/// When CMake may run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Build {
    Never,
    IfNeeded,
    Always,
}

impl Build {
    /// For a search that may build.
    pub fn allowed_by(options: &Options) -> Self {
        if options.rebuild { Self::Always } else { Self::IfNeeded }
    }

    /// Searches the first tier, unless a new build is asked for.
    pub fn prebuilt<L>(
        self,
        trail: &mut Trail,
        search: impl FnOnce(&mut Trail) -> Option<L>,
    ) -> Option<L> {
        if self == Self::Always {
            trail.log("a rebuild was asked for, so nothing prebuilt or cached is tried".into());
            return None;
        }
        search(trail)
    }
}

pub(super) fn find<L: Loadable>(
    options: &Options,
    sources: &Sources,
    build: Build,
    trail: &mut Trail,
) -> Option<L> {
    let Some(folder) = &options.cache_folder else {
        trail
            .miss(format!("there is no cache folder for the {}", sources.project.noun), CACHE_HINT);
        return None;
    };
    let mut search = Search { options, sources, folder, trail };
    let found = match build {
        Build::Never => search.look(),
        Build::IfNeeded => search.look_or_build(),
        Build::Always => search.rebuild(),
    };
    found.unwrap_or_else(|error| {
        trail.warn(format!("cannot use the cache {}: {error}", folder.display()), CACHE_HINT);
        None
    })
}

struct Search<'a> {
    options: &'a Options,
    sources: &'a Sources,
    folder: &'a Path,
    trail: &'a mut Trail,
}

impl Search<'_> {
    /// Changes nothing, and says what a build would run into.
    fn look<L: Loadable>(&mut self) -> io::Result<Option<L>> {
        let cache = match Cache::open(self.folder, self.sources) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            cache => Some(cache?),
        };
        let hint = format!("set {SWITCH_VARIABLE}=build to build one with CMake");
        match cache.as_ref().and_then(cached) {
            Some(Ok(library)) => return Ok(Some(library)),
            Some(Err(message)) => self.trail.warn(message, &hint),
            None => self.trail.miss(
                format!("no {} is cached in {}", self.sources.project.noun, self.folder.display()),
                &hint,
            ),
        }
        self.cmake_if_ready(cache.as_ref());
        Ok(None)
    }

    fn look_or_build<L: Loadable>(&mut self) -> io::Result<Option<L>> {
        let cache = self.create_cache()?;
        if let Some(Ok(library)) = cached(&cache) {
            return Ok(Some(library));
        }
        let lock = cache.lock()?;
        // Whoever held the lock may have built it.
        match cached(&cache) {
            Some(Ok(library)) => return Ok(Some(library)),
            Some(Err(message)) => {
                cache.remove_library(&lock)?;
                self.trail.warn(message, "it was deleted, so that it is built again");
            }
            None => {}
        }
        self.build(&cache, &lock)
    }

    fn rebuild<L: Loadable>(&mut self) -> io::Result<Option<L>> {
        let cache = self.create_cache()?;
        let lock = cache.lock()?;
        cache.clear_failure(&lock)?;
        self.build(&cache, &lock)
    }

    fn create_cache(&self) -> io::Result<Cache> {
        trust::create_private_folder(self.folder)?;
        Cache::open(self.folder, self.sources)
    }

    /// CMake's path, if nothing stands in the way of a build.
    fn cmake_if_ready(&mut self, cache: Option<&Cache>) -> Option<PathBuf> {
        if let Some(folder) = &self.options.sources
            && !self.sources.are_whole()
        {
            let Project { noun, files: [source, build_file], .. } = self.sources.project;
            let message = format!("the {noun}'s sources are not in {}", folder.display());
            self.trail.miss(message, &format!("it needs {} and {}", source.name, build_file.name));
            return None;
        }
        let Some(cmake) = cmake::locate(&self.options.cmake) else {
            let message = format!("the program {} was not found", self.options.cmake.display());
            self.trail.miss(message, "install CMake, or set CMAKE to its path");
            return None;
        };
        if let Some(cache) = cache
            && let Some(failure) = cache.failure()
        {
            self.note_failure("an earlier build", &failure, cache);
            return None;
        }
        Some(cmake)
    }

    fn build<L: Loadable>(&mut self, cache: &Cache, lock: &Lock) -> io::Result<Option<L>> {
        let Some(cmake) = self.cmake_if_ready(Some(cache)) else { return Ok(None) };
        // CMake would remember what it found, or failed to find, last time.
        cache.remove_build_folder(lock)?;
        trust::create_private_folder(&cache.build_folder)?;
        let noun = self.sources.project.noun;
        self.trail.log(format!("building the {noun} with {}", cmake.display()));
        let failure = match cmake::build(&cmake, self.options, self.sources, &cache.build_folder) {
            Ok(Ok(built)) => {
                let built = rename_uniquely(&built)?;
                match L::open(&built) {
                    Ok(mut library) => {
                        cache.install(&built, lock)?;
                        library.path_mut().clone_from(&cache.library);
                        // Leftovers do no harm, and the next build removes them.
                        let _ = cache.remove_build_folder(lock);
                        return Ok(Some(library));
                    }
                    Err(cause) => {
                        BuildFailure::new("load", &format!("the new {noun} does not load"), &cause)
                    }
                }
            }
            Ok(Err(failure)) => failure,
            Err(error) => {
                let message = format!("the build in {} stopped: {error}", self.folder.display());
                self.trail.warn(message, "the next search that may build tries again");
                return Ok(None);
            }
        };
        self.note_failure("the build", &failure, cache);
        cache.record_failure(&failure, lock)?;
        Ok(None)
    }

    fn note_failure(&mut self, which: &str, failure: &BuildFailure, cache: &Cache) {
        let BuildFailure { kind, reason, hint, .. } = failure;
        self.trail.warn(
            format!("{which} failed ({kind}): {reason}; see {}", cache.failure_file.display()),
            &format!("{hint}, then run once with {}", self.sources.project.rebuild_with),
        );
    }
}

/// The cached library or what is wrong with it, if there is one.
fn cached<L: Loadable>(cache: &Cache) -> Option<Result<L, String>> {
    cache.library.symlink_metadata().ok()?;
    let trusted = trust::check_private(&cache.library).map_err(|error| error.to_string());
    let library = trusted.and_then(|()| L::open(&cache.library));
    Some(library.map_err(|cause| format!("{} does not load: {cause}", cache.library.display())))
}

/// The dynamic linker answers a path that it has seen with the library that it has, not the file.
fn rename_uniquely(built: &Path) -> io::Result<PathBuf> {
    static BUILDS: AtomicUsize = AtomicUsize::new(0);
    let unique = built.with_extension(format!("{}.so", BUILDS.fetch_add(1, Ordering::Relaxed)));
    fs::rename(built, &unique)?;
    Ok(unique)
}
