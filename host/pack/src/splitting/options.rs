//! How to split.

use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::{Error, ErrorKind, Progress, Result};
use kpack_binary::shim::Shim;

use crate::any_hip;
use crate::targets::{Reach, Selection};
use crate::writer::WriteOptions;

/// How to split.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SplitOptions {
    /// What archive names start with. The default is the input's file name.
    pub group: Option<String>,
    /// The folder for the archives, from the root of the output. The default is `.kpack`. Only
    /// [`split`](crate::split) uses it.
    pub archive_dir: Option<PathBuf>,
    /// Keep only code that these GPUs could load. Empty keeps all.
    pub targets: Vec<String>,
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

/// Options, with their targets parsed and their shim read.
#[derive(Clone)]
pub(crate) struct Settings {
    pub options: SplitOptions,
    pub selection: Selection,
    pub shim: Option<Arc<Shim>>,
    /// Whether the binaries' readers are let into the archives' folders. Not if the user named those.
    pub opens_folders: bool,
}

impl Settings {
    pub fn new(options: &SplitOptions) -> Result<Self> {
        options.write.check()?;
        if options.debug_dir.is_some() && !options.strip_debug {
            return Err(Error::new(ErrorKind::InvalidArgument, "--debug-dir needs --strip-debug"));
        }
        Ok(Self {
            opens_folders: true,
            options: options.clone(),
            selection: Selection::parse(&options.targets, Reach::Loadable)?,
            shim: any_hip::choose_shim(options.any_hip, options.shim.as_deref())?.map(Arc::new),
        })
    }
}
