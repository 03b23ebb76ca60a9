//! How to split.

use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::{Error, ErrorKind, Progress, Result};
use kpack_binary::shim::Shim;
use kpack_install::targets::Selection;

use crate::any_hip;
use crate::flags::SharedFlag;
use crate::writer::WriteOptions;

/// How to split.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct SplitOptions {
    /// What archive names start with. The default is the input's file name.
    #[arg(id = "name", long, value_name = "GROUP")]
    pub group: Option<String>,
    /// The folder in the output for the archives, such as usr/lib/kpack. The default is .kpack.
    #[arg(long, value_name = "DIR")]
    pub archive_dir: Option<PathBuf>,
    /// Write OUT/host and one tree for each GPU, with its archive and databases, each to be a package.
    #[arg(long)]
    pub per_target: bool,
    /// Keep only code that these GPUs could load. Empty keeps all.
    #[command(flatten)]
    pub targets: Selection,
    /// How objects are stored.
    #[command(flatten)]
    pub write: WriteOptions,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// Keep the unstripped code in this folder, as archives that ROCM_KPACK_PATH_PREFIX can name.
    #[arg(long, value_name = "DIR", requires = "strip_debug")]
    pub debug_dir: Option<PathBuf>,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Change a signed Windows binary, and drop its signature.
    #[arg(long)]
    pub drop_signature: bool,
    /// Attach the shim, so that the result also runs on a HIP without kpack support, and pack
    /// the kernel databases.
    #[arg(long)]
    pub any_hip: bool,
    /// Attach this libkpack_hip.so, such as one for another architecture. It implies --any-hip.
    #[arg(long, value_name = "FILE")]
    pub shim: Option<PathBuf>,
    /// Do not pack or strip the files of kernel databases.
    #[arg(long)]
    pub keep_databases: bool,
    /// Copy a binary that cannot be split as it is, with a note.
    #[arg(long)]
    pub keep_going: bool,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

impl SplitOptions {
    /// Checks the options, and reads the shim.
    pub fn settings(&self) -> Result<Settings> {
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
            is_in_place: false,
            force: self.force,
            threads: self.threads,
            progress: self.progress.clone(),
        })
    }
}

/// What the splitting steps need. Each operation that splits makes it from its own options.
#[derive(Clone, Default)]
pub struct Settings {
    pub selection: Selection,
    pub write: WriteOptions,
    pub strip_debug: bool,
    pub debug_dir: Option<PathBuf>,
    pub shim: Option<Arc<Shim>>,
    /// Where the shim was read from, unless it is the built-in one.
    pub shim_file: Option<PathBuf>,
    pub drop_signature: bool,
    pub keep_going: bool,
    /// Whether the archives go beside the binary that they come from.
    pub is_in_place: bool,
    pub force: bool,
    pub threads: usize,
    pub progress: Progress,
}
