//! `kpack slim`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, Keep};
use super::terminal::{self, count, size};
use crate::ops::{self, Action, Removal, SlimOptions, SlimReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An install's folder, one file, or with -o a wheel, a container image, or a tar or zip file
    path: PathBuf,
    #[command(flatten)]
    keep: Keep,
    #[command(flatten)]
    options: SlimOptions,
    #[command(flatten)]
    format: Format,
}

/// `flag` is what would make a dry run a real one.
fn show(report: &SlimReport, flag: &str) -> Result<()> {
    terminal::notes(&report.notes);
    if report.files.is_empty() && report.removals.is_empty() && report.linked_bytes == 0 {
        return terminal::print("There is nothing to slim.").and_then(|()| show_output(report));
    }
    let mut rows: Vec<_> = report
        .files
        .iter()
        .map(|file| {
            let action = if file.packed { "pack" } else { "slim" };
            [
                action.to_owned(),
                size(file.bytes_before),
                size(file.bytes_after),
                file.path.display().to_string(),
            ]
        })
        .collect();
    // A database has thousands of files, so each folder gets one row.
    let deleted =
        Vec::from_iter(report.removals.iter().filter(|removal| removal.action == Action::Delete));
    let is_library = |removal: &Removal| {
        let name = removal.path.file_name().unwrap_or_default().to_string_lossy();
        removal.is_unreached
            && removal.bytes > 0
            && name.contains(".so")
            && !name.ends_with(".hsaco")
    };
    let is_alike = |a: &&Removal, b: &&Removal| {
        (a.path.parent(), a.is_unreached) == (b.path.parent(), b.is_unreached)
            && !is_library(a)
            && !is_library(b)
    };
    for removals in deleted.chunk_by(is_alike) {
        let what = match removals {
            [only] => only.path.display().to_string(),
            _ => format!(
                "{} in {}",
                count(removals.len(), "file", "files"),
                removals[0].path.parent().unwrap_or(".".as_ref()).display()
            ),
        };
        rows.push([
            if removals[0].is_unreached { "remove" } else { "prune" }.to_owned(),
            size(removals.iter().map(|removal| removal.bytes).sum()),
            size(0),
            what,
        ]);
    }
    if report.linked_bytes > 0 {
        rows.push([
            "link".to_owned(),
            size(report.linked_bytes),
            size(0),
            "equal files".to_owned(),
        ]);
    }
    terminal::print(terminal::table(["action", ">before", ">after", "file"], rows))?;
    if !report.stopped_programs.is_empty() {
        terminal::print("\nThese other programs need a library that goes, and stop working:")?;
        report
            .stopped_programs
            .iter()
            .try_for_each(|path| terminal::print(format_args!("  {}", path.display())))?;
    }
    let change = format!("{} to {}", size(report.tree_bytes_before), size(report.tree_bytes_after));
    if report.dry_run {
        return terminal::print(format_args!(
            "\nThis was a dry run. Add {flag} to go from {change}."
        ));
    }
    terminal::print(format_args!("\nWent from {change}."))?;
    show_output(report)
}

fn show_output(report: &SlimReport) -> Result<()> {
    report.wheel.iter().chain(&report.image).try_for_each(|output| {
        let file = output.metadata().ok().filter(|file| file.is_file());
        let bytes = file.map(|file| format!(" ({})", size(file.len()))).unwrap_or_default();
        terminal::print(format_args!("Wrote {}{bytes}", output.display()))
    })
}

pub(super) fn run(Arguments { path, keep, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let is_wheel = path.extension().is_some_and(|extension| extension == "whl");
    let flag = |report: &SlimReport| match report.needs_output {
        true if is_wheel => "-o FOLDER",
        true => "-o OUT",
        false => "--yes",
    };
    format.print(&ops::slim(&path, &keep.targets, &options)?, |report| {
        show(report, flag(report)).and_then(|()| terminal::outlook(&report.outlook))
    })
}
