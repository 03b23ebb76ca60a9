//! `kpack._native`, which the Python package in `../kpack` wraps in its public API.

mod archive;
mod arguments;
mod binaries;
#[cfg(target_os = "linux")]
mod capture;
mod errors;
mod operations;
mod ranges;
mod scanner;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::archive::{Archive, ArchiveWriter, compress};
    #[pymodule_export]
    use super::binaries::{bundle_ids, inspect_binary, offload_binary, verify_binary};
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use super::capture::Capture;
    #[pymodule_export]
    use super::operations::{keywords, operate};
    #[pymodule_export]
    use super::ranges::{Roctx, TorchExtension, remember_forward};
    #[pymodule_export]
    use super::scanner::scan;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, which takes over the process's signals. `relaunch` starts it again.
    #[pyfunction]
    fn command(py: Python<'_>, words: Vec<OsString>, relaunch: Vec<OsString>) -> u8 {
        py.detach(|| kpack_host::cli::main_in_host(words, relaunch))
    }
}
