//! Whether the device artifacts beside a host artifact still hold its code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{Error, Refusal, Result};
use kpack_binary::read_split_binary;
use kpack_install::packed::{Stamps, is_other_build};
use kpack_install::targets::TargetId;
use kpack_install::{Found, Kind};
use kpack_load::Archive;

use super::shards::contents;

const LOST: &str =
    "a copy or upload that skips hidden files drops .kpack; fetch the artifact again";

/// The stamps of a host artifact's split binaries, by kernel name.
fn stamps_in(host: &Path) -> Result<BTreeMap<String, Stamps>> {
    let mut stamps = BTreeMap::new();
    for found in contents(host)?.iter().filter(|found| found.kind == Kind::Split) {
        let binary = read_split_binary(&Input::open(&found.path())?)?;
        let marker = binary.marker()?;
        let own = marker.stamps().map(|(target, stamp)| (target.to_owned(), stamp));
        stamps.insert(marker.kernel_name().to_owned(), own.collect());
    }
    Ok(stamps)
}

/// Everything that shows code to be lost or from another build, among artifacts that were made
/// together. `devices` has each device artifact with the target in its name.
pub(super) fn faults(host: Option<&Path>, devices: &[(TargetId, PathBuf)]) -> Result<Vec<Error>> {
    let binaries = host.map(stamps_in).transpose()?.unwrap_or_default();
    let mut faults = Vec::new();
    let mut any_archive = false;
    for (target, artifact) in devices {
        let tree = contents(artifact)?;
        let archives: Vec<_> =
            tree.iter().filter(|found| found.kind == Kind::Archive).map(Found::path).collect();
        any_archive |= !archives.is_empty();
        let is_empty = tree.iter().all(|found| found.kind == Kind::Directory);
        let was_built = binaries.values().any(|stamps| stamps.contains_key(target.as_str()));
        if archives.is_empty() && (is_empty || was_built) {
            faults.push(
                Refusal::WouldLoseCode
                    .because(format!("it holds no archive for {target}; {LOST}"))
                    .in_file(artifact),
            );
        }
        for path in archives {
            let archive = Archive::open(&path)?;
            let other = archive.index().stamps().find(|&(name, target, _)| {
                binaries
                    .get(name)
                    .is_some_and(|own| is_other_build(own, archive.index(), name, target))
            });
            if let Some((name, target, _)) = other {
                let cause = format!(
                    "its code of {name} for {target} is from another build than the host artifact beside it"
                );
                faults.push(Refusal::OtherBuild.because(cause).in_file(path));
            }
        }
    }
    if let Some(host) = host
        && faults.is_empty()
        && !any_archive
        && !binaries.is_empty()
        && !devices.is_empty()
    {
        faults.push(lost_all(host));
    }
    Ok(faults)
}

/// For a host artifact with split binaries, whose code is nowhere.
pub(super) fn lost_all(host: &Path) -> Error {
    Refusal::WouldLoseCode
        .because(format!("its binaries are split, but no artifact holds an archive; {LOST}"))
        .in_file(host)
}
