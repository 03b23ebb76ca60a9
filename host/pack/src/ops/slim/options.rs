//! How to slim, and what comes of it.

use crate::writer::WriteOptions;
use std::path::PathBuf;

use kpack_base::Progress;
use serde::Serialize;

use crate::json;
use crate::note::Notes;
use crate::pruning::Removal;
use crate::stripping::Stripped;

/// How to [`slim`](super::slim).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SlimOptions {
    /// Write a copy here, and leave the input as it is. For a wheel it is a `.whl` file or a folder.
    pub output: Option<PathBuf>,
    /// Only report what would change.
    pub dry_run: bool,
    /// Compress plain bundles, with a header of this version: 2 or 3.
    pub compress: Option<u16>,
    /// Split each ELF binary and attach the shim, with its archives beside it.
    pub pack: bool,
    /// A `libkpack_hip.so` to attach in place of the built-in one.
    pub shim: Option<PathBuf>,
    /// With `pack`: how the archives store their objects.
    pub write: WriteOptions,
    /// Remove the debug sections of the code objects.
    pub strip_debug: bool,
    /// With `pack` and `strip_debug`: a folder for archives of the unstripped code.
    pub debug_dir: Option<PathBuf>,
    /// Change a signed Windows binary, and drop its signature.
    pub drop_signature: bool,
    /// How many threads to use, or 0 for every core.
    pub threads: usize,
    /// Hears of the bytes that are done, and can cancel.
    pub progress: Progress,
}

/// One file that was rewritten, or would be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlimmedFile {
    /// Where it is in the input.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Whether it is split.
    pub packed: bool,
    /// The targets whose code goes.
    pub dropped_targets: Vec<String>,
    /// Its size as it was.
    pub bytes_before: u64,
    /// Its new size, with its archives and any new shim.
    pub bytes_after: u64,
}

/// What was slimmed, or would be.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SlimReport {
    /// Whether nothing was changed, as asked.
    pub dry_run: bool,
    /// The new wheel, if one was written.
    #[serde(serialize_with = "json::optional_path")]
    pub wheel: Option<PathBuf>,
    /// Each file with bundles that changes, and each archive that shrinks.
    pub files: Vec<SlimmedFile>,
    /// Each archive and database file that loses some or all of its code.
    pub removals: Vec<Removal>,
    /// The size of all those as they were.
    pub bytes_before: u64,
    /// Their new size.
    pub bytes_after: u64,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// What else the user should hear.
    #[serde(flatten)]
    pub notes: Notes,
}
