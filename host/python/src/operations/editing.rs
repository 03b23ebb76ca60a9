//! The operations that write archives, and change split binaries.

use kpack_host::ops::{
    self, CreateOptions, JoinOptions, NormalizeOptions, Reach, RelinkOptions, UpdateOptions,
};
use pyo3::prelude::*;

use crate::arguments::Arguments;

pub(super) fn create(arguments: &Arguments<'_>) -> PyResult<String> {
    let output = arguments.path("output")?;
    let objects = arguments.objects("objects")?;
    let mut options = CreateOptions::default();
    options.group = arguments.get("group")?;
    options.family = arguments.get("family")?;
    options.manifest = arguments.manifest()?;
    options.strip_debug = arguments.get("strip_debug")?;
    options.write = arguments.write_options()?;
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::create(&output, &objects, &options)
    })
}

pub(super) fn update(arguments: &Arguments<'_>) -> PyResult<String> {
    let archive = arguments.path("archive")?;
    let mut options = UpdateOptions::default();
    options.add = arguments.objects("add")?;
    options.replace = arguments.objects("replace")?;
    options.remove = arguments.names("remove")?;
    options.remove_from = arguments.selection("targets", Reach::Exactly)?;
    options.remove_targets =
        arguments.selection("remove_targets", Reach::Exactly)?.targets().to_vec();
    options.scheme = arguments.scheme()?;
    options.level = arguments.level()?;
    options.strip_debug = arguments.get("strip_debug")?;
    options.plain = arguments.get("plain")?;
    options.manifest = arguments.manifest()?;
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::update(&archive, &options)
    })
}

pub(super) fn relink(arguments: &Arguments<'_>) -> PyResult<String> {
    let paths = arguments.paths("paths")?;
    let mut options = RelinkOptions::default();
    options.search_paths = arguments.names("search_paths")?;
    options.any_hip = arguments.get("any_hip")?;
    options.shim = arguments.optional_path("shim")?;
    options.drop_signature = arguments.get("drop_signature")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::relink(&paths, &options)
    })
}

pub(super) fn normalize(arguments: &Arguments<'_>) -> PyResult<String> {
    let paths = arguments.paths("paths")?;
    let mut options = NormalizeOptions::default();
    options.dry_run = arguments.get("check")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::plan_normalize(&paths, &options)?.run()
    })
}

pub(super) fn join(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let mut options = JoinOptions::default();
    options.targets = arguments.selection("targets", Reach::Loadable)?;
    options.strip_debug = arguments.get("strip_debug")?;
    options.compress = arguments.compress()?;
    options.drop_signature = arguments.get("drop_signature")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::join(&path, &output, &options)
    })
}
