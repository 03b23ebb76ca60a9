//! The operations that the package's functions run.

use std::path::PathBuf;

use kpack_host::cli::keywords::{self as definitions, Kind};
use kpack_host::ops::{self, NewObject, Notes, ObjectKernels, Selection};
use kpack_host::{Progress, Result, trace};
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::arguments::Arguments;
use crate::errors::wrong_usage;

/// Each entry has a function's name, the parameters that are written out in Python, its options
/// with the field that takes the progress, and its work. The keywords fill the options.
macro_rules! operations {
    ($($name:literal($($parameter:ident: $type:ty),*)
        $options:ident.$($progress:ident).+: $Options:ty => $work:expr;)*) => {
        /// Runs the operation of that name, and gives its report as JSON.
        #[pyfunction]
        pub(crate) fn operate(name: &str, arguments: Arguments<'_>) -> PyResult<String> {
            match name {
                $($name => {
                    $(let $parameter: $type = arguments.get(stringify!($parameter))?;)*
                    let mut $options: $Options = arguments.options()?;
                    arguments.run(|progress| {
                        $options.$($progress).+ = progress;
                        $work
                    })
                })*
                _ => Err(wrong_usage(format!("there is no operation {name}"))),
            }
        }

        fn definition(name: &str) -> PyResult<clap::Command> {
            match name {
                $($name => Ok(definitions::command::<$Options>()),)*
                _ => Err(wrong_usage(format!("there is no operation {name}"))),
            }
        }
    };
}

operations! {
    "split"(path: PathBuf, output: PathBuf) options.progress: ops::SplitOptions
        => ops::split(&path, &output, &options);
    "pack_tree"(path: PathBuf, output: PathBuf) options.split.progress: ops::PackTreeOptions
        => ops::plan_pack_tree(&path, &output, &options)?.run();
    "slim"(path: PathBuf, targets: Selection) options.progress: ops::SlimOptions
        => ops::slim(&path, &targets, &options);
    "prune"(path: PathBuf, targets: Selection) options.progress: ops::PruneOptions
        => ops::prune(&path, &targets, &options);
    "wheel.split"(path: PathBuf, output: PathBuf) options.split.progress: ops::WheelOptions
        => ops::split_wheel(&path, &output, &options);
    "artifacts.split"(path: PathBuf, output: PathBuf, name: Option<String>)
        options.split.progress: ops::ArtifactOptions => match name {
            Some(name) => ops::plan_split_artifact(&path, &name, &output, &options)?.run(),
            None => ops::plan_split_artifacts(&path, &output, &options)?.run(),
        };
    "artifacts.recombine"(shards: PathBuf, config: PathBuf, output: PathBuf)
        options.progress: ops::RecombineOptions
        => ops::plan_recombine_artifacts(&shards, &config, &output, &options)?.run();
    "artifacts.verify"(path: PathBuf) options.progress: ops::VerifyOptions
        => ops::verify_artifacts(&path, &options);
    "check"(path: PathBuf) options.progress: ops::CheckOptions => ops::check(&path, &options);
    "scan"(path: PathBuf) options.progress: ops::ScanOptions => ops::scan(&path, &options);
    "list"(path: PathBuf) options.progress: ops::ListOptions => ops::list(&path, &options);
    "kernels"(path: PathBuf) options.progress: ops::KernelsOptions => kernels(path, &options);
    "size"(path: PathBuf, svg: Option<PathBuf>) options.progress: ops::SizeOptions => {
        let report = ops::size(&path, &options)?;
        if let Some(file) = svg {
            ops::plan_size_picture(&report, &file, &options)?.run()?;
        }
        Ok(report)
    };
    "diff"(first: PathBuf, second: PathBuf) options.progress: ops::DiffOptions
        => ops::diff(&first, &second, &options);
    "extract"(path: PathBuf, output: PathBuf) options.progress: ops::ExtractOptions
        => ops::extract(&path, &output, &options);
    "unbundle"(paths: Vec<PathBuf>) options.progress: ops::UnbundleOptions
        => ops::plan_unbundle(&paths, &options)?.run();
    "place"(path: PathBuf, output: PathBuf) options.progress: ops::PlaceOptions
        => ops::plan_place(&path, &output, &options)?.run();
    "create"(output: PathBuf, objects: Vec<NewObject>) options.progress: ops::CreateOptions
        => ops::create(&output, &objects, &options);
    "update"(archive: PathBuf, add: Vec<NewObject>, replace: Vec<NewObject>)
        options.progress: ops::UpdateOptions => {
            (options.add, options.replace) = (add, replace);
            ops::update(&archive, &options)
        };
    "relink"(paths: Vec<PathBuf>) options.progress: ops::RelinkOptions
        => ops::relink(&paths, &options);
    "normalize"(paths: Vec<PathBuf>) options.progress: ops::NormalizeOptions
        => ops::plan_normalize(&paths, &options)?.run();
    "join"(path: PathBuf, output: PathBuf) options.progress: ops::JoinOptions
        => ops::join(&path, &output, &options);
    "trace.convert"(log: PathBuf, output: PathBuf, topology: Option<PathBuf>)
        options.progress: OnlyProgress => {
            let topology = topology.unwrap_or_else(|| log.with_file_name("topology"));
            trace::convert(&log, &topology, &output, &options.progress)
        };
}

#[derive(clap::Args)]
struct OnlyProgress {
    #[arg(skip)]
    progress: Progress,
}

/// Each keyword of an operation: its name, its default as a Python literal, and its help.
#[pyfunction]
pub(crate) fn keywords(name: &str) -> PyResult<Vec<(String, Option<String>, String)>> {
    let describe = |flag: &clap::Arg| {
        let mut help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let choices = flag.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
        match Kind::of(flag) {
            Kind::Switch { default: true } => help.insert_str(0, "If false: "),
            Kind::Text if !choices.is_empty() => help += &format!(": {}", choices.join(", ")),
            _ => {}
        }
        (flag.get_id().to_string(), definitions::default(flag), help)
    };
    Ok(definitions::flags(&definition(name)?).map(describe).collect())
}

/// The kernels of a file or tree.
#[derive(Serialize)]
struct KernelsReport {
    objects: Vec<SerializedKernels>,
    #[serde(flatten)]
    notes: Notes,
}

/// An [`ObjectKernels`] is only lent, so each is serialized as it comes.
type SerializedKernels = Box<RawValue>;

fn kernels(path: PathBuf, options: &ops::KernelsOptions) -> Result<KernelsReport> {
    let mut objects = Vec::new();
    let notes = ops::kernels(&path, options, |object: ObjectKernels<'_>| {
        objects.push(to_raw_value(&object).map_err(std::io::Error::from)?);
        Ok(())
    })?;
    Ok(KernelsReport { objects, notes })
}
