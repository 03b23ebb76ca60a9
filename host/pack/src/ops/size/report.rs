//! What `size` tells its caller.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kpack_install::json;
use kpack_install::note::Notes;
use serde::Serialize;

/// What bytes on disk are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    GpuCode,
    Database,
    HostCode,
    Other,
    /// A copy of another library or database file.
    Equal,
}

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
    /// How many they are.
    pub bytes: u64,
    /// How many objects, or instances of a kernel, they are spread over.
    pub count: u64,
}

/// Every byte that the input has on disk, or would have unpacked. A file with several names counts
/// once.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TreeSize {
    /// The sum of the next five.
    pub total_bytes: u64,
    /// GPU code as it is stored, in binaries, archives and loose files.
    pub gpu_code_bytes: u64,
    /// The files of kernel databases.
    pub database_bytes: u64,
    /// The rest of programs and libraries.
    pub host_code_bytes: u64,
    /// All other files.
    pub other_bytes: u64,
    /// Libraries and database files that are equal to one which is counted above.
    pub equal_bytes: u64,
    /// The GPU code by target. Its counts are of files.
    pub gpu_code: Vec<Share>,
    /// For each GPU, about what `slim` would leave, with no packing.
    pub after_slim: Vec<Share>,
}

/// Where the bytes go. Each list starts with the largest.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SizeReport {
    /// The bytes of all GPU code, once decoded.
    pub code_bytes: u64,
    /// The whole input, whichever targets were asked for.
    pub on_disk: TreeSize,
    /// By file.
    pub files: Vec<FileSize>,
    /// By target.
    pub targets: Vec<Share>,
    /// By section of the code objects.
    pub sections: Vec<Share>,
    /// The instructions by kernel, with the instances of one template together.
    pub kernels: Vec<Share>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
    /// The bytes on disk of each kind, file, target, section and, for instructions, kernel.
    #[serde(skip)]
    pub(super) stacks: BTreeMap<(Use, Vec<String>), u64>,
    /// What was read.
    #[serde(skip)]
    pub(super) input: PathBuf,
}
