//! What the split of a wheel tells its caller.

use std::path::{Path, PathBuf};

use kpack_base::{InFile, Result};
use kpack_install::json;
use kpack_install::wheel::source::Source;
use kpack_pack::splitting::SplitReport;
use serde::Serialize;

/// What PyPI calls 100 MB: the largest file that it takes, unless a project has asked for more.
const PYPI_LIMIT: u64 = 100 << 20;

/// What [`split_wheel`](super::split_wheel) did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WheelReport {
    /// The new wheels: first the devices', then the host's.
    #[serde(serialize_with = "json::paths")]
    pub wheels: Vec<PathBuf>,
    /// The size of the input wheel, or of the files in the input folder.
    pub input_bytes: u64,
    /// The size of each of `wheels`, in the same order.
    pub sizes: Vec<WheelSize>,
    /// What a user downloads with each of the host wheel's device extras.
    pub downloads: Vec<WheelDownload>,
    /// What became of the binaries. An archive's path is the one that it has in its wheel.
    #[serde(flatten)]
    pub split: SplitReport,
}

/// The size of one new wheel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WheelSize {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Its size, or that of its files if it is a folder.
    pub bytes: u64,
    /// Whether it is a file over PyPI's default limit of 100 MB.
    pub over_pypi_limit: bool,
}

impl WheelSize {
    pub(super) fn of(path: &Path) -> Result<Self> {
        let bytes = bytes_at(path)?;
        Ok(Self {
            path: path.to_owned(),
            bytes,
            over_pypi_limit: bytes > PYPI_LIMIT && path.is_file(),
        })
    }
}

/// What installing one extra downloads, apart from other projects that it requires.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WheelDownload {
    /// The extra, such as `device-gfx1100`.
    pub extra: String,
    /// The size of the host wheel and of the device wheels that the extra requires.
    pub bytes: u64,
}

/// The size of a file, or of all files in a folder.
pub(super) fn bytes_at(path: &Path) -> Result<u64> {
    if path.is_dir() {
        return Ok(Source::open(path)?
            .members
            .iter()
            .filter(|member| !member.is_folder())
            .map(|member| member.size)
            .sum());
    }
    Ok(path.metadata().in_file(path)?.len())
}
