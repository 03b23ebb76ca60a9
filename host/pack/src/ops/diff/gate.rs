//! Whether a build may follow another: it serves the same GPUs, and has not grown too much.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::str::FromStr;

use kpack_base::text::size;
use kpack_base::{Error, ErrorKind, Progress, Result};
use kpack_install::examiner::Examiner;
use kpack_install::machine::Machine;
use kpack_install::note::comma_separated;
use kpack_install::outcome::Outcome;
use kpack_install::support::Support;
use kpack_install::targets::{Selection, TargetId};
use kpack_install::verdict::{Judge, Losses};
use kpack_install::{Install, Kind};

use crate::ops::check::check_start;

/// A share of something, as in `2%` or `0.5`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let number = typed.trim().trim_end_matches('%').trim().parse::<f64>().ok();
        number.filter(|number| number.is_finite() && *number >= 0.0).map(Self).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "write a percentage such as 2% or 0.5%")
        })
    }
}

/// The size of a tree, or of one file with the archives that it leads to.
pub(super) fn bytes_of(install: &Install) -> u64 {
    let split = install.files.iter().filter(|file| file.kind == Kind::Split && !install.is_tree);
    let archives = split.flat_map(|file| install.packed(file)).flat_map(|binary| &binary.archives);
    install.bytes_of(|_| true)
        + archives
            .flat_map(|archive| archive.metadata())
            .map(|metadata| metadata.len())
            .sum::<u64>()
}

/// By each component's name without its version: whether it runs on each of the GPUs, and on which
/// variants of them if not on all.
fn served(
    install: &Install,
    gpus: &[TargetId],
    progress: &Progress,
) -> Result<BTreeMap<String, BTreeSet<TargetId>>> {
    let examiner = Examiner::new(install, 0, progress);
    let machine = &Machine::default().with_hip(install.own_hip());
    let judge = Judge { install, machine, losses: &Losses::default(), examiner: Some(&examiner) };
    let start = check_start(install);
    let mut served = BTreeMap::<_, BTreeSet<_>>::new();
    for component in install.components() {
        let path = component.path.strip_prefix(&install.path).unwrap_or(&component.path);
        let own = served.entry(without_version(&path.to_string_lossy()).to_owned()).or_default();
        let starts = !start.problems.iter().any(|problem| problem.component == component.path);
        for gpu in gpus.iter().filter(|_| starts) {
            let outcomes = judge.outcomes(&component, gpu)?;
            let compiles = outcomes.iter().all(|outcome| matches!(outcome, Outcome::Compiles));
            own.extend((Support::of(&outcomes) == Support::Runs && !compiles).then(|| gpu.clone()));
        }
    }
    Ok(served)
}

fn without_version(library: &str) -> &str {
    library.split(".so").next().unwrap_or(library)
}

/// The GPUs on which a component of `old` runs and its successor does not, or on which something
/// or everything ran and no longer does.
pub(super) fn lost_targets(
    old: &Install,
    new: &Install,
    wanted: &Selection,
    progress: &Progress,
) -> Result<Vec<String>> {
    let components = old.components();
    let mut gpus = old.gpus_of(&components);
    // A setting of a feature can be lost while its processor is still served.
    let labels = old.labels_of(&components).into_iter().map(|label| TargetId::of_label(&label));
    gpus.extend(labels.filter(|label| label.features().count() > 0));
    gpus.retain(|gpu| wanted.includes(gpu));
    let lacking = check_start(new).system_libraries;
    let (old, mut new) = (served(old, &gpus, progress)?, served(new, &gpus, progress)?);
    // A library that is gone, and that the new build still needs, runs on nothing.
    let is_needed = |name: &&String| {
        lacking.iter().any(|library| Path::new(name).ends_with(without_version(library)))
    };
    for name in old.keys().filter(is_needed) {
        new.entry(name.clone()).or_default();
    }
    let is_lost = |gpu: &&TargetId| {
        let runs = |served: &BTreeSet<TargetId>| served.contains(gpu);
        old.iter()
            .any(|(name, own)| runs(own) && new.get(name).is_some_and(|successor| !runs(successor)))
            || (old.values().any(runs) && !new.values().any(runs))
            || (!old.is_empty() && old.values().all(runs) && !new.values().all(runs))
    };
    Ok(gpus.iter().filter(is_lost).map(TargetId::to_string).collect())
}

/// A sentence for each limit that is broken.
pub(super) fn failures(
    lost: &[String],
    (before, after): (u64, u64),
    limit: Option<Percent>,
) -> Vec<String> {
    let lost = comma_separated(lost.iter().map(|gpu| TargetId::of_label(gpu).with_cards()));
    let lost = (!lost.is_empty()).then(|| format!("it no longer serves {lost}"));
    let growth = after.saturating_sub(before) as f64 * 100.0;
    let grown = limit.filter(|limit| growth > limit.0 * before as f64).map(|Percent(limit)| {
        let share = growth / before as f64;
        format!(
            "it grew by {share:.2}%, from {} to {}, and the limit is {limit}%",
            size(before),
            size(after)
        )
    });
    lost.into_iter().chain(grown).collect()
}
