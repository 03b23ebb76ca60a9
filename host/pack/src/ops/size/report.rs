//! What `size` tells its caller.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kpack_install::json;
use kpack_install::note::Notes;
use serde::Serialize;

/// One file that holds GPU code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileSize {
    /// Where it is. A kernel database is one entry, for its folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The bytes that it takes on disk.
    pub bytes: u64,
    /// The bytes of its GPU code once decoded.
    pub code_bytes: u64,
}

/// The bytes of one target, section or kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// What they belong to.
    pub name: String,
    /// How many they are, once decoded.
    pub bytes: u64,
    /// How many objects, or instances of a kernel, they are spread over.
    pub count: u64,
}

/// Where the bytes go. Each list starts with the largest.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SizeReport {
    /// The bytes of all GPU code, once decoded.
    pub code_bytes: u64,
    /// By file.
    pub files: Vec<FileSize>,
    /// By target.
    pub targets: Vec<Share>,
    /// By section of the code objects.
    pub sections: Vec<Share>,
    /// The instructions by kernel, with the instances of one template together.
    pub kernels: Vec<Share>,
    /// What else the user should hear.
    #[serde(flatten)]
    pub notes: Notes,
    /// The bytes of each file, target, section and, for instructions, kernel.
    #[serde(skip)]
    pub(super) stacks: BTreeMap<Vec<String>, u64>,
}
