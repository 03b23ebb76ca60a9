//! How to split.

use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::{Error, ErrorKind, Progress, Result};
use kpack_binary::shim::Shim;

use crate::any_hip;
use crate::targets::Selection;
use crate::writer::WriteOptions;

/// How to split.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SplitOptions {
    /// What archive names start with. The default is the input's file name.
    pub group: Option<String>,
    /// The folder for the archives, from the root of the output. The default is `.kpack`. Only
    /// [`split`](crate::ops::split) uses it.
    pub archive_dir: Option<PathBuf>,
    /// Keep only code that these GPUs could load. Empty keeps all.
    pub targets: Selection,
    /// How objects are stored.
    pub write: WriteOptions,
    /// Remove the debug sections of the code objects.
    pub strip_debug: bool,
    /// With `strip_debug`: a folder for archives of the unstripped code.
    pub debug_dir: Option<PathBuf>,
    /// How many threads compress, or 0 for every core. The output does not depend on it.
    pub threads: usize,
    /// Split a signed Windows binary, whose signature then no longer holds, and drop that.
    pub drop_signature: bool,
    /// Attach the shim to each ELF binary, so that it runs on a HIP without kpack support.
    pub any_hip: bool,
    /// A `libkpack_hip.so` to attach in place of the built-in one. It implies `any_hip`.
    pub shim: Option<PathBuf>,
    /// Copy a binary that cannot be split as it is, with a note, where that would be an error.
    pub keep_going: bool,
    /// Hears of the bytes of GPU code that are done, and can cancel.
    pub progress: Progress,
}

impl SplitOptions {
    /// Checks the options, and reads the shim.
    pub(crate) fn settings(&self) -> Result<Settings> {
        self.write.check()?;
        if self.debug_dir.is_some() && !self.strip_debug {
            return Err(Error::new(ErrorKind::InvalidArgument, "--debug-dir needs --strip-debug"));
        }
        Ok(Settings {
            selection: self.targets.clone(),
            write: self.write.clone(),
            strip_debug: self.strip_debug,
            debug_dir: self.debug_dir.clone(),
            shim: any_hip::choose_shim(self.any_hip, self.shim.as_deref())?.map(Arc::new),
            shim_file: self.shim.clone(),
            drop_signature: self.drop_signature,
            keep_going: self.keep_going,
            keeps_folder_modes: false,
            threads: self.threads,
            progress: self.progress.clone(),
        })
    }
}

/// What the splitting steps need. Each operation that splits makes it from its own options.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub selection: Selection,
    pub write: WriteOptions,
    pub strip_debug: bool,
    pub debug_dir: Option<PathBuf>,
    pub shim: Option<Arc<Shim>>,
    /// Where the shim was read from, unless it is the built-in one.
    pub shim_file: Option<PathBuf>,
    pub drop_signature: bool,
    pub keep_going: bool,
    /// Do not let the binaries' readers into the archives' folders, because the user named those.
    pub keeps_folder_modes: bool,
    pub threads: usize,
    pub progress: Progress,
}
