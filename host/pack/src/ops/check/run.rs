//! The steps of a check, in order.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Error, Progress, Result};

use super::archives::Archives;
use super::report::{Cause, CheckReport, Problem};
use super::split_binaries::SplitBinaries;
use super::survey::Survey;
use super::{runtime, unsplit, wheels};
use crate::flags::SharedFlag;
use crate::names::ARCHIVE_FOLDER;
use crate::note::{NoteKind, comma_separated};
use crate::targets::{Selection, TargetId, TargetKind};
use crate::wheel_file::unpacked::Unpacked;

/// How to [`check`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", |flag| flag.help("A GPU that must work, or `native` for this machine's. The default is each installed target that a binary was built for")))]
#[non_exhaustive]
pub struct CheckOptions {
    /// The GPUs that must work. With none, each binary is held to what it was built for.
    #[command(flatten)]
    pub targets: Selection,
    /// Give a note for problems with this cause, such as not_built_for_gpu, and do not fail.
    #[arg(long, value_name = "CAUSE", value_delimiter = ',')]
    pub allow: Vec<Cause>,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Hears of the bytes that are decoded, and can cancel.
    #[arg(skip)]
    pub progress: Progress,
}

/// Checks every binary, archive and kernel database at `path`. [The module](super::super) has an
/// example. What is wrong with the files is in the report; an error means that the check could
/// not be made.
///
/// In a folder of wheels, each host wheel is checked with its device wheels laid over it.
pub fn check(path: &Path, options: &CheckOptions) -> Result<CheckReport> {
    let gpus = gpus_of(&options.targets);
    let wheel = Unpacked::of(path, &options.progress)?;
    let (mut report, mut has_split_code);
    if let Some(wheel) = &wheel {
        (report, has_split_code) = check_unpacked(wheel, &gpus, options)?;
        report.wheels = 1;
    } else {
        let survey;
        (report, survey) = check_tree(path, &gpus, options)?;
        has_split_code = survey.has_split_code();
        // A wheel deep in an install is no part of what runs.
        let is_install = report.has_gpu_code();
        let wheels = survey.wheels.iter().filter(|it| !is_install || it.parent() == Some(path));
        has_split_code |= check_wheels(&Vec::from_iter(wheels), &gpus, options, &mut report)?;
    }
    if !has_split_code {
        report_nothing_split(path, &gpus, &mut report);
    }
    allow(&options.allow, &mut report);
    report.ok = report.problems.is_empty();
    Ok(report)
}

/// Returns whether the wheels hold any archive or split binary.
fn check_wheels(
    paths: &[&PathBuf],
    gpus: &[TargetId],
    options: &CheckOptions,
    report: &mut CheckReport,
) -> Result<bool> {
    // The survey has noted that it did not look inside them.
    paths.iter().for_each(|path| report.notes.forget(path));
    let mut has_split_code = false;
    let mut examined = BTreeSet::new();
    for set in wheels::sets(paths, gpus, report)? {
        match Unpacked::installed(set.host, &set.devices, &options.progress) {
            Ok(tree) => {
                let (found, is_split) = check_unpacked(&tree, gpus, options)?;
                report.append(found);
                has_split_code |= is_split;
                examined.extend(set.devices.into_iter().chain([set.host]));
            }
            Err(error) => report.damaged(set.host, error)?,
        }
    }
    report.wheels = examined.len();
    Ok(has_split_code)
}

/// Also returns whether the tree holds any archive or split binary.
fn check_unpacked(
    tree: &Unpacked,
    gpus: &[TargetId],
    options: &CheckOptions,
) -> Result<(CheckReport, bool)> {
    let (report, survey) =
        check_tree(tree.root(), gpus, options).map_err(|error| tree.rename_in_error(error))?;
    Ok((with_names_of_members(report, tree), survey.has_split_code()))
}

fn check_tree(
    path: &Path,
    gpus: &[TargetId],
    options: &CheckOptions,
) -> Result<(CheckReport, Survey)> {
    let mut report = CheckReport::default();
    let mut survey = Survey::of(path, options.threads, &options.progress, &mut report)?;
    let after_survey = report.problems.len();
    let binaries = SplitBinaries::read(&survey.split, &mut report)?;
    survey.archives.extend(binaries.installed_archives());
    let archives =
        Archives::verify(&survey.archives, options.threads, &options.progress, &mut report)?;
    report.problems.splice(after_survey..after_survey, ruined_binaries(path, &survey, &archives)?);
    binaries.check(gpus, &archives, &options.progress, &mut report)?;
    let fat = unsplit::read_fat(&survey.fat, &mut report)?;
    unsplit::check(path, &fat, &survey, gpus, &mut report)?;
    if survey.split.is_empty() && !survey.archives.is_empty() {
        check_lone_archives(path, gpus, &archives, &mut report);
    }
    runtime::check(path, &survey, &fat, &archives, &mut report);
    Ok((report, survey))
}

fn with_names_of_members(mut report: CheckReport, wheel: &Unpacked) -> CheckReport {
    report.binaries.iter_mut().for_each(|binary| binary.path = wheel.name_of(&binary.path));
    for problem in &mut report.problems {
        problem.path = wheel.name_of(&problem.path);
        problem
            .tried
            .iter_mut()
            .chain([&mut problem.message, &mut problem.hint])
            .for_each(|text| wheel.rename_in_text(text));
    }
    wheel.rename_in_notes(&mut report.notes);
    report
}

/// A family stands for each of its GPUs.
fn gpus_of(selection: &Selection) -> Vec<TargetId> {
    let expand = |target: &TargetId| match target.known_gpus() {
        gpus if target.kind() == TargetKind::Family && !gpus.is_empty() => gpus,
        _ => vec![target.clone()],
    };
    Selection::new(selection.targets().iter().flat_map(expand), Default::default())
        .targets()
        .to_vec()
}

/// With no binary to ask for its keys, a GPU needs only some code.
fn check_lone_archives(
    path: &Path,
    gpus: &[TargetId],
    archives: &Archives,
    report: &mut CheckReport,
) {
    let present: BTreeSet<_> =
        archives.contents.values().flat_map(|contents| &contents.targets).collect();
    let hint = format!("there is code for {}", comma_separated(&present));
    for gpu in gpus.iter().filter(|gpu| !present.iter().any(|label| unsplit::hip_takes(label, gpu)))
    {
        let message = format!("no archive has code for {gpu}");
        report
            .problems
            .push(Problem::new(path, Cause::DevicePackageMissing, message, &hint).on(gpu));
    }
}

fn report_nothing_split(path: &Path, gpus: &[TargetId], report: &mut CheckReport) {
    if !gpus.is_empty() && report.fat_binaries + report.databases == 0 && report.problems.is_empty()
    {
        let hint = "the libraries are elsewhere, or still packaged; name the folder that they are installed in";
        report.problems.push(Problem::new(
            path,
            Cause::NothingToCheck,
            "there is no GPU code to check",
            hint,
        ));
    } else if gpus.is_empty() && path.is_dir() {
        report.notes.about(path, NoteKind::NoCode, "there is no archive and no split binary");
    }
}

/// The files that an archive holds code for, but that no longer pass for a binary at all.
fn ruined_binaries(tree: &Path, survey: &Survey, archives: &Archives) -> Result<Vec<Problem>> {
    let real_tree = real_path(tree);
    let mut ruined = BTreeSet::new();
    for (archive, contents) in &archives.contents {
        let folder = archive.parent().filter(|folder| folder.ends_with(ARCHIVE_FOLDER));
        if let Some(root) = folder.and_then(|folder| folder.parent()?.strip_prefix(&real_tree).ok())
        {
            ruined.extend(
                contents
                    .by_binary
                    .keys()
                    .map(|name| root.join(name))
                    .filter(|file| survey.plain_files.contains(file)),
            );
        }
    }
    let error = || Error::malformed("archives hold its GPU code, but it is not a split binary");
    ruined.iter().map(|file| Problem::damaged(&tree.join(file), error())).collect()
}

fn allow(causes: &[Cause], report: &mut CheckReport) {
    for problem in report.problems.extract_if(.., |problem| causes.contains(&problem.cause)) {
        report.notes.about(
            &problem.path,
            NoteKind::Allowed,
            format_args!("{} (allowed)", problem.message),
        );
    }
}
