//! The steps of a check, in order.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Progress, Result};
use kpack_install::databases::Handler;
use kpack_install::examiner::Examiner;
use kpack_install::image::Store;
use kpack_install::linking::Libraries;
use kpack_install::machine::Machine;
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::targets::{Selection, TargetId, TargetKind};
use kpack_install::verdict::{Judge, Losses};
use kpack_install::{Install, Kind};

use super::cures::Packages;
use super::report::{Allowance, Cause, CheckReport, Problem};
use super::{archives, libraries, packed_files, runtime, structure, verdicts, wheels};
use crate::flags::SharedFlag;

/// How to [`check`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", |flag| flag.help("A GPU that must work: a target, a card such as \"RX 7900 XTX\", or `native` for this machine's. Without it, print a table of all GPUs")))]
#[non_exhaustive]
pub struct CheckOptions {
    /// The GPUs that must work. With none, only what is damaged or missing is a problem.
    #[command(flatten)]
    pub targets: Selection,
    /// Look only at what this program or library can reach. Its path may start at the tree's top.
    #[arg(id = "programs", long = "for", value_name = "PROGRAM")]
    pub programs: Vec<PathBuf>,
    /// Give a note for problems with this cause, such as not_built_for_gpu, and do not fail. With a
    /// path, only for that library or folder.
    #[arg(long, value_name = "CAUSE[:PATH]", value_delimiter = ',')]
    pub allow: Vec<Allowance>,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Is told how many bytes are decoded, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// Checks every binary, archive and kernel database at `path`.
/// What is wrong with the files is in the report; an error means that the check could
/// not be made.
///
/// In a folder of wheels, each host wheel is checked with its device wheels laid over it.
pub fn check(path: &Path, options: &CheckOptions) -> Result<CheckReport> {
    let gpus = options.targets.expanded(&[TargetKind::Family]);
    let gpus = gpus.targets();
    let mut report = CheckReport::default();
    match Store::open(path, &options.progress)? {
        Some(store) => {
            for position in 0..store.images.len() {
                let install =
                    Install::of_image(&store, position, options.threads, &options.progress)?;
                let mut own = check_install(&install, gpus, options)?;
                if !own.has_gpu_code() {
                    own.notes.about(
                        &install.name_of(&install.path),
                        NoteKind::NoCode,
                        "no GPU code was found",
                    );
                }
                report.append(own);
            }
        }
        None => report = check_files(path, gpus, options)?,
    }
    let is_unfinished =
        report.problems.iter().any(|problem| problem.cause == Cause::NothingToCheck);
    if report.binaries.is_empty() && report.archives == 0 && !is_unfinished {
        report_nothing_split(path, gpus, options, &mut report);
    }
    allow(&options.allow, &|named| Some(real_path(named)), &mut report);
    for Allowance { cause, path } in &options.allow {
        if let Some(path) =
            path.as_ref().filter(|_| report.problems.iter().any(|problem| problem.cause == *cause))
        {
            let note =
                "--allow names this, and the problems of that cause below are about other files";
            report.notes.about(path, NoteKind::Hint, note);
        }
    }
    report.ok = report.problems.is_empty();
    Ok(report)
}

fn check_files(path: &Path, gpus: &[TargetId], options: &CheckOptions) -> Result<CheckReport> {
    let install = Install::open(path, options.threads, &options.progress)?;
    let mut report = check_install(&install, gpus, options)?;
    if install.is_wheel() {
        report.wheels = 1;
    } else if install.is_tree && options.programs.is_empty() {
        let wheels = install
            .files
            .iter()
            .filter(|file| file.has_extension("whl") && file.kind != Kind::Directory);
        let mut wheels = Vec::from_iter(wheels.map(|file| file.path()));
        // A wheel deep in an install is no part of what runs.
        wheels.retain(|wheel| !report.has_gpu_code() || wheel.parent() == Some(path));
        check_wheels(&wheels, gpus, options, &mut report)?;
    }
    if let Some(leftover) = install.leftovers.first().filter(|_| install.components().is_empty()) {
        let hint = "the command that wrote this folder was stopped; run it again";
        report.problems.push(Problem::new(
            leftover,
            Cause::NothingToCheck,
            "the copy is unfinished",
            hint,
        ));
    }
    Ok(report)
}

fn check_wheels(
    paths: &[PathBuf],
    gpus: &[TargetId],
    options: &CheckOptions,
    report: &mut CheckReport,
) -> Result<()> {
    // Drop the notes that say that these wheels were not examined.
    paths.iter().for_each(|path| report.notes.forget(path));
    let mut examined = BTreeSet::new();
    for set in wheels::sets(paths, gpus, report)? {
        match Install::of_wheels(set.host, &set.devices, options.threads, &options.progress) {
            Ok(install) => {
                report.append(check_install(&install, gpus, options)?);
                examined.extend(set.devices.into_iter().chain([set.host]));
            }
            Err(error) => report.damaged(set.host, error)?,
        }
    }
    report.wheels = examined.len();
    Ok(())
}

fn check_install(
    install: &Install,
    gpus: &[TargetId],
    options: &CheckOptions,
) -> Result<CheckReport> {
    let libraries = &Libraries::of(install);
    let scope = &Scope::of(install, libraries, &options.programs)?;
    let mut report = CheckReport { notes: install.unexamined(), ..CheckReport::default() };
    note_variables(install, &mut report);
    note_remains(install, &mut report);
    for file in install.with_outside().filter(|file| !scope.has(file)) {
        report.notes.forget(&file.path());
    }
    let mut components = install.components();
    components.retain(|component| scope.has_component(component));
    let CheckOptions { threads, progress, .. } = options;
    let examiner = &Examiner::new(install, *threads, progress);
    let machine = options.targets.is_native().then(Machine::here).transpose()?.unwrap_or_default();
    let machine = &machine.with_hip(install.hip());
    let judge = Judge { install, machine, losses: &Losses::default(), examiner: Some(examiner) };
    let packages = &Packages::of(install);
    let steps = |report: &mut CheckReport| {
        let archives = structure::check(install, scope, report)?;
        let flaws = &archives::verify(install, &archives, *threads, progress, report)?;
        let mut table =
            verdicts::check(judge, &components, gpus, flaws, packages, progress, report)?;
        runtime::check(install, scope, &archives, report);
        packed_files::check(install, scope, examiner, *threads, report)?;
        libraries::check(install, libraries, scope, &components, packages, report);
        table.report(&verdicts::columns(judge, &components, gpus), report)
    };
    steps(&mut report).map_err(|error| install.rename_in_error(error))?;
    allow(&options.allow, &|named| libraries.named_by_user(named), &mut report);
    let helped = report.overrides.iter_mut().flat_map(|needed| &mut needed.components);
    for path in report.components.iter_mut().map(|row| &mut row.path).chain(helped) {
        *path = install.name_of(path);
    }
    report.binaries.iter_mut().for_each(|binary| binary.path = install.name_of(&binary.path));
    for problem in &mut report.problems {
        problem.path = install.name_of(&problem.path);
        problem.component = install.name_of(&problem.component);
        let texts = problem.tried.iter_mut().chain([&mut problem.message, &mut problem.hint]);
        texts.for_each(|text| install.rename_in_text(text));
    }
    install.rename_in_notes(&mut report.notes);
    Ok(report)
}

/// Only what keeps a library from starting, or from reading its database, on whichever GPU.
pub(in crate::ops) fn check_start(install: &Install) -> CheckReport {
    let (mut report, whole) = (CheckReport::default(), &Scope::default());
    let (libraries, components) = (&Libraries::of(install), &install.components());
    packed_files::check_readers(install, whole, &mut report);
    libraries::check(install, libraries, whole, components, &Packages::of(install), &mut report);
    report
}

fn note_remains(install: &Install, report: &mut CheckReport) {
    if let Some(leftover) = install.leftovers.first() {
        let note = "a run of kpack left this, and has not finished; run that command again";
        report.notes.about(leftover, NoteKind::Hint, note);
    }
    for unneeded in
        install.unneeded_archives().iter().filter(|_| install.loader_options.path.is_empty())
    {
        let cure = if unneeded.is_superseded {
            "; `kpack prune --target all --yes` removes it"
        } else {
            ""
        };
        let note = format_args!("no binary of this tree gets code from it{cure}");
        report.notes.about(&unneeded.file.path(), NoteKind::Hint, note);
    }
}

fn note_variables(install: &Install, report: &mut CheckReport) {
    let options = &install.loader_options;
    let first =
        install.with_outside().find(|file| file.kind == Kind::Split).map(|file| file.path());
    if let Some(first) =
        first.as_ref().filter(|_| options.path.len() + options.path_prefix.len() > 0)
    {
        report.notes.add(
            first,
            NoteKind::Environment,
            "ROCM_KPACK_PATH or its _PREFIX is set, and is followed",
        );
    }
    for variable in Handler::all().filter_map(Handler::path_variable) {
        if let Some(folder) = install.variable(variable) {
            let note = format_args!("{variable} is set, and is followed");
            report.notes.add(folder.as_ref(), NoteKind::Environment, note);
        }
    }
    if options.disabled {
        let note = "ROCM_KPACK_DISABLE is on, so HIP would load nothing";
        report.notes.add(&first.unwrap_or_default(), NoteKind::Environment, note);
    }
}

fn report_nothing_split(
    path: &Path,
    gpus: &[TargetId],
    options: &CheckOptions,
    report: &mut CheckReport,
) {
    let is_empty = report.fat_binaries + report.databases == 0 && report.problems.is_empty();
    if let Some(program) = options.programs.first().filter(|_| is_empty) {
        let hint = "it may load a plugin whose name it puts together; name that too with --for";
        let message = "it reaches no GPU code in this tree";
        report.problems.push(Problem::new(program, Cause::NothingToCheck, message, hint));
    } else if !gpus.is_empty() && is_empty {
        let hint = "the libraries are elsewhere, or still packaged; name the folder that they are installed in";
        report.problems.push(Problem::new(
            path,
            Cause::NothingToCheck,
            "there is no GPU code to check",
            hint,
        ));
    } else if path.is_dir() && is_empty {
        report.notes.about(path, NoteKind::NoCode, "no GPU code was found");
    }
}

/// `locate` gives the real path of what a user has named.
fn allow(
    allowances: &[Allowance],
    locate: &dyn Fn(&Path) -> Option<PathBuf>,
    report: &mut CheckReport,
) {
    let is_allowed = |problem: &mut Problem| {
        let is_about = |named: &PathBuf| {
            let mut paths = [&problem.path, &problem.component].into_iter();
            let real = locate(named);
            paths.any(|path| {
                path.ends_with(named)
                    || real.as_ref().is_some_and(|real| real_path(path).starts_with(real))
            })
        };
        allowances.iter().any(|allowance| {
            allowance.cause == problem.cause && allowance.path.as_ref().is_none_or(is_about)
        })
    };
    for problem in report.problems.extract_if(.., is_allowed) {
        report.notes.about(
            &problem.path,
            NoteKind::Allowed,
            format_args!("{} (allowed)", problem.message),
        );
    }
}
