//! Whether each file is whole, whichever GPU it is for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{Error, Result};
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::{Install, Kind};

use super::report::{Cause, CheckReport, Problem};

/// Reports the damaged files, and returns the real path of every archive that is to be decoded.
pub(super) fn check(
    install: &Install,
    scope: &Scope,
    report: &mut CheckReport,
) -> Result<BTreeSet<PathBuf>> {
    let mut archives = BTreeSet::new();
    for file in install.with_outside().filter(|file| scope.has(file)) {
        let path = &file.path();
        match (&file.damage, &file.kind) {
            (Some(error), _) => report.damaged(path, error.clone())?,
            (_, Kind::Archive | Kind::Other)
                if file.kind == Kind::Archive || file.has_extension("kpack") =>
            {
                archives.insert(file.real.clone());
            }
            (_, Kind::Fat | Kind::Split) => {
                verify_binary(path, report)?;
                archives
                    .extend(install.packed(file).iter().flat_map(|binary| binary.archives.clone()));
            }
            (_, Kind::Other) if !install.is_tree && verify_binary(path, report)? => {}
            (_, Kind::Other | Kind::Special) if !install.is_tree => {
                let message = "it is neither an archive nor a binary";
                let hint =
                    "name one of those or a folder; if it was one, install its package again";
                report.problems.push(Problem::new(path, Cause::DamagedFile, message, hint));
            }
            _ => {}
        }
    }
    for link in
        install.outside.iter().filter(|link| link.kind == Kind::Directory && scope.is_whole())
    {
        let note = "it leads to a folder outside the tree, which was not examined";
        report.notes.about(&link.path(), NoteKind::NotExamined, note);
    }
    report_ruined_binaries(install, &archives, report)?;
    Ok(archives)
}

/// The files that an archive holds code for, but that no longer pass for a binary at all.
fn report_ruined_binaries(
    install: &Install,
    archives: &BTreeSet<PathBuf>,
    report: &mut CheckReport,
) -> Result<()> {
    let mut ruined = BTreeSet::new();
    for path in archives.iter().filter(|_| install.is_tree) {
        let Ok(archive) = install.archive(path) else { continue };
        let binaries =
            archive.by_binary.keys().filter_map(|name| install.binary_named_by(path, name));
        ruined.extend(
            binaries
                .filter(|file| file.kind == Kind::Other && file.damage.is_none())
                .map(|file| file.path()),
        );
    }
    let error = || Error::malformed("archives hold its GPU code, but it is not a split binary");
    ruined.iter().try_for_each(|path| report.damaged(path, error()))
}

/// Reports the faults of an ELF or PE file. Returns false if it is neither.
fn verify_binary(path: &Path, report: &mut CheckReport) -> Result<bool> {
    let findings = match Input::open(path).and_then(|input| kpack_binary::verify(&input)) {
        Ok(Some(findings)) => findings,
        Ok(None) => return Ok(false),
        Err(error) => return report.damaged(path, error).map(|()| true),
    };
    let hint = "the file was damaged, perhaps by a tool that edited it; install its package again";
    let problem = |error| Problem::new(path, Cause::DamagedFile, error, hint);
    report.problems.extend(findings.errors.into_iter().map(problem));
    for warning in findings.warnings {
        report.notes.about(path, NoteKind::Layout, warning);
    }
    Ok(true)
}
