//! How reports serialize what JSON has no form for.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use kpack_base::Error;
use serde::{Serialize, Serializer};

/// A path need not be UTF-8, and a report must not fail over that.
pub fn path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// The same for several.
pub fn paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// The same for one that may be absent.
pub fn optional_path<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

/// What is wrong with one file of an artifact.
#[derive(Serialize)]
struct ArtifactProblem<'a> {
    path: Option<Cow<'a, str>>,
    message: &'a str,
}

/// Each error as its path and its message.
pub fn errors<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(|error| ArtifactProblem {
        path: error.path().map(Path::to_string_lossy),
        message: error.cause(),
    }))
}
