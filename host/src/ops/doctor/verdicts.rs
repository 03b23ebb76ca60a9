//! Whether ROCm's libraries run on this machine, by the verdicts of `check`.

use std::path::{Path, PathBuf};

use kpack_base::{Result, rocm};
use kpack_install::HipRuntime;
use kpack_install::machine::Machine;
use kpack_install::targets::{Reach, Selection, TargetId};
use kpack_pack::ops::{CheckOptions, CheckReport, check};
use serde_json::json;

use super::section::Section;

/// ROCm's libraries that have GPU code. HIP's folder may hold all of a system's others too.
const LIBRARIES: [&str; 9] = [
    "librocblas.so.",
    "libhipblaslt.so.",
    "libhipsparselt.so.",
    "libMIOpen.so.",
    "librocfft.so.",
    "librocrand.so.",
    "librocsolver.so.",
    "librocsparse.so.",
    "librccl.so.",
];

pub(super) fn examine(install: Option<&Path>) -> Section {
    let mut section = Section::default();
    let hip = HipRuntime::installed();
    let folder = install.or(hip.as_ref().and_then(|hip| hip.path.parent()));
    let beside_hip = folder.iter().filter(|_| install.is_none());
    let programs = Vec::from_iter(
        beside_hip.flat_map(|folder| LIBRARIES.map(|name| rocm::children(folder, name))).flatten(),
    );
    let folder = folder.filter(|_| install.is_some() || !programs.is_empty());
    match (folder, Machine::here()) {
        (None, _) => section.note(
            "none of ROCm's libraries lies beside HIP",
            Some("name an install to have it examined"),
        ),
        (Some(folder), _) if !folder.exists() => section
            .miss(format_args!("there is no {}", folder.display()), "name an install's folder"),
        (_, Err(why)) => section.note(format_args!("not examined, for want of a GPU: {why}"), None),
        (Some(folder), Ok(_)) => match judge(folder, programs) {
            Ok(report) => show(folder, &report, &mut section),
            Err(error) => {
                section.miss(format_args!("not examined: {error}"), "run `kpack check` on it")
            }
        },
    }
    section
}

fn judge(folder: &Path, programs: Vec<PathBuf>) -> Result<CheckReport> {
    let mut options = CheckOptions::default();
    options.targets = Selection::parse(&["native"], Reach::Loadable)?;
    options.programs = programs;
    check(folder, &options)
}

fn show(folder: &Path, report: &CheckReport, section: &mut Section) {
    for gpu in &report.runs_on {
        let gpu = TargetId::of_label(gpu).with_cards();
        section.ok(format_args!("everything in {} runs on {gpu}", folder.display()));
    }
    for problem in &report.problems {
        section
            .miss(format_args!("{}: {}", problem.path.display(), problem.message), &problem.hint);
    }
    report.notes.iter().for_each(|note| section.note(note, None));
    section.fact("ok", report.ok);
    section.fact("runs_on", json!(report.runs_on));
    section.fact("problems", json!(report.problems));
}
