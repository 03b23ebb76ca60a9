//! The files of a tree, with the bytes that each target takes in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_binary::bundle;
use kpack_load::Archive;
use kpack_pack::normalize_target;
use kpack_pack::scan::{Found, Kind, Scanner};

/// A file or link.
pub(super) struct Item<'a> {
    pub relative: &'a Path,
    pub path: PathBuf,
    /// For a file of a database, the database.
    pub kind: &'a Kind,
    /// Stored bytes in an archive or a database; decoded bytes in a bundle.
    pub targets: BTreeMap<String, u64>,
}

pub(super) fn visit(
    tree: &Path,
    threads: usize,
    mut visit: impl FnMut(Item<'_>) -> Result<()>,
) -> Result<()> {
    Scanner::new().threads(threads).scan(tree, |found| {
        let kind = &found.kind;
        for (file, target) in found.database_files() {
            let target = normalize_target(target).unwrap_or_else(|_| target.to_owned());
            let targets = [(target, Input::open(&file.path())?.len())].into();
            visit(Item { relative: &file.relative, path: file.path(), kind, targets })?;
        }
        if matches!(kind, Kind::Directory | Kind::Database(_)) {
            return Ok(());
        }
        visit(Item { relative: &found.relative, path: found.path(), kind, targets: costs(&found)? })
    })
}

fn costs(found: &Found) -> Result<BTreeMap<String, u64>> {
    let mut costs = BTreeMap::<String, u64>::new();
    let mut add = |target: &str, bytes: u64| {
        let cost = costs.entry(target.to_owned()).or_default();
        *cost = cost.saturating_add(bytes);
    };
    match found.kind {
        Kind::Bundled | Kind::Bundle => {
            for bundle in bundle::read_file(&Arc::new(Input::open(&found.path())?))? {
                bundle.code().for_each(|(target, payload)| add(target, payload.size()));
            }
        }
        Kind::Archive => {
            let (archive, mut counted) =
                (Archive::open(found.path())?, std::collections::HashSet::new());
            for entry in
                archive.index().entries().filter(|it| counted.insert((it.target, it.ordinal)))
            {
                let stored = archive.locate(&entry)?.range();
                add(entry.target, stored.end - stored.start);
            }
        }
        _ => {}
    }
    Ok(costs)
}
