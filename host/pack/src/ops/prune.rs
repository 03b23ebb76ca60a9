//! Deleting the archives and database files that some GPUs cannot use.

use std::path::Path;

use kpack_base::{Progress, Result};
use serde::Serialize;

use crate::flags::SharedFlag;
use crate::guard::Guard;
use crate::note::{NoteKind, Notes};
use crate::plan::Plan;
use crate::pruning::{Pruning, Removal};
use crate::scan::inventory;
use crate::targets::Selection;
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
    /// What else the user should hear.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Deletes what none of the GPUs in `keep` could load, and shrinks archives that hold both kinds.
/// [The module](super) has an example.
pub fn prune(tree: &Path, keep: &Selection, options: &PruneOptions) -> Result<PruneReport> {
    plan_prune(tree, keep, options)?.run()
}

/// Plans to [`prune`].
pub fn plan_prune(
    tree: &Path,
    keep: &Selection,
    options: &PruneOptions,
) -> Result<Plan<PruneReport>> {
    let mut pruning = Pruning::new(tree, keep);
    let mut notes = Notes::default();
    let mut left_whole = Notes::default();
    inventory::visit(
        tree,
        options.threads,
        &options.progress,
        inventory::OnDamage::Fail,
        &mut notes,
        |stock| {
            if !pruning.add(&stock)
                && stock.found.has_bundles()
                && !stock.targets.keys().all(|label| pruning.keeps(label))
            {
                left_whole.about(
                    &stock.found.path(),
                    NoteKind::Unchanged,
                    "not split, so left whole; `kpack slim` shrinks it",
                );
            }
            Ok(())
        },
    )?;
    notes.append(left_whole);
    if pruning.is_empty() {
        notes.about(
            tree,
            NoteKind::NoCode,
            "no archive or database is there; name the folder that holds .kpack",
        );
    }
    pruning.settle(&mut notes)?;
    let mut guard = Guard::default();
    pruning.declare(&mut guard);
    let options = options.clone();
    guard.approve(move || {
        let rewritten = pruning.run(options.dry_run, options.threads, &options.progress)?;
        let bytes_freed = pruning.removals.iter().map(|removal| removal.bytes).sum();
        Ok(PruneReport {
            dry_run: options.dry_run,
            removals: pruning.removals,
            rewritten,
            bytes_freed,
            notes,
        })
    })
}
