//! Ranges for roctx and for traces, and the extension that makes them of PyTorch's operators.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use kpack_host::roctx::torch::{self, ForwardId};
use kpack_host::roctx::{self, Options, Place, Stats, Trail};
use pyo3::prelude::*;

/// Each step's level, message and hint.
type Steps = Vec<(String, String, Option<String>)>;

fn steps(trail: &Trail) -> Steps {
    let entries = trail.entries().iter();
    entries
        .map(|entry| (entry.level.to_string(), entry.message.clone(), entry.hint.clone()))
        .collect()
}

#[pyclass(frozen, module = "kpack._native")]
pub(crate) struct Roctx(roctx::Roctx);

#[pymethods]
impl Roctx {
    /// `folders` are further ones that may hold a roctx library.
    #[new]
    fn find(py: Python<'_>, may_build: bool, folders: Vec<PathBuf>) -> Self {
        // Under `kpack trace run`, this opens the log.
        kpack_host::configure_from_env();
        let mut options = Options::from_env();
        options.library_folders.extend(folders);
        let search = if may_build { roctx::Roctx::find_or_build } else { roctx::Roctx::find };
        Self(py.detach(|| search(&options)))
    }

    /// The tier, the library and the trail.
    fn describe(&self) -> (String, Option<&std::path::Path>, Steps) {
        (self.0.tier().to_string(), self.0.library(), steps(self.0.trail()))
    }

    fn open_scope(&self, marker: &str, file: &str, line: u32, backend: &str) -> u64 {
        self.0.open_scope(marker, Place { file, line }, backend)
    }

    fn open_operator(&self, name: &str, file: &str, line: u32, forward: Option<u64>) -> u64 {
        self.0.open_operator(name, Place { file, line }, forward.map(forward_id))
    }

    fn close(&self, range: u64) {
        self.0.close_range(range);
    }

    fn counts(&self) -> HashMap<&'static str, u64> {
        let Stats { pushes, pops, user_scope_pushes, user_scope_pops, callback_errors, .. } =
            self.0.counts();
        HashMap::from([
            ("pushes", pushes),
            ("pops", pops),
            ("user_scope_pushes", user_scope_pushes),
            ("user_scope_pops", user_scope_pops),
            ("callback_errors", callback_errors),
        ])
    }

    fn take_recorded(&self) -> Vec<String> {
        self.0.take_recorded()
    }

    fn set_callbacks(&self, push: Py<PyAny>, pop: Py<PyAny>) {
        self.0.set_callbacks(
            move |text| call(&push, |push| push.call1((text,))),
            move || call(&pop, |pop| pop.call0()),
        );
    }
}

/// Nothing can take an exception from inside an operator, so it is only printed.
fn call(
    function: &Py<PyAny>,
    call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
) {
    Python::try_attach(|py| {
        if let Err(error) = call(function.bind(py)) {
            error.write_unraisable(py, Some(function.bind(py)));
        }
    });
}

/// The fallback counts its forward operators for all threads together. PyTorch has no thread 0.
fn forward_id(number: u64) -> ForwardId {
    ForwardId { thread: 0, number }
}

/// Keeps this thread's stack for the backward operators that will name `number`.
#[pyfunction]
pub(crate) fn remember_forward(number: u64) {
    torch::remember_forward(forward_id(number));
}

#[pyclass(frozen, module = "kpack._native")]
pub(crate) struct TorchExtension(torch::Search);

#[pymethods]
impl TorchExtension {
    #[new]
    fn find_or_build(
        py: Python<'_>,
        versions: &str,
        prefix: PathBuf,
        cmake_arguments: Vec<OsString>,
    ) -> Self {
        let mut options = Options::from_env();
        options.shim_prefixes.retain(|known| *known != prefix);
        options.shim_prefixes.insert(0, prefix);
        options.cmake_arguments = cmake_arguments;
        Self(py.detach(|| torch::find_or_build(&options, versions)))
    }

    /// The tier, the library and the trail.
    fn describe(&self) -> (String, Option<&PathBuf>, Steps) {
        let torch::Search { tier, extension, trail } = &self.0;
        (tier.to_string(), extension.as_ref().map(|extension| &extension.path), steps(trail))
    }

    /// Sends operators there, or stops for `None`. Returns whether that worked.
    fn send_to(&self, roctx: Option<&Roctx>) -> bool {
        self.0
            .extension
            .as_ref()
            .is_some_and(|extension| extension.send_to(roctx.map(|roctx| roctx.0.clone())))
    }
}
