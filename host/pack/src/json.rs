//! How reports serialize what JSON has no form for.

use std::path::{Path, PathBuf};

use serde::Serializer;

/// A path need not be UTF-8, and a report must not fail over that.
pub(crate) fn path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

pub(crate) fn paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

pub(crate) fn optional_path<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match path {
        Some(path) => self::path(path, serializer),
        None => serializer.serialize_none(),
    }
}

pub(crate) fn errors<S: Serializer>(
    errors: &[kpack_base::Error],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(|error| {
        serde_json::json!({ "path": error.path().map(Path::to_string_lossy), "message": error.cause() })
    }))
}
