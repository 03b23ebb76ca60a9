//! The first tier: a roctx library that is installed, or a shim that was shipped.

use std::path::{Path, PathBuf};

use kpack_base::rocm;

use super::library::{Interface, Library};
use super::{Options, Trail};

/// One generation of roctx.
struct Family {
    /// Versioned names come first, because only development packages have the bare one.
    names: &'static [&'static str],
    stem: &'static str,
    hint: &'static str,
}

const FAMILIES: [Family; 2] = [
    Family {
        names: &[
            "librocprofiler-sdk-roctx.so.1",
            "librocprofiler-sdk-roctx.so.0",
            "librocprofiler-sdk-roctx.so",
        ],
        stem: "librocprofiler-sdk-roctx",
        hint: "install rocprofiler-sdk-roctx, or set ROCM_PATH to the ROCm that has it",
    },
    Family {
        names: &["libroctx64.so.4", "libroctx64.so"],
        stem: "libroctx64",
        hint: "on a ROCm without rocprofiler-sdk, install roctracer",
    },
];

pub(super) fn find(options: &Options, shim_name: &str, trail: &mut Trail) -> Option<Library> {
    let installed = FAMILIES.iter().find_map(|family| installed(family, options, trail));
    installed.or_else(|| shipped(options, shim_name, trail))
}

fn installed(family: &Family, options: &Options, trail: &mut Trail) -> Option<Library> {
    let linker_names = if options.ask_linker { family.names } else { &[] };
    // A copy that the program or its profiler loaded is the one that is being traced.
    if let Some(library) = linker_names.iter().find_map(|name| Library::already_loaded(name)) {
        trail.log(format!("{} is loaded already", library.path.display()));
        return Some(library);
    }
    for folder in &options.library_folders {
        let mut paths = family.names.iter().map(|name| folder.join(name));
        if let Some(library) = paths.find_map(|path| open(&path, Interface::Roctx, trail)) {
            return Some(library);
        }
    }
    for name in linker_names {
        match Library::on_linker_path(name) {
            Ok(library) => return Some(library),
            // If a dependency is what is absent, the message starts with that one's name.
            Err(cause) if cause.starts_with(&format!("{name}: cannot open")) => {}
            Err(cause) => note_unloadable(name.as_ref(), &cause, trail),
        }
    }
    let mut places = display_all(&options.library_folders);
    places.extend(options.ask_linker.then(|| "the dynamic linker's path".into()));
    trail.miss(none_in(family.stem, &places), family.hint);
    None
}

fn shipped(options: &Options, shim_name: &str, trail: &mut Trail) -> Option<Library> {
    let folders = options.shim_prefixes.iter().flat_map(|prefix| rocm::children(prefix, "lib"));
    let mut paths = folders.map(|folder| folder.join("kpack").join(shim_name));
    let library = paths.find_map(|path| open(&path, Interface::Shim, trail));
    if library.is_none() {
        let places: Vec<_> = options.shim_prefixes.iter().map(|it| it.join("lib*/kpack")).collect();
        let hint = "a packager can install one with CMake, for a ROCm that has no shared roctx";
        trail.miss(none_in(shim_name, &display_all(&places)), hint);
    }
    library
}

fn open(path: &Path, interface: Interface, trail: &mut Trail) -> Option<Library> {
    path.symlink_metadata().ok()?;
    Library::open(path, interface).map_err(|cause| note_unloadable(path, &cause, trail)).ok()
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
