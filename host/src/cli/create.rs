//! `kpack create`

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, ArchiveReport, CreateOptions};

use super::arguments::{Compression, Format, Jobs, ManifestFlags, new_objects};
use super::stripping::StripFlag;
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The objects, as three words each
    #[arg(required = true, value_name = "KEY TARGET FILE")]
    objects: Vec<OsString>,
    /// The archive to write
    #[arg(short, long, value_name = "ARCHIVE")]
    output: PathBuf,
    /// The name of the binaries that it serves [default: the archive's file stem]
    #[arg(long, visible_alias = "name")]
    group: Option<String>,
    /// A label for its GPUs [default: the first target]
    #[arg(long)]
    family: Option<String>,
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

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = CreateOptions::default();
    options.group = arguments.group;
    options.family = arguments.family;
    options.manifest = arguments.manifest.options();
    options.write = arguments.compression.options();
    options.threads = arguments.jobs.jobs;
    options.strip_debug = arguments.strip.strip_debug;
    options.progress = terminal::progress();
    let report = ops::create(&arguments.output, &new_objects(&arguments.objects)?, &options)?;
    arguments.format.print(&report, show)
}
