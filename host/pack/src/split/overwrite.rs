//! Refusing to write where an earlier run's GPU code would be lost, or mistaken for this run's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use kpack_base::{Error, ErrorKind, Result};
use kpack_load::Archive;

use super::archives::Archives;
use crate::scan::{Found, Kind};

const NAMED_KEYS: usize = 10;

/// Refuses if an archive at `path` holds a key, for a target, that is not among `written`.
pub fn check_replaceable(
    path: &Path,
    written: impl IntoIterator<Item = (String, String)>,
) -> Result<()> {
    let existing = match Archive::open(path) {
        Ok(existing) => existing,
        // It may hold code that a later release can read.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::UnsupportedVersion | ErrorKind::NotImplemented
            ) =>
        {
            return Err(error);
        }
        // Absent, or too damaged to load from.
        Err(_) => return Ok(()),
    };
    let written: HashSet<_> = written.into_iter().collect();
    let lost: BTreeSet<_> = (existing.index().entries())
        .filter(|entry| !written.contains(&(entry.key.to_owned(), entry.target.to_owned())))
        .map(|entry| format!("{} for {}", entry.key, entry.target))
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    let mut named = lost.iter().take(NAMED_KEYS).cloned().collect::<Vec<_>>().join(", ");
    if lost.len() > NAMED_KEYS {
        named += &format!(" and {} more", lost.len() - NAMED_KEYS);
    }
    let cause = format!("replacing it would lose {named}; choose another name, or delete it");
    Err(Error::refused(cause).in_file(path))
}

/// The same for copying `found` to `to`, if it is an archive.
pub fn check_copy_loses_nothing(found: &Found, to: &Path) -> Result<()> {
    match (found.kind == Kind::Archive).then(|| Archive::open(found.path())) {
        Some(Ok(copied)) => check_replaceable(
            to,
            copied.index().entries().map(|it| (it.key.into(), it.target.into())),
        ),
        _ => Ok(()),
    }
}

/// Refuses if `folder` keeps an archive of this group that would serve the new binaries code from
/// another build. One that holds their own code, for a target left out this time, is fine.
/// A build in `shards` has no code to compare for the targets of other shards, so those pass.
pub fn check_none_stale(
    folder: &Path,
    group: &str,
    archives: &Archives<'_>,
    shards: bool,
) -> Result<()> {
    let replaced = archives.paths();
    let binaries: HashMap<_, _> =
        archives.binaries.iter().map(|it| (&*it.kernel_name, it)).collect();
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = file.path();
        let in_group = file.file_name().to_string_lossy().starts_with(&format!("{group}_"));
        let staying = (in_group && !replaced.contains(&path)).then(|| Archive::open(&path));
        let Some(Ok(staying)) = staying else { continue };
        for entry in staying.index().entries().filter(|_| staying.index().group() == group) {
            let Some((name, index)) = entry.key.rsplit_once('#') else { continue };
            let Some(binary) = binaries.get(name) else { continue };
            let bundle = index.parse().ok().and_then(|index: usize| binary.bundles.get(index));
            let own = bundle.and_then(|bundle| {
                let (_, payload) = bundle.code().find(|&(target, _)| target == entry.target)?;
                Some(binary.open().and_then(|input| bundle.reader(&input).read(payload)))
            });
            if own.is_none() && shards {
                continue;
            }
            if own.transpose()? != Some(staying.fetch(entry.key, entry.target)?) {
                let cause = format!("its {} is from another build of {name}; delete it", entry.key);
                return Err(Error::refused(cause).in_file(path));
            }
        }
    }
    Ok(())
}
