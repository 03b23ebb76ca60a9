//! Each operation's options, from the arguments of its Python function.

mod editing;
mod inspecting;
mod shrinking;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::Arguments;

/// Runs the operation of that name, and gives its report as JSON.
#[pyfunction]
pub(crate) fn operate(name: &str, arguments: Arguments<'_>) -> PyResult<String> {
    let operation = match name {
        "split" => shrinking::split,
        "pack_tree" => shrinking::pack_tree,
        "slim" => shrinking::slim,
        "prune" => shrinking::prune,
        "wheel.split" => shrinking::split_wheel,
        "artifacts.split" => shrinking::split_artifacts,
        "artifacts.recombine" => shrinking::recombine_artifacts,
        "artifacts.verify" => inspecting::verify_artifacts,
        "check" => inspecting::check,
        "scan" => inspecting::scan,
        "size" => inspecting::size,
        "diff" => inspecting::diff,
        "list" => inspecting::list,
        "kernels" => inspecting::kernels,
        "extract" => inspecting::extract,
        "unbundle" => inspecting::unbundle,
        "place" => inspecting::place,
        "trace.convert" => inspecting::convert_trace,
        "create" => editing::create,
        "update" => editing::update,
        "relink" => editing::relink,
        "normalize" => editing::normalize,
        "join" => editing::join,
        _ => return Err(PyValueError::new_err(format!("there is no operation {name}"))),
    };
    operation(&arguments)
}
