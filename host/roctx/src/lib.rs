//! Ranges for AMD's profilers, through whichever roctx the machine has.
//!
//! The search has three [`Tier`]s and never fails: the last one needs nothing.
//!
//! ```
//! use kpack_host::roctx::{Options, Roctx};
//!
//! let roctx = Roctx::find(&Options::from_env());
//! println!("roctx tier: {}\n{}", roctx.tier(), roctx.trail());
//!
//! roctx.install(); // Loads now emit ranges too.
//! let _step = roctx.scope("warm up");
//! ```
//!
//! # The cache of built shims
//!
//! | In the cache | Is |
//! |---|---|
//! | `kpack_roctx-<tag>.so` | The shim. It is put there in one step, after it has loaded. If it stops loading, the next `build` replaces it |
//! | `kpack_roctx-<tag>.build-failed` | The reason for a failure, a hint and the last 20 lines of errors. While it exists, only a rebuild runs CMake. A missing or killed CMake leaves none |
//! | `cmake-build-<tag>` | The build folder, kept after a failure |
//! | `kpack_roctx-<tag>.lock` | Held during a build. Processes that start together wait, with no time limit, and share the one build |

mod backend;
mod cache;
mod cmake;
mod failure;
mod jit;
mod label;
mod library;
mod options;
mod prebuilt;
mod recorder;
mod scope;
mod sources;
mod stats;
#[doc(hidden)]
pub mod torch;
mod trail;
mod trust;

use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use backend::Backend;
pub use backend::Tier;
use jit::Build;
use kpack_base::env::flag;
use kpack_base::ranges::Profiler;
use kpack_base::{debug_log, ranges};
pub use options::Options;
use options::SWITCH_VARIABLE;
use scope::Opener;
#[doc(hidden)]
pub use scope::Place;
pub use scope::Scope;
pub use stats::Stats;
pub use trail::{Entry, Level, Trail};

/// The result of a search, which takes ranges. Clones share everything.
#[derive(Clone, Debug)]
pub struct Roctx(Arc<Backend>);

impl Roctx {
    /// Searches what is installed or cached. It starts no process and writes no file.
    pub fn find(options: &Options) -> Self {
        Self::search(options, Build::Never)
    }

    /// Like [`Roctx::find`], but runs CMake if that finds nothing or [`Options::rebuild`] is on.
    pub fn find_or_build(options: &Options) -> Self {
        Self::search(options, Build::allowed_by(options))
    }

    /// The fallback tier, without a search.
    pub fn fallback() -> Self {
        Self(Arc::new(Backend::new(Tier::Fallback, None, Trail::default())))
    }

    fn search(options: &Options, build: Build) -> Self {
        let mut trail = Trail::default();
        let sources = options.read_sources();
        let prebuilt = build.prebuilt(&mut trail, |trail| prebuilt::find(options, &sources, trail));
        let backend = if prebuilt.is_some() {
            Backend::new(Tier::Prebuilt, prebuilt, trail)
        } else if let Some(library) = jit::find(options, &sources, build, &mut trail) {
            Backend::new(Tier::Jit, Some(library), trail)
        } else {
            Backend::new(Tier::Fallback, None, trail)
        };
        Self(Arc::new(backend))
    }

    /// The tier that succeeded.
    pub fn tier(&self) -> Tier {
        self.0.tier
    }

    /// What the search tried, with a hint for each miss.
    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    /// The library in use: a path, or a name that the dynamic linker resolved.
    pub fn library(&self) -> Option<&Path> {
        self.0.library.as_ref().map(|library| library.path.as_path())
    }

    /// Opens a range on this thread, until the guard is dropped.
    ///
    /// Its text is the thread's whole stack of scopes: the markers, then where each was opened. It also
    /// goes into a trace that is being recorded.
    ///
    /// ```
    /// let roctx = kpack_host::roctx::Roctx::fallback();
    /// let _outer = roctx.scope("train");
    /// let _inner = roctx.scope("a/b");
    /// assert!(roctx.take_recorded()[1].starts_with("train/a%2Fb:#1@"));
    /// ```
    #[track_caller]
    pub fn scope(&self, marker: &str) -> Scope {
        self.scope_with_backend(marker, "")
    }

    /// Like [`Roctx::scope`], and the text ends in `|backend` unless that is empty.
    #[track_caller]
    pub fn scope_with_backend(&self, marker: &str, backend: &str) -> Scope {
        let caller = Location::caller();
        let place = Place { file: caller.file(), line: caller.line() };
        Scope::open(&self.0, marker, Opener::User(place), backend)
    }

    /// Sends the ranges of every load in this process here, in place of any other `Roctx`.
    pub fn install(&self) {
        ranges::with_profiler(|installed| installed.replace(self.0.clone()));
    }

    /// Undoes [`Roctx::install`], if this is the one installed. Open ranges still end.
    pub fn uninstall(&self) {
        ranges::with_profiler(|installed| installed.take_if(|profiler| self.is_same_as(profiler)));
    }

    /// Whether the ranges of loads come here.
    pub fn is_installed(&self) -> bool {
        ranges::with_profiler(|installed| {
            installed.as_ref().is_some_and(|profiler| self.is_same_as(profiler))
        })
    }

    fn is_same_as(&self, profiler: &Arc<dyn Profiler>) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.0), Arc::as_ptr(profiler))
    }

    /// Counts of the calls to the roctx library. The fallback has none.
    pub fn stats(&self) -> Option<Stats> {
        self.tier().is_native().then(|| self.0.counters.read())
    }

    /// Makes the fallback call these in place of recording. The native tiers never call them.
    ///
    /// A range that is open ends through the `pop` that goes with its `push`.
    ///
    /// ```
    /// let roctx = kpack_host::roctx::Roctx::fallback();
    /// roctx.set_callbacks(|text| eprintln!("begin {text}"), || eprintln!("end"));
    /// drop(roctx.scope("step"));
    /// ```
    pub fn set_callbacks(
        &self,
        push: impl Fn(&str) + Send + Sync + 'static,
        pop: impl Fn() + Send + Sync + 'static,
    ) {
        self.0.recorder.set_callbacks(Box::new(push), Box::new(pop));
    }

    /// The texts that the fallback recorded since the last call: the first 4,096.
    pub fn take_recorded(&self) -> Vec<String> {
        self.0.recorder.take()
    }
}

/// Installs the roctx library that the environment asks for. The program's own choice stands.
#[doc(hidden)]
pub fn install_if_requested() {
    if let Some(roctx) = requested_by_env() {
        ranges::with_profiler(|installed| {
            installed.get_or_insert_with(|| roctx.0.clone());
        });
    }
}

fn requested_by_env() -> Option<Roctx> {
    if !flag(SWITCH_VARIABLE) {
        return None;
    }
    let switch = kpack_base::env::variable(SWITCH_VARIABLE)?;
    let search = if switch.as_os_str() == "build" { Roctx::find_or_build } else { Roctx::find };
    let roctx = search(&Options::from_env());
    if flag("ROCM_KPACK_DEBUG") {
        debug_log::write("kpack: roctx", &roctx.trail().to_string());
    }
    // Nobody could read this recorder, so ranges stay off.
    roctx.tier().is_native().then_some(roctx)
}
