//! Finding out, with no GPU, why an install would fail.

mod archives;
mod diagnosis;
mod runtime;
mod wrappers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, Progress, Result};
use serde::Serialize;

use crate::scan::{Found, Kind, Scanner};
use crate::split::ARCHIVE_FOLDER;
use crate::targets;

/// The likely cause of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    LostArchiveFolder,
    DevicePackageMissing,
    MovedLibrary,
    MissingKey,
    DamagedFile,
    WrongCode,
    MissingShim,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub path: String,
    pub target: Option<String>,
    pub cause: Cause,
    pub message: String,
    pub hint: String,
    /// Each path that the loader would try, and what is there.
    pub tried: Vec<String>,
}

impl Problem {
    fn new(path: &Path, cause: Cause, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let (path, message, hint) = (path.display().to_string(), message.into(), hint.into());
        Self { path, target: None, cause, message, hint, tried: Vec::new() }
    }

    fn damaged(path: &Path, error: &Error) -> Self {
        let hint = "the file is damaged or unreadable; install its package again";
        Self::new(error.path().unwrap_or(path), Cause::DamagedFile, error.cause(), hint)
    }
}

/// A split binary, and the targets on which all its wrappers load.
#[derive(Debug, Serialize)]
pub struct Binary {
    pub path: String,
    pub wrappers: usize,
    pub loads_on: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub ok: bool,
    pub binaries: Vec<Binary>,
    pub archives: usize,
    pub objects: usize,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
}

/// Checks every archive and split binary at `path`, for `targets` or else the installed ones.
pub fn check(
    path: &Path,
    targets: &[String],
    threads: usize,
    progress: &Progress,
) -> Result<Report> {
    let mut report = Report::default();
    let (mut archives, mut binaries, mut opaque) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
    let mut needs = runtime::Needs::default();
    Scanner::with_handlers([]).threads(threads).scan_all(path, |found| {
        found.iter().for_each(|found| needs.add(found));
        opaque.extend(
            found.iter().filter(|it| it.kind == Kind::Opaque).map(|it| it.relative.clone()),
        );
        match found {
            Ok(found) => sort(&found, !path.is_dir(), &mut archives, &mut binaries, &mut report),
            Err(error) => report.problems.push(Problem::damaged(path, &error)),
        }
        Ok::<_, Error>(())
    })?;
    let after_scan = report.problems.len();
    let binaries = wrappers::Binaries::read(&binaries, &mut report);
    archives.extend(binaries.installed_archives());
    let verified = archives::verify(&archives, threads, progress, &mut report)?;
    report.problems.splice(after_scan..after_scan, unrecognized(path, &opaque, &verified));
    binaries.check(targets, &verified, &mut report);
    if report.binaries.is_empty() && !archives.is_empty() && !targets.is_empty() {
        report_unserved(path, targets, &archives, &mut report);
    }
    if path.is_dir() && report.binaries.is_empty() && archives.is_empty() {
        report.notes.push(format!("{}: there is no archive and no split binary", path.display()));
    }
    needs.check(path, &mut report);
    report.ok = report.problems.is_empty();
    Ok(report)
}

fn sort(
    found: &Found,
    is_named: bool,
    archives: &mut BTreeSet<PathBuf>,
    binaries: &mut Vec<PathBuf>,
    report: &mut Report,
) {
    let path = found.path();
    let is_meant_as_archive = path.extension().is_some_and(|extension| extension == "kpack");
    match found.kind {
        Kind::Archive => drop(archives.insert(real_path(&path))),
        Kind::Opaque if is_meant_as_archive => drop(archives.insert(real_path(&path))),
        Kind::Split => {
            verify_structure(&path, report);
            binaries.push(path);
        }
        Kind::Bundled => {
            verify_structure(&path, report);
            report.notes.push(format!("{}: it is not split", path.display()));
        }
        Kind::Opaque if is_named && verify_structure(&path, report) => {}
        Kind::Opaque | Kind::Special if is_named => {
            let hint = "name one of those or a folder; if it was one, install its package again";
            let message = "it is neither an archive nor a binary";
            report.problems.push(Problem::new(&path, Cause::DamagedFile, message, hint));
        }
        _ => {}
    }
}

/// With no binary to ask for its keys, a target needs only some code.
fn report_unserved(
    path: &Path,
    wanted: &[String],
    archives: &BTreeSet<PathBuf>,
    report: &mut Report,
) {
    let present = archives::targets_with_code(archives);
    let hint = format!("there is code for {}", Vec::from_iter(present.clone()).join(", "));
    for gpu in wanted.iter().filter(|gpu| !present.iter().any(|it| targets::serves(it, gpu))) {
        let problem = Problem::new(
            path,
            Cause::DevicePackageMissing,
            format!("no archive has code for {gpu}"),
            &hint,
        );
        report.problems.push(Problem { target: Some(gpu.clone()), ..problem });
    }
}

/// The files that an archive holds code for, but that no longer pass for a binary at all.
fn unrecognized(
    tree: &Path,
    opaque: &BTreeSet<PathBuf>,
    verified: &archives::Verified,
) -> Vec<Problem> {
    let (real_tree, mut ruined) = (real_path(tree), BTreeSet::new());
    for (archive, names) in &verified.kernel_names {
        let folder = archive.parent().filter(|it| it.ends_with(ARCHIVE_FOLDER));
        if let Some(root) = folder.and_then(|it| it.parent()?.strip_prefix(&real_tree).ok()) {
            ruined
                .extend(names.iter().map(|name| root.join(name)).filter(|it| opaque.contains(it)));
        }
    }
    let error = Error::malformed("archives hold its GPU code, but it is not a split binary");
    ruined.iter().map(|it| Problem::damaged(&tree.join(it), &error)).collect()
}

/// Reports the faults of an ELF or PE file. Returns false if it is neither.
fn verify_structure(path: &Path, report: &mut Report) -> bool {
    let findings = match Input::open(path).and_then(|input| kpack_binary::verify(&input)) {
        Ok(Some(findings)) => findings,
        Ok(None) => return false,
        Err(error) => {
            report.problems.push(Problem::damaged(path, &error));
            return true;
        }
    };
    let hint = "the file was damaged, perhaps by a tool that edited it; install its package again";
    let problem = |error| Problem::new(path, Cause::DamagedFile, error, hint);
    report.problems.extend(findings.errors.into_iter().map(problem));
    report.notes.extend(findings.warnings.iter().map(|it| format!("{}: {it}", path.display())));
    true
}
