//! `kpack split`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal::{self, count, size};
use crate::ops::{self, SplitOptions, SplitReport};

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
    if report.other_bytes > 0 {
        terminal::print(format_args!(
            "Every GPU needs {} of other files, which count too",
            size(report.other_bytes)
        ))?;
    }
    let has_databases = report.archives.iter().any(|archive| archive.database_bytes > 0);
    let rows = report.archives.iter().map(|archive| {
        let installed = report.bytes_after
            + report.shim_bytes
            + report.other_bytes
            + archive.bytes
            + archive.database_bytes;
        let saving = 100.0 * (1.0 - installed as f64 / report.tree_bytes_before as f64);
        [
            archive.targets.join(","),
            archive.objects.to_string(),
            size(archive.code_bytes),
            size(archive.bytes),
            if has_databases { size(archive.database_bytes) } else { String::new() },
            size(installed),
            format!("{saving:.1}%"),
        ]
    });
    let databases = if has_databases { ">databases" } else { "" };
    let heading = ["target", ">objects", ">code", ">archive", databases, ">with host", ">saving"];
    terminal::print(format_args!("\n{}", terminal::table(heading, rows)))?;
    let [before, after] = [report.tree_bytes_before, report.tree_bytes_after].map(size);
    let growth = if report.tree_bytes_after > report.tree_bytes_before {
        "which is more than"
    } else {
        "against"
    };
    terminal::print(format_args!(
        "\nWith every archive the output is {after}, {growth} the input's {before}"
    ))?;
    if !report.trees.is_empty() {
        let names =
            report.trees.iter().map(|tree| tree.file_name().unwrap_or_default().to_string_lossy());
        terminal::print(format_args!("The trees are {}", Vec::from_iter(names).join(", ")))?;
    }
    terminal::outlook(&report.outlook)
}
