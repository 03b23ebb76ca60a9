//! What the shards of a build hold, and whether their host artifacts fit together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::have_same_bytes;
use kpack_base::{Refusal, Result};
use kpack_binary::read_split_binary;
use kpack_install::names::ARCHIVE_FOLDER;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind};

use super::layout::{GENERIC, MANIFEST, folders_in, name_and_target};

/// One component's artifacts in every shard.
#[derive(Default)]
pub(super) struct Component {
    /// By shard.
    pub hosts: BTreeMap<String, PathBuf>,
    /// By target, then by shard.
    pub devices: BTreeMap<TargetId, BTreeMap<String, PathBuf>>,
}

/// Every component, by name. Folders that are no split artifact get a note.
pub(super) fn collect(shards: &Path, notes: &mut Notes) -> Result<BTreeMap<String, Component>> {
    let mut components = BTreeMap::<_, Component>::new();
    for (shard, folder) in folders_in(shards)? {
        for (name, artifact) in folders_in(&folder)? {
            let Some((name, target)) = name_and_target(&name) else {
                notes.about(&artifact, NoteKind::LeftOut, "not a split artifact; left out");
                continue;
            };
            let component = components.entry(name.to_owned()).or_default();
            let by_shard = match target {
                GENERIC => &mut component.hosts,
                _ => component.devices.entry(TargetId::of_label(target)).or_default(),
            };
            if let Some(twin) = by_shard.insert(shard.clone(), artifact.clone()) {
                let cause = format!("it names the same target as {}", twin.display());
                return Err(Refusal::Ambiguous.because(cause).in_file(artifact));
            }
        }
    }
    Ok(components)
}

/// Everything in an artifact but its manifest.
pub(super) fn contents(artifact: &Path) -> Result<Vec<Found>> {
    let install = Install::as_it_lies(artifact, 0, &Default::default())?;
    install.check_readable()?;
    let mut tree = install.files;
    tree.retain(|found| found.relative != Path::new(MANIFEST));
    Ok(tree)
}

/// The shim lies there too, but belongs to the host.
pub(super) fn is_in_archive_folder(found: &Found) -> bool {
    found.relative.iter().any(|part| part == ARCHIVE_FOLDER)
        && !kpack_install::names::is_shim(&found.relative)
}

/// Whether two things are the same folder, link or bytes.
pub(super) fn are_equal(a: &Found, b: &Found) -> Result<bool> {
    if a.kind != b.kind || matches!(a.kind, Kind::Directory | Kind::Symlink(_) | Kind::Special) {
        return Ok(a.kind == b.kind);
    }
    have_same_bytes(&Input::open(&a.path())?, &Input::open(&b.path())?)
}

/// Whether two split binaries ask for their code under the same name and indices.
fn ask_for_same_keys(a: &Found, b: &Found) -> Result<bool> {
    let a = read_split_binary(&Input::open(&a.path())?)?;
    let b = read_split_binary(&Input::open(&b.path())?)?;
    Ok(a.indices == b.indices && a.marker()?.kernel_name() == b.marker()?.kernel_name())
}

/// Compares another shard's host artifact with the primary's, which alone is shipped.
///
/// Split binaries must always ask for the same keys: otherwise a key in that shard's archives
/// would mean other code. Anything else must be equal only if `strictly`. Returns the paths that
/// the primary lacks.
pub(super) fn compare_hosts(
    primary: &[Found],
    other: &Path,
    strictly: bool,
) -> Result<Vec<PathBuf>> {
    let mut unmatched: BTreeMap<_, _> =
        primary.iter().map(|found| (&found.relative, found)).collect();
    let mut extra = Vec::new();
    let differs = |path: PathBuf, how: &str| Err(Refusal::Inconsistent.because(how).in_file(path));
    for found in contents(other)?.iter().filter(|found| !is_in_archive_folder(found)) {
        match unmatched.remove(&found.relative) {
            // Split binaries differ between shards with the size of the code that was cut out.
            Some(twin) if twin.kind == Kind::Split && found.kind == Kind::Split => {
                let is_compatible = ask_for_same_keys(twin, found)?;
                if !is_compatible {
                    let how = "its wrappers differ from those of the primary shard's copy, which \
                               would load the wrong code; build both from the same sources";
                    return differs(found.path(), how);
                }
            }
            Some(twin) if strictly && !are_equal(twin, found)? => {
                return differs(found.path(), "it differs from the primary shard's copy");
            }
            None if strictly => return differs(found.path(), "the primary shard has no such file"),
            None if found.kind != Kind::Directory => extra.push(found.path()),
            _ => {}
        }
    }
    match unmatched.into_keys().next().filter(|_| strictly) {
        Some(relative) => differs(other.join(relative), "only the primary shard has this file"),
        None => Ok(extra),
    }
}
