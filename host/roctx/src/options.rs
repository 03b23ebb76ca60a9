//! Where the search looks, and the environment variables that say so.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kpack_base::env::flag;
use kpack_base::{rocm, sys};

use super::sources::Sources;
use super::trust;

/// Turns on the ranges of loads: `1` finds roctx, and `build` may also build the shim.
pub(super) const SWITCH_VARIABLE: &str = "ROCM_KPACK_ROCTX";
const REBUILD_VARIABLE: &str = "ROCM_KPACK_REBUILD_ROCTX";

/// Where [`Roctx`](super::Roctx) looks. Start from [`Options::from_env`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Folders that may hold a roctx library: `$ROCM_PATH/lib`, then those of pip's ROCm.
    pub library_folders: Vec<PathBuf>,
    /// Also ask the dynamic linker, for a roctx that is loaded already or is on its path.
    pub ask_linker: bool,
    /// Prefixes whose `lib*/kpack` may hold a shipped shim: kpack's own, then `ROCM_PATH`.
    pub shim_prefixes: Vec<PathBuf>,
    /// Where built shims are kept: `kpack/roctx` in `XDG_CACHE_HOME`, or else in `~/.cache`.
    pub cache_folder: Option<PathBuf>,
    /// A path, or a name to look up on `PATH`: `CMAKE`, or else `cmake`.
    pub cmake: PathBuf,
    /// More arguments for CMake's configure step.
    pub cmake_arguments: Vec<OsString>,
    /// A folder with `kpack_roctx.cpp` and `CMakeLists.txt`, in place of the built-in ones.
    pub sources: Option<PathBuf>,
    /// Where building is allowed, build whatever is installed or cached:
    /// `ROCM_KPACK_REBUILD_ROCTX`.
    pub rebuild: bool,
}

impl Options {
    /// Reads the environment. A set-uid process ignores it, and so has no cache.
    pub fn from_env() -> Self {
        let folder = |name| kpack_base::env::variable(name).filter(|path| path.is_absolute());
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        Self {
            library_folders: rocm::rocm_library_folders(),
            ask_linker: cfg!(unix),
            shim_prefixes: own_prefix().into_iter().chain([rocm::rocm_root()]).collect(),
            cache_folder: caches.map(|caches| caches.join("kpack/roctx")),
            cmake: kpack_base::env::variable("CMAKE").unwrap_or_else(|| "cmake".into()),
            cmake_arguments: Vec::new(),
            sources: None,
            rebuild: flag(REBUILD_VARIABLE) && !sys::is_privileged(),
        }
    }

    /// What a shim must be built for: `abi<version>_<target>_src<fingerprint of its sources>`.
    ///
    /// ```
    /// assert!(kpack_host::roctx::Options::from_env().tag().starts_with("abi1_"));
    /// ```
    pub fn tag(&self) -> String {
        self.read_sources().tag
    }

    pub(super) fn read_sources(&self) -> Sources {
        Sources::of_shim(self.sources.as_deref())
    }
}

/// The parent of the `bin`, `lib*` or `lib/<triple>` that holds this code.
fn own_prefix() -> Option<PathBuf> {
    static IN_THIS_BINARY: u8 = 1;
    let (binary, _) = sys::binary_containing((&raw const IN_THIS_BINARY).addr()).ok()?;
    let is_standard = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        name == b"bin" || name.starts_with(b"lib")
    };
    let prefix = binary.ancestors().skip(1).take(2).find(is_standard)?.parent()?;
    // Anyone could add a `lib` beside `/tmp/bin`, or link a set-uid program into their own tree.
    (!trust::is_open_to_all(prefix) && !sys::is_privileged()).then(|| prefix.to_owned())
}
