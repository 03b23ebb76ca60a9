//! PyTorch's operators as ranges. This serves the Python package, and is no public API.

mod forwards;

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

pub use forwards::ForwardId;
use kpack_base::sys::ForkSafeMutex;

use crate::jit::Build;
use crate::library::{self, Loadable};
use crate::scope::{self, Opener, Place};
use crate::sources::{Project, SourceFile, Sources};
use crate::{Options, Roctx, Stats, Tier, Trail, jit, prebuilt};

const ABI: c_int = 1;
const BACKEND: &str = "torch";

static EXTENSION: Project = Project {
    noun: "extension",
    stem: "roctx_recordfn",
    files: [
        SourceFile {
            name: "roctx_recordfn.cpp",
            bytes: Cow::Borrowed(include_bytes!("extension/roctx_recordfn.cpp")),
        },
        SourceFile {
            name: "CMakeLists.txt",
            bytes: Cow::Borrowed(include_bytes!("extension/CMakeLists.txt")),
        },
    ],
    packaging_hint: "a packager can install one with CMake, so that users need no compiler",
    rebuild_with: "ROCM_KPACK_REBUILD_ROCTX=1",
};

/// The same as `Hooks` in the extension.
#[repr(C)]
struct Hooks {
    context: &'static Roctx,
    open: unsafe extern "C" fn(&Roctx, *const c_char, bool, u64, i64) -> u64,
    close: extern "C" fn(&Roctx, u64),
}

/// The extension, which stays loaded for good.
#[derive(Debug)]
pub struct Extension {
    /// Its file.
    pub path: PathBuf,
    set_hooks: unsafe extern "C" fn(Option<&'static Hooks>) -> bool,
}

impl Loadable for Extension {
    fn open(path: &Path) -> Result<Self, String> {
        let loaded = library::open_file(path)?;
        // SAFETY: the types repeat the extension's prototypes, and it is never unloaded.
        unsafe {
            library::check_abi(&loaded, "kpack_torch_abi", ABI)?;
            let set_hooks = *loaded.get("kpack_torch_set_hooks").map_err(library::cause)?;
            std::mem::forget(loaded);
            Ok(Self { path: path.to_owned(), set_hooks })
        }
    }

    fn path_mut(&mut self) -> &mut PathBuf {
        &mut self.path
    }
}

/// What a search for the extension found.
#[derive(Debug)]
pub struct Search {
    /// The tier that succeeded.
    pub tier: Tier,
    /// The fallback has none.
    pub extension: Option<Extension>,
    /// What was tried.
    pub trail: Trail,
}

/// Finds or builds the extension for `versions`, which is `py<X>.<Y>_torch<version>`. The process must
/// have loaded that torch.
pub fn find_or_build(options: &Options, versions: &str) -> Search {
    let sources = Sources::read(&EXTENSION, versions, options.sources.as_deref());
    let mut trail = Trail::default();
    let build = Build::allowed_by(options);
    let prebuilt = build.prebuilt(&mut trail, |trail| prebuilt::shipped(options, &sources, trail));
    let (tier, extension) = match prebuilt {
        Some(extension) => (Tier::Prebuilt, Some(extension)),
        None => match jit::find(options, &sources, build, &mut trail) {
            Some(extension) => (Tier::Jit, Some(extension)),
            None => (Tier::Fallback, None),
        },
    };
    Search { tier, extension, trail }
}

impl Extension {
    /// Sends every operator of this process to `roctx`, or stops. Returns whether that worked.
    pub fn send_to(&self, roctx: Option<Roctx>) -> bool {
        static ONE_AT_A_TIME: ForkSafeMutex<()> = ForkSafeMutex::new(());
        // An operator on another thread may use the hooks at any later time.
        let hooks = roctx.map(|roctx| {
            &*Box::leak(Box::new(Hooks { context: Box::leak(Box::new(roctx)), open, close }))
        });
        // SAFETY: the hooks live for ever, and the lock keeps calls apart.
        ONE_AT_A_TIME.with(|()| unsafe { (self.set_hooks)(hooks) })
    }
}

/// # Safety
/// `name` is a C string.
unsafe extern "C" fn open(
    roctx: &Roctx,
    name: *const c_char,
    is_backward: bool,
    thread: u64,
    number: i64,
) -> u64 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let forward = u64::try_from(number).ok().map(|number| ForwardId { thread, number });
    let opened = catch_unwind(AssertUnwindSafe(|| {
        let place = Place { file: if is_backward { "autograd" } else { "aten" }, line: 0 };
        let range = roctx.open_operator(&name, place, forward.filter(|_| is_backward));
        if let Some(forward) = forward.filter(|_| !is_backward && range != 0) {
            remember_forward(forward);
        }
        range
    }));
    opened.unwrap_or(0)
}

extern "C" fn close(roctx: &Roctx, range: u64) {
    let _ = catch_unwind(AssertUnwindSafe(|| roctx.close_range(range)));
}

/// Keeps this thread's stack for the backward operator of that forward one.
pub fn remember_forward(id: ForwardId) {
    scope::with_current(|stack| forwards::save(id, stack));
}

/// Ranges that are named by a number, for callers that cannot hold a guard. 0 is one that did not open.
impl Roctx {
    /// Like [`Roctx::scope_with_backend`].
    pub fn open_scope(&self, marker: &str, place: Place<'_>, backend: &str) -> u64 {
        scope::open(&self.0, marker, Opener::User(place), backend).unwrap_or(0)
    }

    /// A backward operator names its `forward`, and gets the scopes that were open around that.
    pub fn open_operator(&self, name: &str, place: Place<'_>, forward: Option<ForwardId>) -> u64 {
        let origin = forward.and_then(forwards::find);
        scope::open(&self.0, name, Opener::Operator(place, origin.as_ref()), BACKEND).unwrap_or(0)
    }

    /// Ends a range of this thread, and any still open inside it.
    pub fn close_range(&self, range: u64) {
        if range != 0 {
            scope::close(&self.0, range);
        }
    }

    /// Like [`Roctx::stats`], in any tier.
    pub fn counts(&self) -> Stats {
        self.0.counters.read()
    }
}
