//! Accounting for every byte that a tree has on disk.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use std::path::PathBuf;

use kpack_base::{Progress, Result};
use kpack_install::targets::{Reach, Selection, TargetId, TargetKind};
use kpack_install::{Found, Install, Kind};

use super::report::{Share, TreeSize, Use};

/// The bytes of one file that are of one kind, and for one target.
pub(super) struct Portion<'a> {
    pub file: &'a Found,
    pub kind: Use,
    pub target: Option<String>,
    pub bytes: u64,
}

/// A compressed bundle's bytes are shared out by the sizes of its objects.
fn code_of(file: &Found) -> Result<BTreeMap<String, u64>> {
    if !file.has_bundles() {
        return Ok(if matches!(file.kind, Kind::Archive | Kind::CodeObject) {
            file.targets()?.clone()
        } else {
            BTreeMap::new()
        });
    }
    let mut targets = BTreeMap::<String, u64>::new();
    for bundle in file.bundles()? {
        let decoded: u128 = bundle.code().map(|(_, payload)| u128::from(payload.size())).sum();
        let stored = if bundle.range.is_empty() {
            decoded
        } else {
            (bundle.range.end - bundle.range.start).into()
        };
        for (target, payload) in bundle.code() {
            *targets.entry(target.to_owned()).or_default() +=
                (stored * u128::from(payload.size()) / decoded.max(1)) as u64;
        }
    }
    Ok(targets)
}

/// They add up to the tree's size, in which a file with several names counts once.
pub(super) fn portions<'a>(install: &'a Install, progress: &Progress) -> Result<Vec<Portion<'a>>> {
    let equal = install.equal_files(|_| true, progress)?;
    let copies =
        HashSet::<_>::from_iter(equal.iter().flat_map(|set| &set[1..]).map(|names| &names[0].real));
    let mut portions = Vec::new();
    for names in install.with_hard_links(Found::is_file) {
        let file = names[0];
        let is_copy = names.iter().any(|name| copies.contains(&name.real));
        let mut add = |kind, target, bytes| {
            portions.push(Portion {
                file,
                kind: if is_copy { Use::Equal } else { kind },
                target,
                bytes,
            })
        };
        if file.database.is_some() || file.shared_in().is_some() {
            add(
                Use::Database,
                file.database.as_ref().map(|database| database.target.to_string()),
                file.len,
            );
        } else {
            let mut rest = file.len;
            // What is damaged has been noted, and counts as one piece.
            for (target, bytes) in code_of(file).unwrap_or_default() {
                add(Use::GpuCode, Some(target), bytes.min(rest));
                rest = rest.saturating_sub(bytes);
            }
            add(
                if file.is_binary || file.kind == Kind::StaticLibrary {
                    Use::HostCode
                } else {
                    Use::Other
                },
                None,
                rest,
            );
        }
    }
    Ok(portions)
}

/// The bytes of each kind, file and target. A database counts as one file, and so do the files with
/// no GPU code in one folder.
pub(super) fn by_place(
    install: &Install,
    portions: &[Portion<'_>],
) -> BTreeMap<(Use, PathBuf, Option<String>), u64> {
    let mut places = BTreeMap::new();
    for Portion { file, kind, target, bytes } in portions {
        let database = file.database.as_ref().map(|database| database.folder.clone());
        let place = match database.or_else(|| file.shared_in().map(|(_, folder)| folder)) {
            Some(folder) => folder,
            None if *kind == Use::Other && install.is_tree => {
                file.root.join(file.relative.with_file_name(""))
            }
            None => file.path(),
        };
        *places.entry((*kind, install.name_of(&place), target.clone())).or_default() += bytes;
    }
    places
}

pub(super) fn sum(portions: &[Portion<'_>]) -> TreeSize {
    let of_kind = |kind| {
        portions.iter().filter(|portion| portion.kind == kind).map(|portion| portion.bytes).sum()
    };
    let mut by_target = BTreeMap::<_, Share>::new();
    for portion in portions.iter().filter(|portion| portion.kind == Use::GpuCode) {
        let name = portion.target.clone().unwrap_or_default();
        let share = by_target.entry(name.clone()).or_insert(Share { name, bytes: 0, count: 0 });
        share.bytes += portion.bytes;
        share.count += 1;
    }
    let total = portions.iter().map(|portion| portion.bytes).sum();
    let labels =
        BTreeSet::from_iter(portions.iter().filter_map(|portion| portion.target.as_deref()));
    let gpus = labels.iter().map(|label| TargetId::of_label(label).bare());
    let gpus = BTreeSet::from_iter(gpus.filter(|gpu| gpu.kind() == TargetKind::Gpu));
    let left_for = |gpu: TargetId| {
        let keep = Selection::new([gpu.clone()], Reach::Loadable);
        let goes = |label: &&&str| {
            let label = TargetId::of_label(label);
            !matches!(label.kind(), TargetKind::Spirv | TargetKind::Other)
                && !keep.includes_database(&label)
        };
        let going = HashSet::<_>::from_iter(labels.iter().filter(goes).copied());
        let is_lost = |portion: &&Portion<'_>| {
            portion.target.as_deref().is_some_and(|label| going.contains(label))
        };
        // A binary with no code for the GPU stays whole, and so does a loose code object.
        let files = portions.chunk_by(|a, b| a.file.real == b.file.real).filter(|own| {
            let code = || own.iter().filter(|portion| portion.target.is_some());
            own[0].file.database.is_some()
                || own[0].file.kind == Kind::Archive
                || !code().all(|portion| is_lost(&portion))
        });
        let lost: u64 = files.flatten().filter(is_lost).map(|portion| portion.bytes).sum();
        Share { name: gpu.to_string(), bytes: total - lost, count: 1 }
    };
    let mut gpu_code = Vec::from_iter(by_target.into_values());
    gpu_code.sort_by_key(|share| std::cmp::Reverse(share.bytes));
    TreeSize {
        total_bytes: total,
        gpu_code_bytes: of_kind(Use::GpuCode),
        database_bytes: of_kind(Use::Database),
        host_code_bytes: of_kind(Use::HostCode),
        other_bytes: of_kind(Use::Other),
        equal_bytes: of_kind(Use::Equal),
        gpu_code,
        after_slim: gpus.into_iter().map(left_for).collect(),
    }
}
