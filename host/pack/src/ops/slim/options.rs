//! How to slim, and what comes of it.

use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::{Progress, Result};
use serde::Serialize;

use crate::note::Notes;
use crate::pruning::Removal;
use crate::splitting::Settings;
use crate::stripping::Stripped;
use crate::targets::Selection;
use crate::writer::WriteOptions;
use crate::{any_hip, json};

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

impl SlimOptions {
    /// How to split each binary, with `pack`.
    pub(super) fn pack_settings(&self, keep: &Selection) -> Result<Option<Settings>> {
        if !self.pack {
            return Ok(None);
        }
        self.write.check()?;
        Ok(Some(Settings {
            selection: keep.clone(),
            write: self.write.clone(),
            strip_debug: self.strip_debug,
            debug_dir: self.debug_dir.clone(),
            shim: any_hip::choose_shim(true, self.shim.as_deref())?.map(Arc::new),
            shim_file: self.shim.clone(),
            threads: self.threads,
            progress: self.progress.only_cancelling(),
            ..Settings::default()
        }))
    }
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
