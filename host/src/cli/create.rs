//! `kpack create`

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, new_objects};
use super::terminal;
use crate::ops::{self, ArchiveReport, CreateOptions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The objects, as three words each
    #[arg(required = true, value_name = "KEY TARGET FILE")]
    objects: Vec<OsString>,
    /// The archive to write
    #[arg(short, long, value_name = "ARCHIVE")]
    output: PathBuf,
    #[command(flatten)]
    options: CreateOptions,
    #[command(flatten)]
    format: Format,
}

pub(super) fn show(report: &ArchiveReport) -> Result<()> {
    terminal::notes(&report.notes);
    if !report.written {
        return Ok(());
    }
    let objects = terminal::count(report.objects, "object", "objects");
    terminal::print(format_args!(
        "Wrote {objects} to {} ({})",
        report.path.display(),
        terminal::size(report.bytes)
    ))
}

pub(super) fn run(Arguments { objects, output, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    format.print(&ops::create(&output, &new_objects(&objects)?, &options)?, show)
}
