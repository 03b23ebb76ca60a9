//! Whether fat binaries, loose bundles and kernel databases have code for a GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_binary::bundle::Bundle;
use kpack_core::target::Target;

use super::diagnosis;
use super::report::{Cause, CheckReport, Problem};
use super::survey::Survey;
use crate::note::{NoteKind, comma_separated};
use crate::scan::handlers::database_serves;
use crate::targets::{TargetId, TargetKind};

pub(super) struct FatFile {
    pub path: PathBuf,
    pub bundles: Vec<Bundle>,
}

impl FatFile {
    fn labels(&self) -> BTreeSet<&str> {
        self.bundles.iter().flat_map(Bundle::code).map(|(label, _)| label).collect()
    }
}

/// Those that cannot be read go into the report.
pub(super) fn read_fat(paths: &[PathBuf], report: &mut CheckReport) -> Result<Vec<FatFile>> {
    let mut files = Vec::new();
    for path in paths {
        match Input::open(path).and_then(|input| kpack_binary::read_bundles(&Arc::new(input))) {
            Ok(bundles) => files.push(FatFile { path: path.clone(), bundles }),
            Err(error) => report.damaged(path, error)?,
        }
    }
    Ok(files)
}

/// Whether HIP gives code with this label to some GPU that `gpu` may mean.
pub(super) fn hip_takes(label: &str, gpu: &TargetId) -> bool {
    let code = TargetId::of_label(label);
    let hip_has_generic =
        || Target::parse(gpu.as_str()).is_ok_and(|gpu| gpu.generic_in_hip().is_some());
    code.serves(gpu) && (code.processor() == gpu.processor() || hip_has_generic())
}

/// The folder of a loose file, or the one above folders that are named after GPUs.
fn collection_of<'a>(file: &'a Path, tree: &Path) -> &'a Path {
    let inside =
        file.ancestors().skip(1).take_while(|folder| folder.starts_with(tree) && *folder != tree);
    let for_one_gpu = inside
        .filter(|folder| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().contains("gfx"))
        })
        .last();
    if file == tree { file } else { for_one_gpu.unwrap_or(file).parent().unwrap_or(file) }
}

pub(super) fn check(
    tree: &Path,
    fat: &[FatFile],
    survey: &Survey,
    gpus: &[TargetId],
    report: &mut CheckReport,
) -> Result<()> {
    report.fat_binaries = fat.len();
    for binary in fat {
        if gpus.is_empty() {
            report.notes.about(&binary.path, NoteKind::Unchanged, "it is not split");
        }
        gpus.iter().for_each(|gpu| check_fat(binary, gpu, report));
    }
    for ((folder, name), present) in &survey.databases {
        check_database(folder, name, present, gpus, report);
    }
    // A program picks among loose files by name, so a folder of them counts as one database.
    let mut loose = survey.loose_objects.clone();
    for file in read_fat(&survey.loose_bundles, report)? {
        loose.extend(file.labels().into_iter().map(|label| (file.path.clone(), label.to_owned())));
    }
    let mut folders = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, label) in &loose {
        folders.entry(collection_of(file, tree)).or_default().insert(TargetId::of_label(label));
    }
    for (folder, present) in &folders {
        check_database(folder, "GPU code", present, gpus, report);
    }
    Ok(())
}

fn check_fat(binary: &FatFile, gpu: &TargetId, report: &mut CheckReport) {
    let has =
        |bundle: &Bundle, test: &dyn Fn(&str) -> bool| bundle.code().any(|(label, _)| test(label));
    let lacking: Vec<_> = binary
        .bundles
        .iter()
        .filter(|bundle| has(bundle, &|_| true) && !has(bundle, &|label| hip_takes(label, gpu)))
        .collect();
    let is_spirv = |label: &str| TargetId::of_label(label).kind() == TargetKind::Spirv;
    if lacking.is_empty() {
        let labels = binary.labels();
        let own = labels
            .iter()
            .filter(|label| hip_takes(label, gpu))
            .map(|label| TargetId::of_label(label));
        if let [only] = &Vec::from_iter(own)[..]
            && only.features().count() > gpu.features().count()
        {
            report.notes.about(
                &binary.path,
                NoteKind::Compatibility,
                format_args!("loads on {only}, but not on every {gpu}"),
            );
        }
    } else if lacking.iter().all(|bundle| has(bundle, &is_spirv)) {
        let note =
            format_args!("on {gpu} it depends on HIP compiling its SPIR-V, which was not examined");
        report.notes.about(&binary.path, NoteKind::NotExamined, note);
    } else if binary.labels().iter().any(|label| hip_takes(label, gpu)) {
        report.problems.push(diagnosis::partly_built(
            &binary.path,
            gpu,
            lacking.len(),
            binary.bundles.len(),
        ));
    } else {
        report.problems.push(diagnosis::not_built(&binary.path, gpu, binary.labels()));
    }
}

fn check_database(
    folder: &Path,
    name: &str,
    present: &BTreeSet<TargetId>,
    gpus: &[TargetId],
    report: &mut CheckReport,
) {
    report.databases += 1;
    for gpu in
        gpus.iter().filter(|gpu| !present.iter().any(|label| database_serves(name, label, gpu)))
    {
        let message =
            format!("there are no {name} files for {gpu}, only for {}", comma_separated(present));
        let hint = format!(
            "the device package with {name} for {gpu} is not installed, or this build does not support it"
        );
        report.problems.push(Problem::new(folder, Cause::NoDatabaseForGpu, message, hint).on(gpu));
    }
}
