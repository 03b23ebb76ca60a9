//! `kpack split`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, SplitOptions, SplitReport};

use super::arguments::Format;
use super::terminal::{self, count, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A fat binary, or a directory that holds some
    path: PathBuf,
    /// The folder that mirrors PATH, with the archives in its .kpack
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    options: SplitOptions,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(Arguments { path, output, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    format.print(&ops::split(&path, &output, &options)?, show)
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
