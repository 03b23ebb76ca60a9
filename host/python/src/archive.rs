//! Reading and writing one archive.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kpack_host::WriteOptions;
use kpack_host::cli::flags::SCHEMES;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arguments::Arguments;
use crate::errors::{OrRaise, wrong_usage};

/// A key, a target, the ordinal, the decoded size and the metadata.
type EntryFields<'a> = (&'a str, &'a str, u64, u64, &'a [u8]);

#[pyclass(frozen, module = "kpack._native")]
pub(crate) struct Archive(kpack_host::Archive);

#[pymethods]
impl Archive {
    #[new]
    fn open(py: Python<'_>, arguments: Arguments<'_>) -> PyResult<Self> {
        let path: PathBuf = arguments.get("path")?;
        py.detach(|| kpack_host::Archive::open(path)).map(Self).or_raise()
    }

    /// The group, the family, the compression and the targets.
    fn labels(&self) -> (&str, &str, &str, Vec<&str>) {
        let index = self.0.index();
        let known = SCHEMES.into_iter().find(|&(scheme, ..)| scheme == index.scheme());
        let compression = known.map_or(index.scheme().name(), |(_, name, _)| name);
        (index.group(), index.family(), compression, index.targets().collect())
    }

    fn entries(&self) -> PyResult<Vec<EntryFields<'_>>> {
        let entries = self.0.index().entries().map(|entry| {
            let size = entry.size.map_or_else(|| self.0.object_size(entry.key, entry.target), Ok);
            Ok((entry.key, entry.target, entry.ordinal, size.or_raise()?, entry.metadata))
        });
        entries.collect()
    }

    fn count(&self) -> usize {
        self.0.index().entries().len()
    }

    fn has(&self, key: &str, target: &str) -> bool {
        self.0.index().find(key, target).is_some()
    }

    fn fetch<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        target: &str,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let size = self.0.object_size(key, target).or_raise()?;
        PyBytes::new_with(py, usize::try_from(size)?, |object| {
            py.detach(|| self.0.fetch_into(key, target, object)).map(drop).or_raise()
        })
    }
}

/// It holds nothing once it is finished or abandoned.
#[pyclass(frozen, module = "kpack._native")]
pub(crate) struct ArchiveWriter(Mutex<Option<kpack_host::ArchiveWriter>>);

impl ArchiveWriter {
    /// Waits for the writer without the GIL, which its holder may need.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<kpack_host::ArchiveWriter>) -> Option<kpack_host::Result<T>>
        + Send,
    ) -> PyResult<T> {
        let result = py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)));
        result.ok_or_else(|| wrong_usage("the writer is closed"))?.or_raise()
    }
}

#[pymethods]
impl ArchiveWriter {
    #[new]
    fn create(py: Python<'_>, arguments: Arguments<'_>) -> PyResult<Self> {
        let path: PathBuf = arguments.get("path")?;
        let group: String = arguments.get("group")?;
        let family: String = arguments.get("family")?;
        let options = arguments.options()?;
        let created =
            py.detach(|| kpack_host::ArchiveWriter::create(&path, &group, &family, &options));
        let targets: Vec<String> = arguments.get("targets")?;
        let mut writer = created.or_raise()?;
        targets.iter().for_each(|target| writer.declare(target));
        Ok(Self(Mutex::new(Some(writer))))
    }

    fn add(&self, py: Python<'_>, key: &str, target: &str, code: &[u8]) -> PyResult<()> {
        self.with(py, |writer| Some(writer.as_mut()?.add(key, target, code)))
    }

    /// Adds to a plain archive what `compress` gave for an object of `size` bytes.
    fn add_stored(
        &self,
        py: Python<'_>,
        key: &str,
        target: &str,
        stored: &[u8],
        size: u64,
        metadata: &[u8],
    ) -> PyResult<()> {
        self.with(py, |writer| {
            Some(writer.as_mut()?.add_stored(key, target, stored, size, metadata))
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |writer| Some(writer.take()?.finish()))
    }

    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |writer| {
            *writer = None;
            Some(Ok(()))
        })
    }
}

/// One zstd frame, as a plain archive stores it.
#[pyfunction]
pub(crate) fn compress(py: Python<'_>, code: &[u8], level: i32) -> PyResult<Vec<u8>> {
    let mut options = WriteOptions::default();
    options.level = Some(level);
    options.plain = true;
    py.detach(|| kpack_host::ArchiveWriter::stored_form(code, &options)).or_raise()
}
