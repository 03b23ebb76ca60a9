//! What the shards of a build hold, and whether their halves fit together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result};
use kpack_binary::GpuCode;
use kpack_core::marker::Marker;

use super::{GENERIC, MANIFEST, folders_in, name_and_target};
use crate::scan::{Found, Kind, Scanner};
use crate::split::ARCHIVE_FOLDER;
use crate::{any_hip, normalize_target};

/// One component's artifacts in every shard.
#[derive(Default)]
pub(super) struct Component {
    /// By shard.
    pub generic: BTreeMap<String, PathBuf>,
    /// By target, then by shard.
    pub devices: BTreeMap<String, BTreeMap<String, PathBuf>>,
}

/// Every component, by name. Folders that are no split artifact get a note.
pub(super) fn collect(
    shards: &Path,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<String, Component>> {
    let mut components = BTreeMap::<_, Component>::new();
    for (shard, folder) in folders_in(shards)? {
        for (name, artifact) in folders_in(&folder)? {
            let Some((name, target)) = name_and_target(&name) else {
                notes.push(format!("{}: not a split artifact; left out", artifact.display()));
                continue;
            };
            let component = components.entry(name.to_owned()).or_default();
            let by_shard = match target {
                GENERIC => &mut component.generic,
                _ => {
                    let target = normalize_target(target).unwrap_or_else(|_| target.to_owned());
                    component.devices.entry(target).or_default()
                }
            };
            if let Some(twin) = by_shard.insert(shard.clone(), artifact.clone()) {
                let cause = format!("it names the same target as {}", twin.display());
                return Err(Error::refused(cause).in_file(artifact));
            }
        }
    }
    Ok(components)
}

/// Everything in an artifact but its manifest.
pub(super) fn contents(artifact: &Path) -> Result<Vec<Found>> {
    let mut tree = Scanner::with_handlers([]).collect(artifact)?;
    tree.retain(|found| found.relative != Path::new(MANIFEST));
    Ok(tree)
}

/// The shim lies there too, but belongs to the host.
pub(super) fn is_in_archive_folder(found: &Found) -> bool {
    found.relative.iter().any(|part| part == ARCHIVE_FOLDER) && !any_hip::is_shim(&found.relative)
}

/// Whether two things are the same folder, link or bytes.
pub(super) fn are_equal(a: &Found, b: &Found) -> Result<bool> {
    if a.kind != b.kind || matches!(a.kind, Kind::Directory | Kind::Symlink(_) | Kind::Special) {
        return Ok(a.kind == b.kind);
    }
    let (a, b) = (Input::open(&a.path())?, Input::open(&b.path())?);
    const STEP: u64 = 1 << 20;
    for start in (0..a.len()).step_by(STEP as usize).take_while(|_| a.len() == b.len()) {
        let range = start..a.len().min(start + STEP);
        if a.read(range.clone())? != b.read(range)? {
            return Ok(false);
        }
    }
    Ok(a.len() == b.len())
}

/// The name and indices under which a split binary asks for its code.
fn requests(binary: &Found) -> Result<Option<(String, Vec<u32>)>> {
    let path = binary.path();
    let Some(GpuCode::Split(split)) = kpack_binary::inspect(&Input::open(&path)?)? else {
        return Ok(None);
    };
    let name = Marker::parse(&split.marker).in_file(path)?.kernel_name().to_owned();
    Ok(Some((name, split.indices)))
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
    let differs = |path: PathBuf, how: &str| Err(Error::refused(how.to_owned()).in_file(path));
    for found in contents(other)?.iter().filter(|found| !is_in_archive_folder(found)) {
        match unmatched.remove(&found.relative) {
            // Their bytes differ with the size of the code that was cut out.
            Some(twin) if twin.kind == Kind::Split && found.kind == Kind::Split => {
                if requests(twin)? != requests(found)? {
                    let how = "its wrappers differ from those of the primary shard's copy, which \
                               would load the wrong code; build both from the same sources";
                    return differs(found.path(), how);
                }
            }
            Some(twin) if strictly && !are_equal(twin, found)? => {
                return differs(found.path(), "it differs from the primary shard's copy");
            }
            Some(_) => {}
            None if strictly => return differs(found.path(), "the primary shard has no such file"),
            None => extra.extend((found.kind != Kind::Directory).then(|| found.path())),
        }
    }
    match unmatched.into_keys().next().filter(|_| strictly) {
        Some(relative) => differs(other.join(relative), "only the primary shard has this file"),
        None => Ok(extra),
    }
}
