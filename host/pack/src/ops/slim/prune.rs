//! The part of slimming that rewrites no binary.

use std::path::Path;

use kpack_base::{Progress, Result};
use kpack_install::note::Notes;
use kpack_install::targets::Selection;
use serde::Serialize;

use super::entry::plan;
use super::options::SlimOptions;
use super::plan::Scope;
use super::removals::Removal;
use crate::change::Plan;
use crate::flags::SharedFlag;
use crate::outlook::Outlook;
use crate::writer::ArchiveReport;

/// How to [`prune`].
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Only report what would go.
    #[arg(id = "yes", short, long, visible_alias = "confirm", action = clap::ArgAction::SetFalse)]
    #[arg(help = "Really delete. Without it, only say what would go")]
    pub dry_run: bool,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// What was pruned, or would be.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PruneReport {
    /// Whether nothing was changed, as asked.
    pub dry_run: bool,
    /// Each file that loses some or all of its code.
    pub removals: Vec<Removal>,
    /// The archives that were shrunk, as they are now.
    pub rewritten: Vec<ArchiveReport>,
    /// The bytes that they free together.
    pub bytes_freed: u64,
    /// The size of the whole tree as it was. A file with several names counts once.
    pub tree_bytes_before: u64,
    /// Its new size.
    pub tree_bytes_after: u64,
    /// How it will fare on the kept GPUs.
    #[serde(flatten)]
    pub outlook: Outlook,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Deletes what none of the GPUs in `keep` could load, and shrinks archives that hold both kinds.
pub fn prune(tree: &Path, keep: &Selection, options: &PruneOptions) -> Result<PruneReport> {
    plan_prune(tree, keep, options)?.run()
}

/// Plans to [`prune`].
pub fn plan_prune(
    tree: &Path,
    keep: &Selection,
    options: &PruneOptions,
) -> Result<Plan<PruneReport>> {
    let PruneOptions { dry_run, threads, progress } = options.clone();
    let options = SlimOptions { dry_run, threads, progress, ..SlimOptions::default() };
    Ok(plan(tree, keep, &options, Scope::NoBinaries)?.map(|report| PruneReport {
        dry_run: report.dry_run,
        removals: report.removals,
        rewritten: report.rewritten,
        bytes_freed: report.tree_bytes_before.saturating_sub(report.tree_bytes_after),
        tree_bytes_before: report.tree_bytes_before,
        tree_bytes_after: report.tree_bytes_after,
        outlook: report.outlook,
        notes: report.notes,
    }))
}
