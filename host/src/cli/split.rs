//! `kpack split`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, Reach, Selection, SplitOptions, SplitReport};

use super::arguments::{AnyHip, Compression, Format, Jobs};
use super::stripping::StripFlags;
use super::terminal::{self, count, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A fat binary, or a directory that holds some
    path: PathBuf,
    /// The folder that mirrors PATH, with the archives in its .kpack
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What archive names start with [default: PATH's file name]
    #[arg(long, value_name = "GROUP")]
    name: Option<String>,
    /// The folder in OUT for the archives, such as usr/lib/kpack [default: .kpack]
    #[arg(long, value_name = "DIR")]
    archive_dir: Option<PathBuf>,
    /// Keep only code that these GPUs could load; `native` means this machine's
    #[arg(long = "target", visible_alias = "targets", value_name = "T,...")]
    targets: Vec<String>,
    #[command(flatten)]
    flags: SplitFlags,
}

/// The flags of every command that splits.
#[derive(clap::Args)]
pub(super) struct SplitFlags {
    #[command(flatten)]
    any_hip: AnyHip,
    #[command(flatten)]
    compression: Compression,
    #[command(flatten)]
    stripping: StripFlags,
    #[command(flatten)]
    jobs: Jobs,
    /// Split a signed Windows binary, and drop its signature
    #[arg(long)]
    drop_signature: bool,
    /// Copy a binary that cannot be split as it is, with a note
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    pub format: Format,
}

impl SplitFlags {
    pub fn options(&self) -> SplitOptions {
        let mut options = SplitOptions::default();
        options.write = self.compression.options();
        options.strip_debug = self.stripping.strip.strip_debug;
        options.debug_dir = self.stripping.debug_dir.clone();
        options.threads = self.jobs.jobs;
        options.drop_signature = self.drop_signature;
        options.keep_going = self.keep_going;
        options.any_hip = self.any_hip.any_hip;
        options.shim = self.any_hip.shim.clone();
        options.progress = terminal::progress();
        options
    }
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = arguments.flags.options();
    options.group = arguments.name;
    options.archive_dir = arguments.archive_dir;
    options.targets = Selection::parse(&arguments.targets, Reach::Loadable)?;
    let report = ops::split(&arguments.path, &arguments.output, &options)?;
    arguments.flags.format.print(&report, show)
}

/// Prints the size before, and what a machine with each GPU needs after.
pub(super) fn show(report: &SplitReport) -> Result<()> {
    report.notes.iter().for_each(terminal::note);
    if !report.dropped_targets.is_empty() {
        terminal::note(format_args!("dropped the code for {}", report.dropped_targets.join(", ")));
    }
    let binaries = count(report.binaries, "binary", "binaries");
    let before = size(report.bytes_before);
    let after = size(report.bytes_after);
    terminal::print(format_args!("Split {binaries}: {before} before, {after} of host code after"))?;
    if report.shim_bytes > 0 {
        terminal::print(format_args!(
            "The shim takes {}, which counts as host code below",
            size(report.shim_bytes)
        ))?;
    }
    if report.archives.is_empty() {
        return Ok(());
    }
    let rows = report.archives.iter().map(|archive| {
        let installed = report.bytes_after + report.shim_bytes + archive.bytes;
        let saving = 100.0 * (1.0 - installed as f64 / report.bytes_before as f64);
        [
            archive.targets.join(","),
            archive.objects.to_string(),
            size(archive.code_bytes),
            size(archive.bytes),
            size(installed),
            format!("{saving:.1}%"),
        ]
    });
    let heading = ["target", ">objects", ">code", ">archive", ">with host", ">saving"];
    terminal::print(format_args!("\n{}", terminal::table(heading, rows)))?;
    let whole = report.bytes_after
        + report.shim_bytes
        + report.archives.iter().map(|archive| archive.bytes).sum::<u64>();
    if whole > report.bytes_before {
        terminal::print(format_args!(
            "\nWith every archive the output is {}, which is more than the input",
            size(whole)
        ))?;
    }
    Ok(())
}
