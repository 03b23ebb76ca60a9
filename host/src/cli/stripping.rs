//! The flags about debug sections.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct StripFlag {
    /// Remove the debug sections of the code objects. They load and run as before
    #[arg(long)]
    pub strip_debug: bool,
}

/// For the commands that split.
#[derive(clap::Args)]
pub(super) struct StripFlags {
    #[command(flatten)]
    pub strip: StripFlag,
    /// Keep the unstripped code in this folder, as archives that ROCM_KPACK_PATH_PREFIX can name
    #[arg(long, value_name = "DIR", requires = "strip_debug")]
    pub debug_dir: Option<PathBuf>,
}
