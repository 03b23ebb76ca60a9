//! `kpack update`

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, Reach, Selection, UpdateOptions};

use super::arguments::{Codec, Compression, Format, Jobs, ManifestFlags, new_objects};
use super::create::show;
use super::stripping::StripFlag;
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The archive, which is replaced in one step
    archive: PathBuf,
    /// Add an entry that the archive does not have
    #[arg(long, num_args = 3, value_names = ["KEY", "TARGET", "FILE"])]
    add: Vec<OsString>,
    /// Replace an entry that it has
    #[arg(long, num_args = 3, value_names = ["KEY", "TARGET", "FILE"])]
    replace: Vec<OsString>,
    /// Remove a key: for every target, or for those of --target
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
    /// The targets that --remove is about
    #[arg(long, visible_alias = "targets", value_name = "T,...", requires = "remove")]
    target: Vec<String>,
    /// Remove every key of these targets
    #[arg(long, value_name = "T,...")]
    remove_target: Vec<String>,
    #[command(flatten)]
    manifest: ManifestFlags,
    #[command(flatten)]
    compression: Compression,
    #[command(flatten)]
    strip: StripFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    jobs: Jobs,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = UpdateOptions::default();
    options.add = new_objects(&arguments.add)?;
    options.replace = new_objects(&arguments.replace)?;
    options.remove = arguments.remove;
    options.remove_from = Selection::parse(&arguments.target, Reach::Exactly)?;
    options.remove_targets =
        Selection::parse(&arguments.remove_target, Reach::Exactly)?.targets().to_vec();
    options.scheme = arguments.compression.storage.compression.map(Codec::scheme);
    options.level = arguments.compression.storage.level;
    options.plain = arguments.compression.plain;
    options.manifest = arguments.manifest.options();
    options.threads = arguments.jobs.jobs;
    options.strip_debug = arguments.strip.strip_debug;
    options.progress = terminal::progress();
    arguments.format.print(&ops::update(&arguments.archive, &options)?, show)
}
