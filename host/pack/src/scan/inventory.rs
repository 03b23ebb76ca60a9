//! The files of a tree, with the bytes that each target takes in them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Progress, Result};
use kpack_load::Archive;

use super::found::{Found, Kind};
use super::scanner::Scanner;
use crate::targets::TargetId;

/// A file or link.
pub(crate) struct Stock<'a> {
    pub relative: &'a Path,
    pub path: PathBuf,
    /// For a file of a database, the database.
    pub kind: &'a Kind,
    /// By label: stored bytes in an archive or a database, and decoded bytes in a bundle.
    pub targets: BTreeMap<String, u64>,
}

pub(crate) fn visit(
    tree: &Path,
    threads: usize,
    progress: &Progress,
    mut visit: impl FnMut(Stock<'_>) -> Result<()>,
) -> Result<()> {
    Scanner::new().threads(threads).scan(tree, |found| {
        progress.check()?;
        let kind = &found.kind;
        for (file, target) in found.database_files() {
            let targets =
                [(TargetId::of_label(target).to_string(), Input::open(&file.path())?.len())].into();
            visit(Stock { relative: &file.relative, path: file.path(), kind, targets })?;
        }
        if matches!(kind, Kind::Directory | Kind::Database(_)) {
            return Ok(());
        }
        visit(Stock {
            relative: &found.relative,
            path: found.path(),
            kind,
            targets: costs(&found)?,
        })
    })
}

pub(crate) fn costs(found: &Found) -> Result<BTreeMap<String, u64>> {
    let mut costs = BTreeMap::<String, u64>::new();
    let mut add = |target: &str, bytes: u64| {
        let cost = costs.entry(target.to_owned()).or_default();
        *cost = cost.saturating_add(bytes);
    };
    match found.kind {
        Kind::Bundled | Kind::Bundle => {
            for bundle in kpack_binary::read_bundles(&Arc::new(Input::open(&found.path())?))? {
                bundle.code().for_each(|(target, payload)| add(target, payload.size()));
            }
        }
        Kind::Archive => {
            let archive = Archive::open(found.path())?;
            let mut counted = HashSet::new();
            for entry in archive
                .index()
                .entries()
                .filter(|entry| counted.insert((entry.target, entry.ordinal)))
            {
                let stored = archive.locate(&entry)?.range();
                add(entry.target, stored.end - stored.start);
            }
        }
        _ => {}
    }
    Ok(costs)
}
