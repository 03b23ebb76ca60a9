//! How artifacts are named, and their manifests.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::output::confined;
use kpack_base::paths::real_path;
use kpack_base::sys::Readers;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_install::names::kernel_name;
use kpack_pack::change::{Change, Content, Guard, Stage};

use crate::text_file;

pub(super) const MANIFEST: &str = "artifact_manifest.txt";
/// The target in the name of the artifact that every GPU needs.
pub(super) const GENERIC: &str = "generic";

/// Each prefix of a manifest, once and in order, after the number of its line.
fn numbered_prefixes(manifest: &Path) -> Result<Vec<(usize, String)>> {
    let mut prefixes = Vec::new();
    for (line, number) in text_file::read(manifest)?.lines().map(str::trim).zip(1..) {
        if line.is_empty() {
            continue;
        }
        let line = line.replace('\\', "/");
        let outside = |_| {
            let cause = format!("{line:?} is not a path inside the artifact");
            text_file::at_line(manifest, &line, number, cause)
        };
        let mut prefix = kernel_name(confined(&line).map_err(outside)?);
        if prefix.is_empty() {
            prefix.push('.');
        }
        if !prefixes.iter().any(|(_, listed)| *listed == prefix) {
            prefixes.push((number, prefix));
        }
    }
    Ok(prefixes)
}

/// The prefixes of an artifact, once each and in order.
pub(super) fn read_manifest(artifact: &Path) -> Result<Vec<String>> {
    let prefixes = numbered_prefixes(&artifact.join(MANIFEST))?;
    Ok(prefixes.into_iter().map(|(_, prefix)| prefix).collect())
}

/// Refuses a manifest that leaves out files, and that is empty or has a line that names nothing.
/// Such a line is no fault by itself, because builds list prefixes that they then leave empty.
pub(super) fn check_manifest(artifact: &Path) -> Result<()> {
    let manifest = artifact.join(MANIFEST);
    let prefixes = numbered_prefixes(&manifest)?;
    if prefixes.is_empty() && fs::read_dir(artifact).in_file(artifact)?.count() > 1 {
        let cause =
            "it is empty, so every file of the artifact would be left out; list its prefixes";
        return Err(Error::malformed(cause).in_file(manifest));
    }
    let (present, absent): (Vec<_>, Vec<_>) =
        prefixes.iter().partition(|(_, prefix)| artifact.join(prefix).symlink_metadata().is_ok());
    if absent.is_empty() {
        return Ok(());
    }
    let Some(file) = file_outside(artifact, present.iter().map(|(_, prefix)| prefix))? else {
        return Ok(());
    };
    // Of several such lines, the one that starts most like the file's path was meant for it.
    let path = kernel_name(&file);
    let likeness = |prefix: &str| {
        let pairs = prefix.trim_start_matches(['"', '\'']).chars().zip(path.chars());
        pairs.take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
    };
    let meant = absent.iter().max_by_key(|(_, prefix)| likeness(prefix));
    let (number, prefix) = meant.expect("some line names nothing");
    let cause = format!(
        "there is no folder `{prefix}`, and {path} would be left out because no prefix covers it; \
         write each prefix as its folder is spelt, with no quotes or comment"
    );
    Err(text_file::at_line(&manifest, prefix, *number, cause))
}

/// The first file or link of an artifact that is in none of these prefixes.
fn file_outside<'a>(
    artifact: &Path,
    prefixes: impl Iterator<Item = &'a String>,
) -> Result<Option<PathBuf>> {
    let root = real_path(artifact);
    let mut covered = vec![root.join(MANIFEST)];
    // A prefix may be a link to another folder of the artifact.
    covered.extend(prefixes.flat_map(|prefix| [root.join(prefix), real_path(&root.join(prefix))]));
    for listed in kpack_install::list(artifact) {
        let (relative, file_type) = listed?;
        let path = root.join(&relative);
        if !file_type.is_dir() && !covered.iter().any(|prefix| path.starts_with(prefix)) {
            return Ok(Some(relative));
        }
    }
    Ok(None)
}

/// Tells the guard of an artifact's folder and manifest.
pub(super) fn declare_artifact(artifact: &Path, guard: &mut Guard) -> Result<()> {
    let manifest = artifact.join(MANIFEST);
    if manifest.exists() {
        read_manifest(artifact)?;
    }
    guard.writes(artifact.to_owned(), Content::Folder);
    guard.writes(manifest, Content::Revised);
    Ok(())
}

/// Adds prefixes to an artifact's manifest. It is written last, so it marks a whole artifact.
pub(super) fn extend_manifest(
    change: &mut Change,
    artifact: &Path,
    added: impl IntoIterator<Item: AsRef<str>>,
) -> Result<()> {
    let path = artifact.join(MANIFEST);
    let mut prefixes = if path.exists() { read_manifest(artifact)? } else { Vec::new() };
    for prefix in added {
        if !prefixes.iter().any(|listed| listed == prefix.as_ref()) {
            prefixes.push(prefix.as_ref().to_owned());
        }
    }
    let text: String = prefixes.iter().flat_map(|prefix| [prefix, "\n"]).collect();
    change.write(&path, Readers::ALL, text.as_bytes(), Stage::Last)
}

/// The folders in a folder, sorted, with their names. Hidden ones are no artifacts or shards.
pub(super) fn folders_in(parent: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(parent).in_file(parent)? {
        let entry = entry.in_file(parent)?;
        let path = entry.path();
        if path.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            let not_text =
                |_| Refusal::UnsafePath.because("an artifact's name must be UTF-8").in_file(&path);
            folders.push((entry.file_name().into_string().map_err(not_text)?, path));
        }
    }
    folders.sort();
    Ok(folders)
}

/// The two halves of `<name>_generic` or `<name>_<GPU target>`. A target may hold `_` itself.
pub(super) fn name_and_target(folder: &str) -> Option<(&str, &str)> {
    let generic =
        folder.strip_suffix(GENERIC).and_then(|rest| rest.strip_suffix('_')).map(str::len);
    let separator = generic.or(folder.rfind("_gfx")).or(folder.rfind("_amdgcn"))?;
    Some((&folder[..separator], &folder[separator + 1..]))
}
