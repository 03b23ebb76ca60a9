//! Writing, listing and comparing files.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The contents of files, by relative path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// What kpack keeps in an output folder. The `changes` suite examines it, and the others pass over it.
pub const LEDGER: &str = ".kpack-written";

/// Every regular file under `root`, but a [`LEDGER`].
pub fn files(root: &Path) -> Files {
    let mut files = Files::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let path = entry.path();
            let kind = entry.file_type().unwrap();
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() && !path.ends_with(LEDGER) {
                files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap());
            }
        }
    }
    files
}

/// Compares two sets of files without printing their bytes.
#[track_caller]
pub fn assert_same(got: &Files, expected: &Files) {
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(expected.keys()));
    for (path, bytes) in expected {
        assert!(got[path] == *bytes, "{} differs", path.display());
    }
}

/// Writes a file, and makes its folders.
pub fn put(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Sets the permission bits of a file or folder.
pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The sorted names in a folder, hidden ones too, but a [`LEDGER`].
pub fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.retain(|name| name != LEDGER);
    names.sort();
    names
}
