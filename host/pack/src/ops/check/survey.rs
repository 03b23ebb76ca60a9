//! Sorting the files of a tree by what has to be checked in them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Progress, Result};

use super::report::{Cause, CheckReport, Problem};
use crate::hip_runtime::HipRuntime;
use crate::note::NoteKind;
use crate::scan::handlers::database_of;
use crate::scan::inventory::target_of_code_object;
use crate::scan::{Form, Found, Kind, Scanner, classify_file};
use crate::targets::TargetId;

#[derive(Default)]
pub(super) struct Survey {
    pub split: Vec<PathBuf>,
    pub fat: Vec<PathBuf>,
    pub loose_bundles: Vec<PathBuf>,
    /// Each loose code object, with its target.
    pub loose_objects: Vec<(PathBuf, String)>,
    /// By their real paths.
    pub archives: BTreeSet<PathBuf>,
    /// The targets that each database has files for, by its folder and name.
    pub databases: BTreeMap<(PathBuf, &'static str), BTreeSet<TargetId>>,
    /// The files that are named like wheels.
    pub wheels: Vec<PathBuf>,
    /// The other files, by their paths under the tree.
    pub plain_files: HashSet<PathBuf>,
    /// The symbolic links, by the real path that each leads to.
    pub links: HashMap<PathBuf, Vec<PathBuf>>,
    /// A HIP that the tree brings along.
    pub own_runtime: Option<HipRuntime>,
}

impl Survey {
    pub fn of(
        path: &Path,
        threads: usize,
        progress: &Progress,
        report: &mut CheckReport,
    ) -> Result<Self> {
        let mut survey = Self::default();
        let real_tree = path.is_dir().then(|| real_path(path));
        Scanner::with_handlers([]).thorough().threads(threads).scan_all(path, |found| {
            progress.check()?;
            match found.and_then(|found| survey.add(found, real_tree.as_deref(), report)) {
                Ok(()) => Ok(()),
                Err(error) => report.damaged(path, error),
            }
        })?;
        Ok(survey)
    }

    pub fn has_split_code(&self) -> bool {
        !self.split.is_empty() || !self.archives.is_empty()
    }

    /// `real_tree` is `None` if the file itself was named.
    fn add(
        &mut self,
        mut found: Found,
        real_tree: Option<&Path>,
        report: &mut CheckReport,
    ) -> Result<()> {
        let path = found.path();
        if self.own_runtime.is_none() && HipRuntime::is_named(&path) {
            self.own_runtime = HipRuntime::read(&path).ok();
        }
        if real_tree.is_some() && path.extension().is_some_and(|it| it == "whl") && !path.is_dir() {
            self.wheels.push(path.clone());
        }
        // The tree may itself be, or lie in, a database's folder.
        let database = real_tree.and_then(|tree| {
            database_of(&tree.join(&found.relative), found.kind == Kind::Directory)
        });
        let is_in_database = database.is_some();
        if let Some((handler, label)) =
            database.filter(|_| path.is_file() || (path.is_symlink() && path.is_dir()))
        {
            let folder = handler.folder_of(&path);
            self.databases
                .entry((folder, handler.name()))
                .or_default()
                .insert(TargetId::of_label(&label));
        }
        if let (Kind::Symlink(_), Some(tree)) = (&found.kind, real_tree)
            && let Some(behind) = self.follow(&path, tree, report)?
        {
            (found.kind, found.form) = behind;
        }
        if !is_in_database {
            if found.form == Form::CodeObject
                && let Some(target) = target_of_code_object(&mut found)?
            {
                self.loose_objects.push((path.clone(), target));
            }
            found.note_if_unexamined(&mut report.notes);
        }
        let is_named = real_tree.is_none();
        match found.kind {
            _ if matches!(found.form, Form::Object | Form::StaticLibrary) && !is_in_database => {
                self.fat.push(path)
            }
            _ if found.form != Form::NoCode && is_named => {}
            Kind::Archive => {
                self.archives.insert(real_path(&path));
            }
            Kind::Opaque if path.extension().is_some_and(|extension| extension == "kpack") => {
                self.archives.insert(real_path(&path));
            }
            Kind::Split => {
                verify_structure(&path, report)?;
                self.split.push(path);
            }
            Kind::Bundled => {
                verify_structure(&path, report)?;
                if !is_in_database {
                    self.fat.push(path);
                }
            }
            Kind::Bundle if !is_in_database => self.loose_bundles.push(path),
            Kind::Opaque if !is_named => {
                self.plain_files.insert(found.relative.clone());
            }
            Kind::Opaque if verify_structure(&path, report)? => {}
            Kind::Opaque | Kind::Special if is_named => {
                let hint =
                    "name one of those or a folder; if it was one, install its package again";
                report.problems.push(Problem::new(
                    &path,
                    Cause::DamagedFile,
                    "it is neither an archive nor a binary",
                    hint,
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// What a link leads to, unless the scan comes to that anyway.
    fn follow(
        &mut self,
        link: &Path,
        tree: &Path,
        report: &mut CheckReport,
    ) -> Result<Option<(Kind, Form)>> {
        let real = real_path(link);
        let names = self.links.entry(real.clone()).or_default();
        names.push(link.to_owned());
        if real.starts_with(tree) || names.len() > 1 {
            return Ok(None);
        }
        if link.is_dir() {
            report.notes.about(
                link,
                NoteKind::NotExamined,
                "it leads to a folder outside the tree, which was not examined",
            );
        }
        link.is_file().then(|| classify_file(&Input::open(link)?, true)).transpose()
    }
}

/// Reports the faults of an ELF or PE file. Returns false if it is neither.
fn verify_structure(path: &Path, report: &mut CheckReport) -> Result<bool> {
    let findings = match Input::open(path).and_then(|input| kpack_binary::verify(&input)) {
        Ok(Some(findings)) => findings,
        Ok(None) => return Ok(false),
        Err(error) => return report.damaged(path, error).map(|()| true),
    };
    let hint = "the file was damaged, perhaps by a tool that edited it; install its package again";
    let problem = |error| Problem::new(path, Cause::DamagedFile, error, hint);
    report.problems.extend(findings.errors.into_iter().map(problem));
    findings
        .warnings
        .iter()
        .for_each(|warning| report.notes.about(path, NoteKind::Layout, warning));
    Ok(true)
}
