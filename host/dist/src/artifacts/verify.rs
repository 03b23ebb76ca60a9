//! Checking that split artifacts hold what their names promise.

use std::collections::BTreeMap;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Progress, Refusal, Result};
use kpack_binary::shim::path_to_shim;
use kpack_binary::{FileType, Linkage};
use kpack_install::databases::{Handler, targets_in};
use kpack_install::json;
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind};
use kpack_load::Archive;
use kpack_pack::any_hip;
use kpack_pack::splitting::binary::reason_to_stay_fat;
use serde::Serialize;

use super::completeness;
use super::layout::{GENERIC, MANIFEST, check_manifest, folders_in, name_and_target};

/// How to [`verify_artifacts`].
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// What [`verify_artifacts`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct VerifyReport {
    /// Whether there is no problem.
    pub ok: bool,
    /// How many artifacts there are.
    pub artifacts: usize,
    /// Everything that is wrong with them. Each serializes as `path` and `message`.
    #[serde(serialize_with = "json::errors")]
    pub problems: Vec<Error>,
}

/// Checks each artifact in a folder.
///
/// ```no_run
/// let report = kpack_host::ops::verify_artifacts("shard".as_ref(), &Default::default())?;
/// report.problems.iter().for_each(|problem| eprintln!("{problem}"));
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn verify_artifacts(parent: &Path, options: &VerifyOptions) -> Result<VerifyReport> {
    let artifacts = folders_in(parent)?;
    if artifacts.is_empty() {
        return Err(Refusal::NothingToDo.because("it holds no artifact").in_file(parent));
    }
    let mut problems = Vec::new();
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    for (folder, artifact) in &artifacts {
        if artifact.join(MANIFEST).exists() {
            problems.extend(check_manifest(artifact).err());
        } else {
            problems.push(Error::malformed(format!("it has no {MANIFEST}")).in_file(artifact));
        }
        let halves = name_and_target(folder);
        let is_host = halves.is_some_and(|(_, target)| target == GENERIC);
        let target = halves.filter(|_| !is_host).map(|(_, target)| TargetId::of_label(target));
        for found in Install::as_it_lies(artifact, 0, &options.progress)?.files {
            options.progress.check()?;
            let checked =
                found.damage.clone().map_or_else(|| check(&found, is_host, target.as_ref()), Err);
            problems.extend(checked.in_file(found.path()).err());
        }
        if let (Some((name, _)), Some(target)) = (halves, target) {
            devices.entry(name).or_default().push((target, artifact.clone()));
        }
    }
    for (name, devices) in devices {
        let host = parent.join(format!("{name}_{GENERIC}"));
        match completeness::faults(host.is_dir().then_some(&host), &devices) {
            Ok(faults) => problems.extend(faults),
            Err(error) if problems.is_empty() => problems.push(error),
            // The file that cannot be read is among the problems.
            Err(_) => {}
        }
    }
    Ok(VerifyReport { ok: problems.is_empty(), artifacts: artifacts.len(), problems })
}

fn check(found: &Found, is_host: bool, own: Option<&TargetId>) -> Result<()> {
    if found.kind == Kind::Split || (found.kind == Kind::Fat && is_host) {
        check_binary(found)?;
    } else if found.kind == Kind::Archive
        || (found.kind == Kind::Other && found.has_extension("kpack"))
    {
        let archive = Archive::open(found.path())?;
        archive
            .index()
            .entries()
            .try_for_each(|entry| archive.fetch(entry.key, entry.target).map(drop))?;
        let mut held = archive.index().entries().map(|entry| entry.target);
        if let Some(other) = held.find(|held| own.is_some_and(|own| !belongs(held, own))) {
            return Err(Error::malformed(format!("it holds code for {other}")));
        }
    }
    own.map_or(Ok(()), |own| check_name(found, own))
}

fn check_binary(found: &Found) -> Result<()> {
    let input = Input::open(&found.path())?;
    match FileType::of(&input)? {
        FileType::Split(binary) => binary.marker().and_then(|_| check_has_shim(&input)),
        FileType::Fat(fat) if reason_to_stay_fat(&fat, found.bundles()?).is_none() => {
            Err(Error::malformed("it still holds GPU code; split the artifact"))
        }
        _ => Ok(()),
    }
}

/// The shim ships in the host artifact, beside the binaries that need it.
fn check_has_shim(binary: &Input) -> Result<()> {
    let linkage = Linkage::read(binary)?;
    match linkage.as_ref().and_then(|linkage| linkage.needed().find_map(path_to_shim)) {
        Some(shim) => any_hip::read_shim(&binary.path().with_file_name(shim)).map(drop),
        None => Ok(()),
    }
}

/// Whether something with this label belongs in the artifact for `own`, which may be a family's.
fn belongs(label: &str, own: &TargetId) -> bool {
    let target = TargetId::of_label(label).bare();
    let own = own.bare();
    // A file name that spells `gfx11-generic` or `gfx12_0` is read only up to that separator.
    let rest = own.as_str().strip_prefix(target.as_str());
    let is_cut_short = rest.is_some_and(|rest| rest.ends_with("-generic") || rest.starts_with('_'));
    is_cut_short || target.serves(&own) || own.serves(&target)
}

fn check_name(found: &Found, own: &TargetId) -> Result<()> {
    // A database knows its own spellings, such as gfx90878 for gfx908 with 120 compute units.
    let in_database = found.database.as_ref().map(|database| database.label.clone());
    let in_database = in_database
        .or_else(|| Handler::all().find_map(|handler| handler.target_of(&found.relative)));
    let name = found.relative.file_name().unwrap_or_default().to_string_lossy();
    let named = in_database.map_or_else(|| targets_in(&name), |target| vec![target]);
    match named.iter().find(|target| !belongs(target, own)) {
        Some(other) => {
            Err(Error::malformed(format!("it is for {other}, in the artifact for {own}")))
        }
        None => Ok(()),
    }
}
