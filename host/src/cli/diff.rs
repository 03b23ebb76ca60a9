//! `kpack diff`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal;
use crate::ops::{self, DiffOptions, DiffReport, KernelChange};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The older build: any file with GPU code, a wheel, or a directory
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The newer build
    #[arg(value_name = "B")]
    second: PathBuf,
    #[command(flatten)]
    options: DiffOptions,
    /// How many kernels to show at most, those that changed most in size first
    #[arg(long, value_name = "N", default_value_t = 50)]
    top: usize,
    #[command(flatten)]
    format: Format,
}

/// Such as `came` or `VGPRs 24 to 32`.
fn what_happened(change: &KernelChange) -> String {
    let (before, after) = match (change.before, change.after) {
        (Some(before), Some(after)) => (before, after),
        (None, _) => return "came".into(),
        (_, None) => return "went".into(),
    };
    let figures = [
        ("SGPRs", before.sgpr_count, after.sgpr_count),
        ("VGPRs", before.vgpr_count, after.vgpr_count),
        ("AGPRs", before.agpr_count, after.agpr_count),
        ("LDS", before.lds, after.lds),
        ("scratch", before.scratch, after.scratch),
    ];
    let changed: Vec<_> = figures
        .iter()
        .filter(|(_, old, new)| old != new)
        .map(|(name, old, new)| format!("{name} {old} to {new}"))
        .collect();
    match change.growth() {
        _ if !changed.is_empty() => changed.join(", "),
        1.. => "grew".into(),
        _ => "shrank".into(),
    }
}

fn show(report: &DiffReport, top: usize) -> Result<()> {
    terminal::notes(&report.notes);
    for (targets, build) in [(&report.removed_targets, "A"), (&report.added_targets, "B")] {
        if !targets.is_empty() {
            terminal::print(format_args!("Only {build} has code for {}", targets.join(", ")))?;
        }
    }
    let rows: Vec<_> = report
        .changes
        .iter()
        .take(top)
        .map(|change| {
            [
                format!("{:+}", change.growth()),
                change.target.clone(),
                what_happened(change),
                change.demangled.clone(),
            ]
        })
        .collect();
    if !rows.is_empty() {
        terminal::print(terminal::fitted_table([">bytes", "target", "change", "kernel"], rows))?;
    }
    if report.changes.len() > top {
        terminal::print(format_args!("and {} more", report.changes.len() - top))?;
    }
    let came = report.changes.iter().filter(|change| change.before.is_none()).count();
    let went = report.changes.iter().filter(|change| change.after.is_none()).count();
    let changed = report.changes.len() - came - went;
    let growth: i128 = report.changes.iter().map(KernelChange::growth).sum();
    terminal::print(format_args!(
        "Kernels: {came} came, {went} went, {changed} changed, {} cost the same; {growth:+} bytes of instructions",
        report.unchanged
    ))
}

pub(super) fn run(Arguments { first, second, mut options, top, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::diff(&first, &second, &options)?;
    format.print(&report, |report| show(report, top))?;
    if report.failures.is_empty() {
        return Ok(());
    }
    Err(kpack_base::Error::malformed(report.failures.join("; ")).in_file(second))
}
