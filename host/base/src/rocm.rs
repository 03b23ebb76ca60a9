//! Where ROCm's libraries may be, apart from the dynamic linker's path.

use std::fs;
use std::path::{Path, PathBuf};

use crate::env::{path_list, variable};

/// `ROCM_PATH`, or else `/opt/rocm`.
pub fn rocm_root() -> PathBuf {
    let given = variable("ROCM_PATH").and_then(|path| std::path::absolute(path).ok());
    given.unwrap_or_else(|| "/opt/rocm".into())
}

/// The `lib` of [`rocm_root`], whether it exists or not, then each `lib` of pip's ROCm.
pub fn rocm_library_folders() -> Vec<PathBuf> {
    let mut folders = vec![rocm_root().join("lib")];
    let packages =
        site_packages().into_iter().flat_map(|folder| children(&folder, "_rocm_sdk_core"));
    for folder in packages.filter_map(|package| package.join("lib").canonicalize().ok()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

/// Where a program would find one of ROCm's libraries, in order: under `ROCM_PATH` if that is set,
/// on the dynamic linker's path, in the active conda environment, and where ROCm installs itself.
pub fn library_search_path() -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(variable("ROCM_PATH").map(|root| root.join("lib")));
    folders.extend(path_list("LD_LIBRARY_PATH"));
    folders.extend(variable("CONDA_PREFIX").map(|prefix| prefix.join("lib")));
    // These files feed the dynamic linker's cache.
    for file in children("/etc/ld.so.conf.d".as_ref(), "") {
        let text = fs::read_to_string(file).unwrap_or_default();
        folders.extend(
            text.lines().map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from),
        );
    }
    folders.extend(["/usr/lib64", "/usr/lib"].map(PathBuf::from));
    folders.extend(rocm_library_folders());
    folders
}

/// The entries of `folder` whose names start with `prefix`, sorted.
pub fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Where Python would look for packages, worked out without starting it.
fn site_packages() -> Vec<PathBuf> {
    let python = path_list("PATH").into_iter().find(|folder| folder.join("python3").exists());
    let prefixes = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        python.and_then(|folder| Some(folder.parent()?.to_owned())),
        variable("HOME").map(|home| home.join(".local")),
        Some("/usr/local".into()),
        Some("/usr".into()),
    ];
    let installed = (prefixes.into_iter().flatten())
        .filter(|prefix| prefix.is_absolute())
        .flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")])
        .flat_map(|lib| children(&lib, "python3"))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    path_list("PYTHONPATH").into_iter().chain(installed).collect()
}
