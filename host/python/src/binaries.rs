//! Steps on one binary, for the package that stands in for AMD's.

use std::path::PathBuf;

use kpack_host::ops::one_binary;
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// A kernel name and its search paths.
type MarkerFields = (String, Vec<String>);

/// Whether it is a fat binary, and its marker.
#[pyfunction]
pub(crate) fn inspect_binary(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<(bool, Option<MarkerFields>)> {
    let facts = py.detach(|| one_binary::inspect(&path)).or_raise()?;
    Ok((facts.is_fat, facts.marker.map(|marker| (marker.kernel_name, marker.search_paths))))
}

/// The ID of each entry of each bundle.
#[pyfunction]
pub(crate) fn bundle_ids(py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
    py.detach(|| one_binary::bundle_ids(&path)).or_raise()
}

/// Writes a binary without its GPU code.
#[pyfunction]
pub(crate) fn offload_binary(
    py: Python<'_>,
    path: PathBuf,
    output: PathBuf,
    marker: Option<MarkerFields>,
) -> PyResult<()> {
    let marker = marker
        .map(|(kernel_name, search_paths)| one_binary::MarkerText { kernel_name, search_paths });
    py.detach(|| one_binary::plan_offload(&path, &output, marker)?.run()).or_raise()
}

/// The errors and the warnings about its structure.
#[pyfunction]
pub(crate) fn verify_binary(py: Python<'_>, path: PathBuf) -> PyResult<(Vec<String>, Vec<String>)> {
    let findings = py.detach(|| one_binary::verify(&path)).or_raise()?;
    Ok((findings.errors, findings.warnings))
}
