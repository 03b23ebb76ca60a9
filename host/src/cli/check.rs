//! `kpack check`

use std::path::PathBuf;

use kpack_base::{Error, Result};

use super::arguments::{Format, Ignored};
use super::terminal::{self, count};
use crate::ops::{self, CheckOptions, CheckReport, Problem, Selection};

/// How many problems of one cause get a line.
const LISTED: usize = 10;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An install's folder, a folder of wheels, or one wheel, binary or archive
    path: PathBuf,
    #[command(flatten)]
    options: CheckOptions,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

/// Lists problems that have one cause, and tells that once.
fn describe(group: &[&Problem]) -> String {
    let mut lines = Vec::new();
    for (position, Problem { path, message, tried, .. }) in group.iter().take(LISTED).enumerate() {
        lines.push(format!("FAIL {}: {message}", path.display()));
        if position == 0 {
            lines.extend(tried.iter().map(|line| format!("  tried {line}")));
        }
    }
    if group.len() > LISTED {
        lines.push(format!("  and {} more; --json lists them", group.len() - LISTED));
    }
    lines.push(format!("  likely cause: {} [{}]", group[0].hint, group[0].cause));
    lines.join("\n")
}

fn show(report: &CheckReport, targets: &Selection) -> Result<()> {
    terminal::notes(&report.notes);
    for binary in report.binaries.iter().filter(|binary| !binary.loads_on.is_empty()) {
        let wrappers = count(binary.wrappers, "wrapper", "wrappers");
        terminal::print(format_args!(
            "ok   {} ({wrappers}) loads on {}",
            binary.path.display(),
            binary.loads_on.join(", ")
        ))?;
    }
    report.grouped_problems().iter().try_for_each(|group| terminal::print(describe(group)))?;
    if report.wheels > 1 {
        terminal::print(format_args!("Unpacked {} wheels", report.wheels))?;
    }
    let has_unsplit = !targets.targets().is_empty() && report.fat_binaries + report.databases > 0;
    if !has_unsplit || !report.binaries.is_empty() || report.archives > 0 {
        terminal::print(format_args!(
            "Checked {}, {} and {}",
            count(report.binaries.len(), "split binary", "split binaries"),
            count(report.archives, "archive", "archives"),
            count(report.objects, "object", "objects")
        ))?;
    }
    if has_unsplit {
        let binaries = count(report.fat_binaries, "fat binary", "fat binaries");
        let databases = count(report.databases, "kernel database", "kernel databases");
        let verdict = if report.ok { ", and found no problem" } else { "" };
        terminal::print(format_args!("Checked {binaries} and {databases} for {targets}{verdict}"))?;
    }
    Ok(())
}

pub(super) fn run(Arguments { path, mut options, format, .. }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::check(&path, &options)?;
    format.print(&report, |report| show(report, &options.targets))?;
    if report.ok {
        return Ok(());
    }
    Err(Error::malformed(count(report.problems.len(), "problem", "problems")).in_file(path))
}
