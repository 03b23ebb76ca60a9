//! `kpack prune`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, Action, PruneOptions, PruneReport, Reach, Selection};

use super::arguments::{Format, Jobs};
use super::terminal::{self, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The installed tree
    tree: PathBuf,
    /// The GPUs that must still work, or `native` for this machine's
    #[arg(long = "target", visible_aliases = ["keep", "targets"], value_name = "T,...", required = true)]
    keep: Vec<String>,
    /// Really delete. Without it, only say what would go
    #[arg(short, long, visible_alias = "confirm")]
    yes: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    jobs: Jobs,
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
    let freed = size(report.bytes_freed);
    if report.dry_run {
        return terminal::print(format_args!("\nThis was a dry run. Add --yes to free {freed}."));
    }
    report.rewritten.iter().try_for_each(super::create::show)?;
    terminal::print(format_args!("\nFreed {freed}."))
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let keep = Selection::parse(&arguments.keep, Reach::Loadable)?;
    let mut options = PruneOptions::default();
    options.dry_run = !arguments.yes;
    options.threads = arguments.jobs.jobs;
    options.progress = terminal::progress();
    arguments.format.print(&ops::prune(&arguments.tree, &keep, &options)?, show)
}
