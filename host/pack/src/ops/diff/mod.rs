//! How the kernels of two builds differ.

mod gate;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

pub use gate::Percent;
use kpack_base::{ErrorKind, Progress, Result};
use kpack_install::Install;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::Selection;
use serde::Serialize;

use super::kernels::{KernelInfo, KernelsOptions, kernels_in};
use crate::kernel_names::demangled;

/// How to [`diff`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", Selection::filter_flag))]
#[non_exhaustive]
pub struct DiffOptions {
    /// Only these targets. The default is all.
    #[command(flatten)]
    pub targets: Selection,
    /// Fail if the second build no longer serves a GPU that the first one does.
    #[arg(long, value_name = "WHAT", value_parser = ["lost-target"])]
    pub fail_on: Option<String>,
    /// Fail if the second build is larger than the first by more than this, such as 2%.
    #[arg(long, value_name = "PERCENT")]
    pub max_growth: Option<Percent>,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// What a kernel costs. If several objects have it, each figure is the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KernelCost {
    /// The bytes of its instructions.
    pub code_size: u64,
    /// Scalar registers.
    pub sgpr_count: u32,
    /// Vector registers.
    pub vgpr_count: u32,
    /// Accumulation registers.
    pub agpr_count: u32,
    /// Bytes of LDS.
    pub lds: u32,
    /// Bytes of scratch.
    pub scratch: u32,
}

/// A kernel that came, went or changed, on one target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelChange {
    /// The target.
    pub target: String,
    /// Its symbol's name.
    pub name: String,
    /// Its name in the source.
    pub demangled: String,
    /// `None` if it came.
    pub before: Option<KernelCost>,
    /// `None` if it went.
    pub after: Option<KernelCost>,
}

/// What [`diff`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DiffReport {
    /// On the targets that both builds have, with the greatest change in size first.
    pub changes: Vec<KernelChange>,
    /// How many kernels cost the same in both. Their instructions are not compared.
    pub unchanged: usize,
    /// The targets that only the second build has.
    pub added_targets: Vec<String>,
    /// The targets that only the first has.
    pub removed_targets: Vec<String>,
    /// With `fail_on`: the GPUs on which some component ran, and no longer does.
    pub lost_targets: Vec<String>,
    /// The size of the whole first build.
    pub bytes_before: u64,
    /// The size of the second.
    pub bytes_after: u64,
    /// Why it fails `fail_on` or `max_growth`.
    pub failures: Vec<String>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

impl KernelCost {
    fn include(&mut self, kernel: &KernelInfo<'_>) {
        self.code_size = self.code_size.max(kernel.code_size);
        self.sgpr_count = self.sgpr_count.max(kernel.sgpr_count);
        self.vgpr_count = self.vgpr_count.max(kernel.vgpr_count);
        self.agpr_count = self.agpr_count.max(kernel.agpr_count);
        self.lds = self.lds.max(kernel.group_segment_fixed_size);
        self.scratch = self.scratch.max(kernel.private_segment_fixed_size);
    }
}

impl KernelChange {
    /// How many bytes its instructions grew by.
    pub fn growth(&self) -> i128 {
        let size = |cost: Option<KernelCost>| i128::from(cost.unwrap_or_default().code_size);
        size(self.after) - size(self.before)
    }
}

/// By target, and then by name.
type Costs = BTreeMap<String, BTreeMap<String, KernelCost>>;

fn costs_of(install: &Install, options: &DiffOptions, notes: &mut Notes) -> Result<Costs> {
    let mut reading =
        KernelsOptions { progress: options.progress.clone(), ..KernelsOptions::default() };
    reading.filter.targets = options.targets.clone();
    let mut costs = Costs::new();
    notes.append(kernels_in(install, &reading, |object| {
        let own = costs.entry(object.target.to_owned()).or_default();
        object
            .kernels
            .iter()
            .for_each(|kernel| own.entry(kernel.name.to_owned()).or_default().include(kernel));
        Ok(())
    })?);
    Ok(costs)
}

/// Compares the kernels of two builds, by target and name. Each may be anything that
/// [`list`](super::list) takes.
///
/// ```
/// # let library = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so"));
/// let report = kpack_host::ops::diff(library, library, &Default::default())?;
/// assert_eq!((report.changes.len(), report.unchanged), (0, 15));
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn diff(first: &Path, second: &Path, options: &DiffOptions) -> Result<DiffReport> {
    let mut report = DiffReport::default();
    let open = |path| Install::open(path, 0, &options.progress);
    let (first_install, second_install) = (open(first)?, open(second)?);
    if options.fail_on.is_some() {
        report.lost_targets = gate::lost_targets(
            &first_install,
            &second_install,
            &options.targets,
            &options.progress,
        )?;
    }
    let sizes = (gate::bytes_of(&first_install), gate::bytes_of(&second_install));
    (report.bytes_before, report.bytes_after) = sizes;
    report.failures = gate::failures(&report.lost_targets, sizes, options.max_growth);
    let old = costs_of(&first_install, options, &mut report.notes)?;
    let mut new = match costs_of(&second_install, options, &mut report.notes) {
        // A new build with no code at all must fail the gate, and not end in an error.
        Err(error)
            if error.kind() == ErrorKind::KernelNotFound && !report.lost_targets.is_empty() =>
        {
            Costs::new()
        }
        new => new?,
    };
    let mut shares_a_target = false;
    for (target, old) in old {
        let Some(mut new) = new.remove(&target) else {
            report.removed_targets.push(target);
            continue;
        };
        shares_a_target = true;
        let mut pairs: Vec<_> =
            old.into_iter().map(|(name, before)| (Some(before), new.remove(&name), name)).collect();
        pairs.extend(new.into_iter().map(|(name, after)| (None, Some(after), name)));
        for (before, after, name) in pairs {
            if before == after {
                report.unchanged += 1;
            } else {
                report.changes.push(KernelChange {
                    target: target.clone(),
                    demangled: demangled(&name),
                    name,
                    before,
                    after,
                });
            }
        }
    }
    if !shares_a_target {
        report.notes.about(
            second,
            NoteKind::NotExamined,
            "it has no target in common with the first, so no kernel was compared",
        );
    }
    report.added_targets = new.into_keys().collect();
    report.changes.sort_by_key(|change| Reverse(change.growth().abs()));
    Ok(report)
}
