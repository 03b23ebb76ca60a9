//! `kpack prune`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::{Format, Keep};
use super::terminal::{self, size};
use crate::ops::{self, Action, PruneOptions, PruneReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The installed tree
    tree: PathBuf,
    #[command(flatten)]
    keep: Keep,
    #[command(flatten)]
    options: PruneOptions,
    #[command(flatten)]
    format: Format,
}

fn show(report: &PruneReport) -> Result<()> {
    terminal::notes(&report.notes);
    if report.removals.is_empty() {
        return terminal::print("There is nothing to prune.");
    }
    let rows = report.removals.iter().map(|removal| {
        let action = if removal.action == Action::Delete { "delete" } else { "shrink" };
        [
            action.to_owned(),
            size(removal.bytes),
            removal.targets.join(","),
            removal.path.display().to_string(),
        ]
    });
    terminal::print(terminal::table(["action", ">size", "code for", "file"], rows))?;
    let [freed, before, after] =
        [report.bytes_freed, report.tree_bytes_before, report.tree_bytes_after].map(size);
    if report.dry_run {
        return terminal::print(format_args!(
            "\nThis was a dry run. Add --yes to free {freed}, and go from {before} to {after}."
        ));
    }
    report.rewritten.iter().try_for_each(super::create::show)?;
    terminal::print(format_args!("\nFreed {freed}, and went from {before} to {after}."))
}

pub(super) fn run(Arguments { tree, keep, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    format.print(&ops::prune(&tree, &keep.targets, &options)?, |report| {
        show(report).and_then(|()| terminal::outlook(&report.outlook))
    })
}
