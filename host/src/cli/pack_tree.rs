//! `kpack pack-tree`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, Ignored};
use super::split::show;
use super::terminal;
use crate::ops::{self, PackTreeOptions};

#[derive(clap::Args)]
#[command(mut_arg("targets", |flag| flag.required(true)))]
pub(super) struct Arguments {
    /// The tree to split
    #[arg(long, value_name = "DIR")]
    input: PathBuf,
    /// The folder that mirrors it, with the archive .kpack/GROUP-FAMILY.kpack
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    options: PackTreeOptions,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(Arguments { input, output, mut options, format, .. }: Arguments) -> Result<()> {
    options.split.progress = terminal::progress();
    format.print(&ops::plan_pack_tree(&input, &output, &options)?.run()?, show)
}
