//! Build artifacts: folders named `<name>_<target>` whose manifest lists install prefixes.
//!
//! Splitting is the map step of a build that is sharded by GPU, and recombining the reduce step.

pub mod config;
pub mod recombine;
mod shards;
pub mod split;
pub mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::output::{confined, write_file};
use kpack_base::{Error, InFile, Result, text};

use crate::split::binary::kernel_name;

pub const MANIFEST: &str = "artifact_manifest.txt";
/// The target in the name of the artifact that every GPU needs.
pub const GENERIC: &str = "generic";

/// The prefixes of an artifact, once each and in order.
fn read_manifest(artifact: &Path) -> Result<Vec<String>> {
    let path = artifact.join(MANIFEST);
    let mut prefixes = Vec::new();
    for (line, number) in text::read(&path)?.lines().map(str::trim).zip(1..) {
        if line.is_empty() {
            continue;
        }
        let line = line.replace('\\', "/");
        let outside =
            |_| text::at_line(&path, number, format!("{line:?} is not a path inside the artifact"));
        let prefix =
            Some(kernel_name(confined(&line).map_err(outside)?)).filter(|it| !it.is_empty());
        let prefix = prefix.unwrap_or_else(|| ".".to_owned());
        if !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    Ok(prefixes)
}

/// Adds prefixes to an artifact's manifest. It is written last, so it marks a whole artifact.
fn extend_manifest<'a>(artifact: &Path, added: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let path = artifact.join(MANIFEST);
    let mut prefixes = if path.exists() { read_manifest(artifact)? } else { Vec::new() };
    for prefix in added {
        if !prefixes.iter().any(|listed| listed == prefix) {
            prefixes.push(prefix.to_owned());
        }
    }
    write_file(&path, prefixes.iter().flat_map(|it| [it, "\n"]).collect::<String>().as_bytes())
}

/// The folders in a folder, sorted, with their names. Hidden ones are no artifacts or shards.
pub fn folders_in(parent: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(parent).in_file(parent)? {
        let (name, path) = entry.map(|it| (it.file_name(), it.path())).in_file(parent)?;
        if path.is_dir() && !name.as_encoded_bytes().starts_with(b".") {
            let not_text = |_| Error::refused("an artifact's name must be UTF-8").in_file(&path);
            folders.push((name.into_string().map_err(not_text)?, path));
        }
    }
    folders.sort();
    Ok(folders)
}

/// The two halves of `<name>_generic` or `<name>_<GPU target>`. A target may hold `_` itself.
fn name_and_target(folder: &str) -> Option<(&str, &str)> {
    let generic =
        folder.strip_suffix(GENERIC).and_then(|rest| rest.strip_suffix('_')).map(str::len);
    let at = generic.or(folder.rfind("_gfx")).or(folder.rfind("_amdgcn"))?;
    Some((&folder[..at], &folder[at + 1..]))
}
