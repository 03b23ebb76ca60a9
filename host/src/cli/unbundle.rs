//! `kpack unbundle`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, Ignored};
use super::terminal;
use crate::ops::{self, UnbundleOptions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Fat binaries or bundles
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: UnbundleOptions,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(Arguments { files, mut options, format, .. }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    format.print(&ops::plan_unbundle(&files, &options)?.run()?, |report| {
        report.iter().try_for_each(|input| {
            let entries = terminal::count(input.files.len(), "entry", "entries");
            terminal::print(format_args!("Unbundled {entries} to {}", input.folder.display()))
        })
    })
}
