//! The operations that look inside files, and change none of them.

use kpack_host::ops::{
    self, CheckOptions, DiffOptions, ExtractOptions, KernelsOptions, ListOptions, Notes,
    PlaceOptions, Reach, ScanOptions, SizeOptions, UnbundleOptions, VerifyOptions,
};
use kpack_host::trace::convert;
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::arguments::Arguments;
use crate::errors::OrRaise;

pub(super) fn check(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let mut options = CheckOptions::default();
    options.targets = arguments.selection("targets", Reach::Loadable)?;
    options.allow = arguments
        .names("allow")?
        .iter()
        .map(|cause| cause.parse().or_raise())
        .collect::<PyResult<_>>()?;
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::check(&path, &options)
    })
}

pub(super) fn verify_artifacts(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let mut options = VerifyOptions::default();
    arguments.run(|progress| {
        options.progress = progress;
        ops::verify_artifacts(&path, &options)
    })
}

pub(super) fn scan(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let mut options = ScanOptions::default();
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::scan(&path, &options)
    })
}

pub(super) fn size(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let picture = arguments.optional_path("svg")?;
    let mut options = SizeOptions::default();
    options.targets = arguments.selection("targets", Reach::WithVariants)?;
    arguments.run(|progress| {
        options.progress = progress;
        let report = ops::size(&path, &options)?;
        if let Some(file) = picture {
            ops::plan_size_picture(&report, &file)?.run()?;
        }
        Ok(report)
    })
}

pub(super) fn diff(arguments: &Arguments<'_>) -> PyResult<String> {
    let first = arguments.path("first")?;
    let second = arguments.path("second")?;
    let mut options = DiffOptions::default();
    options.targets = arguments.selection("targets", Reach::WithVariants)?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::diff(&first, &second, &options)
    })
}

pub(super) fn list(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let mut options = ListOptions::default();
    options.targets = arguments.selection("targets", Reach::WithVariants)?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::list(&path, &options)
    })
}

#[derive(Serialize)]
struct KernelsReport {
    objects: Vec<Box<RawValue>>,
    #[serde(flatten)]
    notes: Notes,
}

pub(super) fn kernels(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let mut options = KernelsOptions::default();
    options.filter = arguments.filter()?;
    arguments.run(|progress| {
        options.progress = progress;
        let mut objects = Vec::new();
        let notes = ops::kernels(&path, &options, |object| {
            objects.push(to_raw_value(&object).map_err(std::io::Error::from)?);
            Ok(())
        })?;
        Ok(KernelsReport { objects, notes })
    })
}

pub(super) fn extract(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let mut options = ExtractOptions::default();
    options.strip_debug = arguments.get("strip_debug")?;
    options.filter = arguments.filter()?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::extract(&path, &output, &options)
    })
}

pub(super) fn unbundle(arguments: &Arguments<'_>) -> PyResult<String> {
    let paths = arguments.paths("paths")?;
    let mut options = UnbundleOptions::default();
    options.folder = arguments.optional_path("output")?;
    options.processor = arguments.target("target")?;
    options.skip_host = arguments.get("skip_host")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::plan_unbundle(&paths, &options)?.run()
    })
}

pub(super) fn place(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let mut options = PlaceOptions::default();
    options.key = arguments.get("key")?;
    options.gpu = arguments.target("target")?;
    options.base = arguments.get("base")?;
    options.externals = arguments.get("define")?;
    arguments.run(|_| ops::plan_place(&path, &output, &options)?.run())
}

pub(super) fn convert_trace(arguments: &Arguments<'_>) -> PyResult<String> {
    let log = arguments.path("log")?;
    let output = arguments.path("output")?;
    let topology =
        arguments.optional_path("topology")?.unwrap_or_else(|| log.with_file_name("topology"));
    arguments.run(|progress| convert(&log, &topology, &output, &progress))
}
