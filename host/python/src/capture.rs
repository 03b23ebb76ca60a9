//! Recording this process's GPU events.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kpack_host::trace;
use pyo3::prelude::*;

use crate::errors::OrRaise;

#[pyclass(frozen, module = "kpack._native")]
pub(crate) struct Capture(Mutex<Option<trace::Capture>>);

impl Capture {
    fn with<T>(&self, work: impl FnOnce(&mut Option<trace::Capture>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[pymethods]
impl Capture {
    #[new]
    fn start(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        // Were this left for later, it would send ranges back to the log of `kpack trace run`.
        kpack_host::configure_from_env();
        Ok(Self(Mutex::new(Some(py.detach(|| trace::Capture::start(&folder)).or_raise()?))))
    }

    fn warnings(&self) -> Vec<String> {
        self.with(|capture| capture.iter().flat_map(trace::Capture::warnings).cloned().collect())
    }

    /// Stops, and sends later ranges to `outer_log`, if a trace was being recorded before this one.
    fn stop(&self, py: Python<'_>, outer_log: Option<PathBuf>) -> PyResult<()> {
        let stopped = py.detach(|| self.with(Option::take).map(trace::Capture::stop).transpose());
        kpack_host::log_ranges_to(outer_log.as_deref());
        stopped.map(drop).or_raise()
    }
}
