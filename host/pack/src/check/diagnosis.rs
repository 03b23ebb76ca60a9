//! From what is missing to why, and what to do.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_load::Archive;

use super::archives::Verified;
use super::wrappers::Split;
use super::{Cause, Problem};
use crate::split::ARCHIVE_FOLDER;
use crate::targets;
use crate::writer::relative_to;

const NAMED_KEYS: usize = 5;

/// No archive that the marker leads to is for `target`, or for anything.
pub(super) fn no_archive(binary: &Split, target: Option<&str>, verified: &Verified) -> Problem {
    let expected = binary.search_paths.first().display().to_string();
    let expected = expected.replace(TARGET_PLACEHOLDER, target.unwrap_or(TARGET_PLACEHOLDER));
    let message = match target {
        Some(target) => format!("it does not load on {target}: no archive has code for that GPU"),
        None => format!("it loads on no GPU: there is no {expected}"),
    };
    let folder = binary.search_paths.first().parent().unwrap_or(Path::new(""));
    let is_unreadable =
        |path: &Path| path.exists() && !verified.kernel_names.contains_key(&real_path(path));
    let installed = Vec::from_iter(binary.installed.iter().cloned()).join(", ");
    let (cause, hint) = if is_unreadable(expected.as_ref()) {
        (Cause::DamagedFile, format!("{expected} is damaged; install its package again"))
    } else if let Some(path) =
        installed.is_empty().then(|| stray_archives(binary, verified)).flatten()
    {
        let [file, path] = [binary.path.display().to_string(), path].map(shell_word);
        let relink = format!("kpack relink {file} --search-path {path}");
        (
            Cause::MovedLibrary,
            format!("the library was moved away from its archives; run `{relink}`"),
        )
    } else if installed.is_empty() && !folder.is_dir() {
        let hint = format!(
            "the folder {} is missing. A copy such as `cp dir/*` skips it, because it is hidden. \
             Otherwise no device package is installed, or the library was moved: see `kpack relink`",
            folder.display()
        );
        (Cause::LostArchiveFolder, hint)
    } else {
        let installed = if installed.is_empty() { "none" } else { &installed };
        let target = target.unwrap_or("your GPU");
        let hint = format!(
            "the device package for {target} is not installed; installed targets: {installed}"
        );
        (Cause::DevicePackageMissing, hint)
    };
    Problem::new(&binary.path, cause, message, hint)
}

/// An archive is for `target`, but lacks some of the binary's keys.
pub(super) fn missing_keys(binary: &Split, target: &str, keys: &[String]) -> Problem {
    let mut named = keys[..keys.len().min(NAMED_KEYS)].join(", ");
    if keys.len() > NAMED_KEYS {
        named += &format!(" and {} more", keys.len() - NAMED_KEYS);
    }
    let message = format!("it does not load on {target}: no archive has {named}");
    let hint = "that code was not compiled for this GPU, or the archive is from another build";
    Problem::new(&binary.path, Cause::MissingKey, message, hint)
}

/// A search path that would lead to the binary's code: in the tree, or in a folder above it.
fn stray_archives(binary: &Split, verified: &Verified) -> Option<String> {
    let name = &binary.kernel_name;
    let in_tree =
        verified.kernel_names.iter().filter(|it| it.1.contains(name)).map(|it| it.0.clone());
    let real = real_path(&binary.path);
    let above = real.ancestors().skip(1).flat_map(|folder| files_in(&folder.join(ARCHIVE_FOLDER)));
    let is_own = |key: &&str| key.rsplit_once('#').is_some_and(|it| it.0 == name);
    let mut archives = in_tree.chain(above).filter_map(|path| Archive::open(path).ok());
    let archive = archives.find(|archive| archive.keys().iter().any(is_own))?;
    let path = relative_to(&binary.path, archive.path()).ok()?;
    let spellings = archive.targets().flat_map(|target| [target, targets::base(target)]);
    let stem =
        spellings.into_iter().find_map(|target| path.strip_suffix(&format!("_{target}.kpack")));
    Some(stem.map_or(path.clone(), |stem| format!("{stem}_{TARGET_PLACEHOLDER}.kpack")))
}

/// Quotes a word, if a shell would not take it as it is.
fn shell_word(word: String) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-+:@".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    files.sort();
    files
}
