//! Pinning program header tables that AMD's packer has moved.

use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::{Progress, Result};
use kpack_install::json;
use serde::Serialize;

use crate::change::{Action, Guard, Plan};
use crate::rewriting::{PendingRewrite, binaries_in};

/// How to normalize.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct NormalizeOptions {
    /// Only report which files need normalizing.
    #[arg(id = "check", long)]
    pub dry_run: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// One binary that was looked at.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Normalized {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Whether its table had to be pinned.
    pub needed: bool,
    /// Its size as it was.
    pub bytes_before: u64,
    /// Its size with the table pinned.
    pub bytes_after: u64,
}

/// Plans to pin the table where old kernels look for it, in each file that is named and each
/// split binary of a folder.
pub fn plan_normalize(
    paths: &[PathBuf],
    options: &NormalizeOptions,
) -> Result<Plan<Vec<Normalized>>> {
    let mut guard = Guard::new(false, &options.progress);
    let mut report = Vec::new();
    let mut pending = Vec::new();
    for path in binaries_in(paths, &mut guard)? {
        let input = Input::open(&path)?;
        let rewrite = kpack_binary::plan_normalize(&input)?;
        let bytes_after = rewrite.as_ref().map_or(input.len(), |rewrite| rewrite.size());
        report.push(Normalized {
            path,
            needed: rewrite.is_some(),
            bytes_before: input.len(),
            bytes_after,
        });
        if let Some(rewrite) = rewrite.filter(|_| !options.dry_run) {
            guard.changes(input.path(), Action::Replace);
            pending.push(PendingRewrite::new(&input, rewrite));
        }
    }
    if options.dry_run {
        guard = Guard::default();
    }
    guard.approve(move |change| {
        pending.iter().try_for_each(|binary| binary.write(change))?;
        Ok(report)
    })
}
