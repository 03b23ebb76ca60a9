//! Turning the verdict on each component into problems and notes.

use std::collections::{BTreeSet, HashSet};

use kpack_base::{Progress, Result};
use kpack_install::Install;
use kpack_install::component::{Collection, Component, Part};
use kpack_install::machine::{Machine, OVERRIDE_VARIABLE, Override};
use kpack_install::note::{NoteKind, comma_separated};
use kpack_install::outcome::{EntryId, Outcome};
use kpack_install::packed::Packed;
use kpack_install::targets::{TargetId, TargetKind};
use kpack_install::verdict::{Judge, Judgement, Losses, Verdict};

use super::archives::{Flaw, Flaws};
use super::diagnosis::{self, Diagnosis};
use super::kernel_names::NameCheck;
use super::report::{Cause, CheckReport, CheckedBinary, Problem};

/// Judges every component on each of `gpus`. With none, a split binary is held to its own targets.
pub(super) fn check(
    install: &Install,
    gpus: &[TargetId],
    flaws: &Flaws,
    progress: &Progress,
    report: &mut CheckReport,
) -> Result<()> {
    let mut checker = Checker {
        judge: Judge {
            install,
            machine: &Machine::default().with_hip(install.hip()),
            losses: &Losses::default(),
        },
        flaws,
        diagnosis: Diagnosis::new(install),
        names: NameCheck::default(),
        named: gpus,
        report,
    };
    for component in install.components() {
        progress.check()?;
        checker.component(&component)?;
    }
    Ok(())
}

struct Checker<'a> {
    judge: Judge<'a>,
    flaws: &'a Flaws,
    diagnosis: Diagnosis<'a>,
    names: NameCheck,
    named: &'a [TargetId],
    report: &'a mut CheckReport,
}

impl<'a> Checker<'a> {
    fn component(&mut self, component: &Component<'_>) -> Result<()> {
        let mut binary = None;
        for part in &component.parts {
            binary = binary.or(self.count(part)?);
        }
        let gpus = match binary {
            Some(binary) if self.named.is_empty() => self.own_targets(binary),
            _ => self.named.to_vec(),
        };
        let mut loads_on = Vec::new();
        for gpu in &gpus {
            let Judgement { verdict, outcomes, .. } = self.judge.judge(component, gpu)?;
            let known = self.report.problems.len();
            for (part, outcome) in component.parts.iter().zip(outcomes) {
                let is_split = matches!(part, Part::Split(_));
                let is_judged = is_split || !self.named.is_empty();
                let works = is_judged && self.works(part, outcome, gpu)?;
                if works && is_split {
                    loads_on.push(gpu.to_string());
                }
            }
            if let Verdict::RunsWithOverride(Override { version, loads }) = verdict {
                for problem in &mut self.report.problems[known..] {
                    problem.hint = format!(
                        "it has code for {loads}; run it with {OVERRIDE_VARIABLE}={version}, which AMD does not support, and check it with --target {loads}"
                    );
                }
            }
        }
        if let Some(binary) = binary {
            let wrappers = binary.binary.indices.len();
            self.report.binaries.push(CheckedBinary {
                path: binary.path().to_owned(),
                wrappers,
                loads_on,
            });
        }
        Ok(())
    }

    /// Counts a part, or reports that it cannot be read. Gives a split binary.
    fn count(&mut self, part: &Part<'_>) -> Result<Option<&'a Packed>> {
        match part {
            Part::Split(file) => match self.judge.install.packed(file) {
                Ok(binary) => return Ok(Some(binary)),
                Err(error) => self.report.damaged(&file.path(), error)?,
            },
            Part::Fat(file) => match file.bundles() {
                Ok(_) if self.named.is_empty() => {
                    self.report.fat_binaries += 1;
                    self.report.notes.about(&file.path(), NoteKind::Unchanged, "it is not split");
                }
                Ok(_) => self.report.fat_binaries += 1,
                Err(error) => self.report.damaged(&file.path(), error)?,
            },
            // Every archive has been examined already.
            Part::Files(files) if files.collection == Collection::Archives => {}
            Part::Files(files) => {
                self.report.databases += 1;
                for file in &files.files {
                    if let Err(error) = file.targets() {
                        self.report.damaged(&file.path(), error)?;
                    }
                }
            }
        }
        Ok(None)
    }

    /// The installed targets that a binary was built for, as far as that is known.
    fn own_targets(&mut self, binary: &Packed) -> Vec<TargetId> {
        let installed = self.diagnosis.targets_beside(binary);
        let archives =
            binary.archives.iter().filter_map(|path| self.judge.install.archive(path).ok());
        let mut own = BTreeSet::from_iter(binary.stamps.keys().cloned());
        for archive in archives {
            own.extend(binary.holdings(&archive).map(|holding| holding.target.to_owned()));
        }
        // Nothing tells what a binary with no stamps and no code was built for.
        let own = installed.iter().filter(|target| own.is_empty() || own.contains(*target));
        let own = Vec::from_iter(own.map(|label| TargetId::of_label(label)));
        // Archives that are there but do not open are in the report already.
        if binary.archives.is_empty() {
            self.report.problems.push(self.diagnosis.no_archive(binary, None));
        } else if own.is_empty() && !installed.is_empty() {
            let built_for = comma_separated(binary.stamps.keys());
            let note =
                format_args!("it loads on no installed target; it was built for {built_for}");
            self.report.notes.about(binary.path(), NoteKind::NoCode, note);
        }
        own
    }

    /// Whether a part works on a GPU. If not, reports why.
    fn works(&mut self, part: &Part<'_>, outcome: Outcome, gpu: &TargetId) -> Result<bool> {
        let path = &part.path();
        let message = outcome.describe(part, gpu);
        let problem = |cause, hint: String| Problem::new(path, cause, &message, hint);
        let problem = match (outcome, part) {
            (Outcome::Loads { only_on, entries }, _) => {
                if only_on.is_some() {
                    self.report.notes.about(path, NoteKind::Compatibility, &message);
                }
                match self.fault_in_code(part, &entries, gpu)? {
                    Some(problem) => problem,
                    None => {
                        return Ok(!entries
                            .iter()
                            .any(|(entry, _)| self.flaws.contains_key(entry)));
                    }
                }
            }
            // Counting the part has reported it.
            (Outcome::Unreadable(_), _) => return Ok(false),
            (
                outcome
                @ (Outcome::Compiles | Outcome::NeedsSpirv(_) | Outcome::PartlyBuilt { .. }),
                _,
            ) if self.named.is_empty() || !matches!(outcome, Outcome::PartlyBuilt { .. }) => {
                let is_open = matches!(outcome, Outcome::NeedsSpirv(_));
                self.report.notes.about(
                    path,
                    if is_open { NoteKind::NotExamined } else { NoteKind::NoCode },
                    message,
                );
                return Ok(outcome.works());
            }
            (Outcome::NotBuilt(labels), Part::Files(files)) => match files.collection {
                Collection::Archives => problem(
                    Cause::DevicePackageMissing,
                    format!("there is code for {}", comma_separated(labels)),
                ),
                collection => problem(
                    Cause::NoDatabaseForGpu,
                    format!(
                        "the device package with {} for {gpu} is not installed, or this build does not support it",
                        collection.name()
                    ),
                ),
            },
            (Outcome::Slimmed(_), _) => problem(
                Cause::NotBuiltForGpu,
                format!("install its package again, and keep {gpu} when you slim it"),
            ),
            (Outcome::NoArchive(tried), Part::Split(file)) => Problem {
                tried,
                ..self.diagnosis.no_archive(self.judge.install.packed(file)?, Some(gpu))
            },
            (Outcome::MissingKeys { tried, .. }, _) => {
                let hint =
                    "that code was not compiled for this GPU, or the archive is from another build";
                Problem { tried, ..problem(Cause::MissingKey, hint.into()) }
            }
            (Outcome::OtherBuild { tried, .. }, _) => {
                Problem { tried, ..problem(Cause::OtherBuild, diagnosis::OTHER_BUILD.into()) }
            }
            _ => problem(Cause::NotBuiltForGpu, diagnosis::needs_build(gpu)),
        };
        self.report.problems.push(problem.on(gpu));
        Ok(false)
    }

    /// What decoding has shown to be wrong with the entries that a GPU would get, unless that is in
    /// the report already.
    fn fault_in_code(
        &mut self,
        part: &Part<'_>,
        entries: &[(EntryId, bool)],
        gpu: &TargetId,
    ) -> Result<Option<Problem>> {
        match entries.iter().find_map(|(entry, _)| Some((entry, self.flaws.get(entry)?))) {
            Some((_, Flaw::Reported)) => return Ok(None),
            Some((EntryId { archive, key, .. }, Flaw::NotACodeObject)) => {
                let message = format!("{key} for {gpu} is not an AMDGPU code object");
                return Ok(Some(Problem::new(
                    archive,
                    Cause::WrongCode,
                    message,
                    "build the archive again",
                )));
            }
            None => {}
        }
        let mut seen = HashSet::new();
        let unstamped =
            entries.iter().filter(|(entry, is_stamped)| !is_stamped && seen.insert(entry));
        let unstamped = Vec::from_iter(unstamped.map(|(entry, _)| entry));
        if unstamped.is_empty() || gpu.kind() == TargetKind::Spirv {
            return Ok(None);
        }
        let path = &part.path();
        match self.names.disagreement(self.judge.install, path, &unstamped) {
            Ok(how) => Ok(how.map(|how| {
                Problem::new(
                    path,
                    Cause::OtherBuild,
                    format!("it does not run on {gpu}: {how}"),
                    diagnosis::OTHER_BUILD,
                )
            })),
            Err(error) => Problem::damaged(path, error).map(Some),
        }
    }
}
