//! `kpack check`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::{Error, Result};

use super::arguments::{Format, Ignored};
use super::terminal::{self, count};
use crate::ops::{self, CheckOptions, CheckReport, ComponentSupport, Problem, Selection, TargetId};

/// How many problems of one cause get a line.
const LISTED: usize = 10;
/// The size of one block of the table.
const ROWS: usize = 40;
const COLUMNS: usize = 8;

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

fn cell(row: &ComponentSupport, gpu: &String) -> &'static str {
    let lists = [
        (&row.runs, "yes"),
        (&row.runs_with_override, "override"),
        (&row.not_needed, "-"),
        (&row.not_examined, "?"),
    ];
    lists.into_iter().find(|(list, _)| list.contains(gpu)).map_or("no", |(_, word)| word)
}

/// The table of components against GPUs, in blocks that fit a terminal.
fn show_table(report: &CheckReport, root: &Path) -> Result<()> {
    let name = |row: &ComponentSupport| {
        let own = row.path.file_name().map(Path::new).unwrap_or(&row.path);
        let is_unique =
            report.components.iter().take(ROWS).filter(|other| other.path.ends_with(own)).count()
                == 1;
        let is_folder = own.extension().is_none();
        let relative = row
            .path
            .strip_prefix(root)
            .ok()
            .filter(|relative| *relative != "")
            .unwrap_or(&row.path);
        if is_unique && !is_folder { own } else { relative }.display().to_string()
    };
    for gpus in report.gpus.chunks(COLUMNS) {
        let heading = ["component"].into_iter().chain(gpus.iter().map(String::as_str));
        let rows = report.components.iter().take(ROWS).map(|row| {
            Vec::from_iter(
                [name(row)].into_iter().chain(gpus.iter().map(|gpu| cell(row, gpu).to_owned())),
            )
        });
        terminal::print(format_args!("{}\n", terminal::table(Vec::from_iter(heading), rows)))?;
    }
    if report.components.len() > ROWS {
        terminal::print(format_args!(
            "--json has {} more components.",
            report.components.len() - ROWS
        ))?;
    }
    let list = |gpus: Vec<&String>| {
        String::from_iter(
            gpus.iter().map(|gpu| format!("\n  {}", TargetId::of_label(gpu).with_cards())),
        )
    };
    match &report.runs_on[..] {
        [] => terminal::print("There is no GPU on which everything runs.")?,
        gpus => {
            terminal::print(format_args!("Everything runs on:{}", list(gpus.iter().collect())))?
        }
    }
    for variable in BTreeSet::from_iter(report.overrides.iter().map(|needed| &needed.variable)) {
        let gpus = report
            .overrides
            .iter()
            .filter(|needed| needed.variable == *variable)
            .map(|needed| &needed.target);
        terminal::print(format_args!(
            "With {variable}, which AMD does not support, also on:{}",
            list(gpus.collect())
        ))?;
    }
    Ok(())
}

fn show(root: &Path, report: &CheckReport, targets: &Selection) -> Result<()> {
    terminal::notes(&report.notes);
    for binary in report.binaries.iter().filter(|binary| !binary.loads_on.is_empty()) {
        let wrappers = count(binary.wrappers, "wrapper", "wrappers");
        terminal::print(format_args!(
            "ok   {} ({wrappers}) loads on {}",
            binary.path.display(),
            binary.loads_on.join(", ")
        ))?;
    }
    if targets.targets().is_empty() && !report.gpus.is_empty() {
        show_table(report, root)?;
    }
    if !report.system_libraries.is_empty() {
        terminal::print(format_args!(
            "The system must provide {}",
            report.system_libraries.join(", ")
        ))?;
    }
    report.grouped_problems().iter().try_for_each(|group| terminal::print(describe(group)))?;
    if report.wheels > 1 {
        terminal::print(format_args!("Unpacked {} wheels", report.wheels))?;
    }
    let has_unsplit = report.fat_binaries + report.databases > 0;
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
        let gpus = Vec::from_iter(targets.targets().iter().map(TargetId::with_cards)).join(", ");
        let gpus = if gpus.is_empty() { gpus } else { format!(" for {gpus}") };
        terminal::print(format_args!("Checked {binaries} and {databases}{gpus}{verdict}"))?;
    }
    Ok(())
}

pub(super) fn run(Arguments { path, mut options, format, .. }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::check(&path, &options)?;
    format.print(&report, |report| show(&path, report, &options.targets))?;
    if report.ok {
        return Ok(());
    }
    Err(Error::malformed(count(report.problems.len(), "problem", "problems")).in_file(path))
}
