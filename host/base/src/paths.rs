//! Paths, as the file system resolves them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Resolves links in as much of the path as exists.
pub fn real_path(path: &Path) -> PathBuf {
    let existing = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    fs::canonicalize(existing).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => {
            // Behind `missing/..`, a name may exist again.
            let joined = real_path(parent).join(name);
            fs::canonicalize(&joined).unwrap_or(joined)
        }
        (Some(parent), None) => {
            let mut above = real_path(parent);
            above.pop();
            above
        }
        _ => path.to_owned(),
    })
}

/// Resolves the folders of many paths, each only once.
#[derive(Debug, Default)]
pub struct Places(HashMap<PathBuf, PathBuf>);

impl Places {
    /// The name that a rename to `path` replaces. A link in its last part is not followed.
    pub fn of(&mut self, path: &Path) -> PathBuf {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return real_path(path);
        };
        self.0.entry(folder.to_owned()).or_insert_with(|| real_path(folder)).join(name)
    }
}
