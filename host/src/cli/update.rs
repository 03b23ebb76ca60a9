//! `kpack update`

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, new_objects};
use super::create::show;
use super::terminal;
use crate::ops::{self, UpdateOptions};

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
    #[command(flatten)]
    options: UpdateOptions,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(
    Arguments { archive, add, replace, mut options, format }: Arguments,
) -> Result<()> {
    options.progress = terminal::progress();
    options.add = new_objects(&add)?;
    options.replace = new_objects(&replace)?;
    format.print(&ops::update(&archive, &options)?, show)
}
