//! `kpack slim`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, Keep};
use super::terminal::{self, count, size};
use crate::ops::{self, Action, SlimOptions, SlimReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An install's folder, one file, or with -o a wheel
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
    if report.files.is_empty() && report.removals.is_empty() {
        return terminal::print("There is nothing to slim.");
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
    let deleted = Vec::from_iter(report.removals.iter().filter(|it| it.action == Action::Delete));
    for removals in deleted.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let what = match removals {
            [only] => only.path.display().to_string(),
            _ => format!(
                "{} in {}",
                count(removals.len(), "file", "files"),
                removals[0].path.parent().unwrap_or(".".as_ref()).display()
            ),
        };
        rows.push([
            "prune".to_owned(),
            size(removals.iter().map(|removal| removal.bytes).sum()),
            size(0),
            what,
        ]);
    }
    terminal::print(terminal::table(["action", ">before", ">after", "file"], rows))?;
    let change = format!("{} to {}", size(report.tree_bytes_before), size(report.tree_bytes_after));
    if report.dry_run {
        return terminal::print(format_args!(
            "\nThis was a dry run. Add {flag} to go from {change}."
        ));
    }
    terminal::print(format_args!("\nWent from {change}."))?;
    report.wheel.iter().try_for_each(|wheel| {
        let bytes = wheel.metadata().map_or(0, |file| file.len());
        terminal::print(format_args!("Wrote {} ({})", wheel.display(), size(bytes)))
    })
}

pub(super) fn run(Arguments { path, keep, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let is_wheel = path.extension().is_some_and(|extension| extension == "whl");
    let flag = if is_wheel { "-o FOLDER" } else { "--yes" };
    format.print(&ops::slim(&path, &keep.targets, &options)?, |report| {
        show(report, flag).and_then(|()| terminal::outlook(&report.outlook))
    })
}
