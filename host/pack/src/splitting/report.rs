//! What a split tells its caller.

use crate::json;
use crate::note::Notes;
use crate::stripping::Stripped;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// What a split did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SplitReport {
    /// How many fat binaries were split.
    pub binaries: usize,
    /// Their size with the GPU code.
    pub bytes_before: u64,
    /// Their size without it.
    pub bytes_after: u64,
    /// The size of the shim, if they were attached to it.
    pub shim_bytes: u64,
    /// The archives, in order of their paths.
    pub archives: Vec<WrittenArchive>,
    /// Targets whose code was left out, as asked.
    pub dropped_targets: Vec<String>,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// Anything else that the user should hear.
    #[serde(flatten)]
    pub notes: Notes,
}

/// One archive of a split.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WrittenArchive {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The targets that it declares.
    pub targets: Vec<String>,
    /// How many entries it has.
    pub objects: usize,
    /// Their decoded size.
    pub code_bytes: u64,
    /// The file's size.
    pub bytes: u64,
}

impl WrittenArchive {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }
}
