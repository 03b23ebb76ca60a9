//! Checking that split artifacts hold what their names promise.

use std::path::Path;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result};
use kpack_binary::GpuCode;
use kpack_core::marker::Marker;
use kpack_load::Archive;

use super::{GENERIC, MANIFEST, folders_in, name_and_target, read_manifest};
use crate::scan::handlers::targets_in;
use crate::scan::{Found, Kind, Scanner, database_target};
use crate::targets;

/// The number of artifacts in a folder, and everything that is wrong with them.
pub fn verify(parent: &Path) -> Result<(usize, Vec<Error>)> {
    let artifacts = folders_in(parent)?;
    if artifacts.is_empty() {
        return Err(Error::refused("it holds no artifact").in_file(parent));
    }
    let mut problems = Vec::new();
    for (name, artifact) in &artifacts {
        if artifact.join(MANIFEST).exists() {
            problems.extend(read_manifest(artifact).err());
        } else {
            problems.push(Error::malformed(format!("it has no {MANIFEST}")).in_file(artifact));
        }
        let target = name_and_target(name).map(|(_, target)| target.to_ascii_lowercase());
        let scanned = Scanner::with_handlers([]).scan(artifact, |found| {
            problems.extend(check(&found, target.as_deref()).in_file(found.path()).err());
            Ok::<_, Error>(())
        });
        problems.extend(scanned.err());
    }
    Ok((artifacts.len(), problems))
}

fn check(found: &Found, target: Option<&str>) -> Result<()> {
    let has_extension = found.relative.extension().is_some_and(|extension| extension == "kpack");
    let gpu = target.filter(|&target| target != GENERIC);
    match &found.kind {
        Kind::Bundled if target == Some(GENERIC) => {
            return Err(Error::malformed("it still holds GPU code; split the artifact"));
        }
        Kind::Split => {
            if let Some(GpuCode::Split(split)) =
                kpack_binary::inspect(&Input::open(&found.path())?)?
            {
                Marker::parse(&split.marker)?;
            }
        }
        kind if *kind == Kind::Archive || (*kind == Kind::Opaque && has_extension) => {
            let archive = Archive::open(found.path())?;
            let mut held = archive.index().entries().map(|entry| entry.target);
            if let Some(other) = held.find(|held| gpu.is_some_and(|gpu| !belongs(held, gpu))) {
                return Err(Error::malformed(format!("it holds code for {other}")));
            }
        }
        _ => {}
    }
    gpu.map_or(Ok(()), |gpu| check_name(found, gpu))
}

/// Whether something for `target` belongs in the artifact for `own`, which may be a family's.
fn belongs(target: &str, own: &str) -> bool {
    let (target, own) = (targets::base(target), targets::base(own));
    // A group's name, such as gfx94x-dcgpu, starts with its family's.
    let family = own.split('-').next().unwrap_or(own);
    let is_cut_short = own
        .strip_prefix(target)
        .is_some_and(|rest| rest.ends_with("-generic") || rest.starts_with('_'));
    is_cut_short
        || targets::serves(target, own)
        || targets::serves(own, target)
        || (family.ends_with('x') && targets::serves(family, target))
}

fn check_name(found: &Found, own: &str) -> Result<()> {
    // A database knows its own spellings, such as gfx90878 for gfx908 with 120 compute units.
    let in_database = database_target(&found.relative, found.kind == Kind::Directory);
    let name = found.relative.file_name().unwrap_or_default().to_string_lossy();
    let in_name = || targets_in(&name);
    let named = in_database.map_or_else(in_name, |it| vec![it]);
    match named.iter().find(|target| !belongs(target, own)) {
        Some(other) => {
            Err(Error::malformed(format!("it is for {other}, in the artifact for {own}")))
        }
        None => Ok(()),
    }
}
