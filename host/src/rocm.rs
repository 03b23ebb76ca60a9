//! Where ROCm's libraries may be, apart from the dynamic linker's path.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::sys;

/// A variable that is set and not empty. A set-uid process has none.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|it| !it.is_empty() && !sys::is_privileged()).map(PathBuf::from)
}

/// `ROCM_PATH`, or else `/opt/rocm`.
pub(crate) fn rocm_root() -> PathBuf {
    let given = variable("ROCM_PATH").and_then(|it| std::path::absolute(it).ok());
    given.unwrap_or_else(|| "/opt/rocm".into())
}

/// The `lib` of [`rocm_root`], whether it exists or not, then each `lib` of pip's ROCm.
pub(crate) fn rocm_library_folders() -> Vec<PathBuf> {
    let mut folders = vec![rocm_root().join("lib")];
    let packages = site_packages().into_iter().flat_map(|it| children(&it, "_rocm_sdk_core"));
    for folder in packages.filter_map(|it| it.join("lib").canonicalize().ok()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

/// The entries of `folder` whose names start with `prefix`, sorted.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|it| it.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|it| it.path())
        .collect();
    paths.sort();
    paths
}

/// The absolute folders of a path variable. Code is not loaded from the current folder.
pub(crate) fn path_list(name: &str) -> Vec<PathBuf> {
    let list = variable(name).unwrap_or_default();
    env::split_paths(&list).filter(|it| it.is_absolute()).collect()
}

/// Where Python would look for packages, worked out without starting it.
fn site_packages() -> Vec<PathBuf> {
    let python = path_list("PATH").into_iter().find(|it| it.join("python3").exists());
    let prefixes = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        python.and_then(|it| Some(it.parent()?.to_owned())),
        variable("HOME").map(|it| it.join(".local")),
        Some("/usr/local".into()),
        Some("/usr".into()),
    ];
    let installed = (prefixes.into_iter().flatten())
        .filter(|it| it.is_absolute())
        .flat_map(|it| [it.join("lib"), it.join("lib64")])
        .flat_map(|it| children(&it, "python3"))
        .flat_map(|it| [it.join("site-packages"), it.join("dist-packages")]);
    path_list("PYTHONPATH").into_iter().chain(installed).collect()
}
