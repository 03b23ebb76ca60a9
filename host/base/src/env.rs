//! Environment variables.

use std::env;
use std::path::PathBuf;

use crate::sys;

/// A flag is on when it is not empty and does not start with `0`.
pub fn flag(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !matches!(value.as_encoded_bytes(), [] | [b'0', ..]))
}

/// A variable that is set and not empty. A set-uid process has none.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty() && !sys::is_privileged()).map(PathBuf::from)
}

/// The absolute folders of a path variable. Code is not loaded from the current folder.
pub fn path_list(name: &str) -> Vec<PathBuf> {
    let list = variable(name).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}
