//! The loader's settings, and the environment variables that give them.

use std::env;
use std::ffi::OsStr;
use std::path::{self, PathBuf};

use kpack_base::env::flag;
use kpack_base::sys;
use kpack_core::search;

/// Where a [`Loader`](super::Loader) looks. The default follows markers and nothing else.
///
/// A path is an archive, a `.kpm` manifest or a directory of archives, and may hold `@GFXARCH@`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoaderOptions {
    /// If not empty, the only places to look: `ROCM_KPACK_PATH`.
    pub path: Vec<PathBuf>,
    /// Places to look before the marker's: `ROCM_KPACK_PATH_PREFIX`.
    pub path_prefix: Vec<PathBuf>,
    /// Refuse every load: `ROCM_KPACK_DISABLE`.
    pub disabled: bool,
    /// Log each step to standard error: `ROCM_KPACK_DEBUG`.
    pub debug: bool,
}

impl LoaderOptions {
    /// Reads the four variables. A set-uid process ignores the two paths, which would let its
    /// caller choose the code that it runs.
    pub fn from_env() -> Self {
        let paths = |name| match env::var_os(name) {
            Some(value) if !sys::is_privileged() => path_list(&value),
            _ => Vec::new(),
        };
        Self {
            path: paths("ROCM_KPACK_PATH"),
            path_prefix: paths("ROCM_KPACK_PATH_PREFIX"),
            disabled: flag("ROCM_KPACK_DISABLE"),
            debug: flag("ROCM_KPACK_DEBUG"),
        }
    }
}

/// Items become absolute now, so that a later `chdir` does not change their meaning.
fn path_list(value: &OsStr) -> Vec<PathBuf> {
    search::path_list(value.as_encoded_bytes(), sys::PATH_LIST_SEPARATOR)
        .map(sys::path_from_bytes)
        .map(|item| path::absolute(&item).unwrap_or(item))
        .collect()
}
