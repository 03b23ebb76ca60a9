//! The operations that make an install smaller.

use kpack_host::ops::{
    self, ArtifactOptions, PruneOptions, Reach, RecombineOptions, SlimOptions, WheelFormat,
    WheelOptions,
};
use pyo3::prelude::*;

use crate::arguments::Arguments;

pub(super) fn split(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let mut options = arguments.split_options()?;
    options.group = arguments.get("name")?;
    options.archive_dir = arguments.optional_path("archive_dir")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::split(&path, &output, &options)
    })
}

pub(super) fn pack_tree(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let family: String = arguments.get("family")?;
    let declared = arguments.selection("targets", Reach::Exactly)?;
    let mut options = arguments.split_options()?;
    options.targets = Default::default();
    options.group = arguments.get("group")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::plan_pack_tree(&path, &output, &family, declared.targets(), &options)?.run()
    })
}

pub(super) fn slim(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let kept = arguments.kept_targets()?;
    let mut options = SlimOptions::default();
    options.output = arguments.optional_path("output")?;
    options.dry_run = !arguments.get::<bool>("yes")? && options.output.is_none();
    options.compress = arguments.compress()?;
    options.strip_debug = arguments.get("strip_debug")?;
    options.debug_dir = arguments.optional_path("debug_dir")?;
    options.pack = arguments.get("pack")?;
    options.write = arguments.storage()?;
    options.shim = arguments.optional_path("shim")?;
    options.drop_signature = arguments.get("drop_signature")?;
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::slim(&path, &kept, &options)
    })
}

pub(super) fn prune(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let kept = arguments.kept_targets()?;
    let mut options = PruneOptions::default();
    options.dry_run = !arguments.get::<bool>("yes")?;
    options.threads = arguments.get("jobs")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::prune(&path, &kept, &options)
    })
}

pub(super) fn split_wheel(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let mut options = WheelOptions::new(
        arguments.get::<Option<String>>("device_package_prefix")?.unwrap_or_default(),
        arguments.get::<Option<String>>("overlay_root")?.unwrap_or_default(),
    );
    options.requires = arguments.names("device_requires_dist")?;
    options.format =
        if arguments.get("as_directories")? { WheelFormat::Directory } else { WheelFormat::Wheel };
    options.databases = arguments.databases()?.unwrap_or(options.databases);
    options.rocm_bootstrap = arguments.get("rocm_bootstrap")?;
    options.variant = arguments.get("generate_variant_wheel")?;
    options.variant_label = arguments.get("variant_label")?;
    options.tmp_dir = arguments.optional_path("tmp_dir")?;
    options.split = arguments.split_options()?;
    arguments.run(|progress| {
        options.split.progress = progress;
        ops::split_wheel(&path, &output, &options)
    })
}

pub(super) fn split_artifacts(arguments: &Arguments<'_>) -> PyResult<String> {
    let path = arguments.path("path")?;
    let output = arguments.path("output")?;
    let name: Option<String> = arguments.get("name")?;
    let mut options = ArtifactOptions::default();
    options.databases = arguments.databases()?.unwrap_or_default();
    options.host_target = arguments.get("host_target")?;
    options.split = arguments.split_options()?;
    arguments.run(|progress| {
        options.split.progress = progress;
        match name {
            Some(name) => ops::plan_split_artifact(&path, &name, &output, &options)?.run(),
            None => ops::plan_split_artifacts(&path, &output, &options)?.run(),
        }
    })
}

pub(super) fn recombine_artifacts(arguments: &Arguments<'_>) -> PyResult<String> {
    let shards = arguments.path("shards")?;
    let config = arguments.path("config")?;
    let output = arguments.path("output")?;
    let mut options = RecombineOptions::default();
    options.component = arguments.get("component")?;
    arguments.run(|progress| {
        options.progress = progress;
        ops::plan_recombine_artifacts(&shards, &config, &output, &options)?.run()
    })
}
