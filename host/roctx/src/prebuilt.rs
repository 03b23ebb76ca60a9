//! The first tier: a roctx library that is installed, or a shim that was shipped.

use std::path::{Path, PathBuf};

use kpack_base::rocm;

use super::library::{Loadable, RoctxLibrary};
use super::sources::Sources;
use super::{Options, Trail};

/// One generation of roctx.
struct Generation {
    /// Versioned names come first, because only development packages have the bare one.
    names: &'static [&'static str],
    stem: &'static str,
    hint: &'static str,
}

const GENERATIONS: [Generation; 2] = [
    Generation {
        names: &[
            "librocprofiler-sdk-roctx.so.1",
            "librocprofiler-sdk-roctx.so.0",
            "librocprofiler-sdk-roctx.so",
        ],
        stem: "librocprofiler-sdk-roctx",
        hint: "install rocprofiler-sdk-roctx, or set ROCM_PATH to the ROCm that has it",
    },
    Generation {
        names: &["libroctx64.so.4", "libroctx64.so"],
        stem: "libroctx64",
        hint: "on a ROCm without rocprofiler-sdk, install roctracer",
    },
];

pub(super) fn find(
    options: &Options,
    sources: &Sources,
    trail: &mut Trail,
) -> Option<RoctxLibrary> {
    let installed = GENERATIONS.iter().find_map(|generation| installed(generation, options, trail));
    installed.or_else(|| shipped(options, sources, trail))
}

fn installed(
    generation: &Generation,
    options: &Options,
    trail: &mut Trail,
) -> Option<RoctxLibrary> {
    let linker_names = if options.ask_linker { generation.names } else { &[] };
    // A copy that the program or its profiler loaded is the one that is being traced.
    if let Some(library) = linker_names.iter().find_map(|name| RoctxLibrary::already_loaded(name)) {
        trail.log(format!("{} is loaded already", library.path.display()));
        return Some(library);
    }
    for folder in &options.library_folders {
        let mut paths = generation.names.iter().map(|name| folder.join(name));
        if let Some(library) = paths.find_map(|path| open(&path, RoctxLibrary::open_roctx, trail)) {
            return Some(library);
        }
    }
    for name in linker_names {
        match RoctxLibrary::on_linker_path(name) {
            Ok(library) => return Some(library),
            // If a dependency is what is absent, the message starts with that one's name.
            Err(cause) if cause.starts_with(&format!("{name}: cannot open")) => {}
            Err(cause) => note_unloadable(name.as_ref(), &cause, trail),
        }
    }
    let mut places = display_all(&options.library_folders);
    if options.ask_linker {
        places.push("the dynamic linker's path".into());
    }
    trail.miss(none_in(generation.stem, &places), generation.hint);
    None
}

/// A build of these sources that a packager has installed.
pub(super) fn shipped<L: Loadable>(
    options: &Options,
    sources: &Sources,
    trail: &mut Trail,
) -> Option<L> {
    let name = &sources.library_name();
    let folders = options.shim_prefixes.iter().flat_map(|prefix| rocm::children(prefix, "lib"));
    let mut paths = folders.map(|folder| folder.join("kpack").join(name));
    let library = paths.find_map(|path| open(&path, L::open, trail));
    if library.is_none() {
        let places: Vec<_> =
            options.shim_prefixes.iter().map(|prefix| prefix.join("lib*/kpack")).collect();
        trail.miss(none_in(name, &display_all(&places)), sources.project.packaging_hint);
    }
    library
}

fn open<L>(path: &Path, load: fn(&Path) -> Result<L, String>, trail: &mut Trail) -> Option<L> {
    path.symlink_metadata().ok()?;
    load(path).map_err(|cause| note_unloadable(path, &cause, trail)).ok()
}

fn note_unloadable(path: &Path, cause: &str, trail: &mut Trail) {
    let hint = "reinstall it, or add the folder of a library that it needs to LD_LIBRARY_PATH";
    trail.warn(format!("{} does not load: {cause}", path.display()), hint);
}

fn display_all(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.display().to_string()).collect()
}

fn none_in(name: &str, places: &[String]) -> String {
    match places {
        [] => format!("no place to look for {name}"),
        _ => format!("no usable {name} in {}", places.join(" or ")),
    }
}
