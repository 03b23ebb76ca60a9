//! Paths, as the file system resolves them.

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
