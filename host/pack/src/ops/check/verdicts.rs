//! Turning the verdict on each component into problems and notes.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use kpack_base::paths::real_path;
use kpack_base::{Progress, Result};
use kpack_install::component::{Collection, Component, Files, Part};
use kpack_install::machine::OVERRIDE_VARIABLE;
use kpack_install::note::{NoteKind, comma_separated};
use kpack_install::outcome::{EntryId, Fault, Outcome};
use kpack_install::packed::Packed;
use kpack_install::support::Support;
use kpack_install::targets::{TargetId, TargetKind};
use kpack_install::verdict::Judge;

use super::archives::{Flaw, Flaws};
use super::cures::{self, Packages};
use super::diagnosis::{self, Diagnosis};
use super::kernel_names::NameCheck;
use super::report::{Cause, CheckReport, CheckedBinary, Problem};
use super::table::Table;

/// The GPUs of the table, each with what HIP takes it for under the override that is set.
pub(super) fn columns(
    judge: Judge<'_>,
    components: &[Component<'_>],
    named: &[TargetId],
) -> Vec<(TargetId, TargetId)> {
    if named.is_empty() {
        return judge
            .install
            .gpus_of(components)
            .into_iter()
            .map(|gpu| (gpu.clone(), gpu))
            .collect();
    }
    let seen_as = |gpu: &TargetId| {
        let other = judge.install.overridden(gpu).filter(|_| judge.machine.gpus.is_empty());
        (gpu.clone(), other.unwrap_or(gpu.clone()))
    };
    named.iter().map(seen_as).collect()
}

/// Judges every component on each GPU that is `named`. With none, a split binary is held to its own
/// targets, and a database to those that it has files for.
pub(super) fn check<'a>(
    judge: Judge<'a>,
    components: &'a [Component<'a>],
    named: &[TargetId],
    flaws: &'a Flaws,
    packages: &Packages<'_>,
    progress: &Progress,
    report: &mut CheckReport,
) -> Result<Table<'a>> {
    let mut checker = Checker {
        judge,
        flaws,
        packages,
        diagnosis: Diagnosis::new(judge.install),
        names: NameCheck::default(),
        table: Table::new(judge, components, flaws),
        gpus: columns(judge, components, named),
        is_named: !named.is_empty(),
        noted: HashSet::new(),
        report,
    };
    for (gpu, seen_as) in checker.gpus.iter().filter(|(gpu, seen_as)| gpu != seen_as) {
        let note = format_args!(
            "{OVERRIDE_VARIABLE} is set, so the {gpu} is judged as a {seen_as}; AMD does not support this"
        );
        checker.report.notes.add(&judge.install.path, NoteKind::Environment, note);
    }
    for (position, component) in components.iter().enumerate() {
        progress.check()?;
        let known = checker.report.problems.len();
        checker.component(position, component)?;
        checker.report.problems[known..]
            .iter_mut()
            .for_each(|problem| problem.component = component.path.clone());
    }
    Ok(checker.table)
}

struct Checker<'a, 'b> {
    judge: Judge<'a>,
    flaws: &'a Flaws,
    packages: &'b Packages<'b>,
    diagnosis: Diagnosis<'a>,
    names: NameCheck,
    table: Table<'a>,
    /// Each with what HIP takes it for.
    gpus: Vec<(TargetId, TargetId)>,
    /// Whether those must work.
    is_named: bool,
    /// With no GPU named, a file gets a note for only one of them.
    noted: HashSet<PathBuf>,
    report: &'b mut CheckReport,
}

impl<'a> Checker<'a, '_> {
    fn component(&mut self, position: usize, component: &Component<'_>) -> Result<()> {
        let mut binary = None;
        for part in &component.parts {
            binary = binary.or(self.count(part)?);
        }
        let loads_on = match self.is_named {
            true => self.on_named_gpus(position, component)?,
            false => self.on_own_gpus(component, binary)?,
        };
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

    /// Returns the GPUs on which its split binary loads.
    fn on_named_gpus(&mut self, position: usize, component: &Component<'_>) -> Result<Vec<String>> {
        let mut loads_on = Vec::new();
        for (gpu, seen_as) in &self.gpus.clone() {
            let outcomes = self.judge.outcomes_in_use(component, seen_as)?;
            if self.table.column(seen_as)?[position] == Support::NotNeeded
                && outcomes.iter().any(Outcome::fails)
            {
                let note = format_args!(
                    "it is not for {gpu}, but another copy of it is; have LD_LIBRARY_PATH lead to that one"
                );
                self.report.notes.about(&component.path, NoteKind::NoCode, note);
                continue;
            }
            let known = self.report.problems.len();
            let was_slimmed = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Slimmed(_)));
            for (part, outcome) in component.parts.iter().zip(outcomes) {
                if self.works(part, outcome, seen_as)? && matches!(part, Part::Split(_)) {
                    loads_on.push(gpu.to_string());
                }
            }
            if self.report.problems.len() > known {
                self.offer_cures(position, component, seen_as, was_slimmed, known)?;
            }
        }
        Ok(loads_on)
    }

    /// Puts the best cure into the problems from `first` on that are only a lack of code.
    fn offer_cures(
        &mut self,
        position: usize,
        component: &Component<'_>,
        gpu: &TargetId,
        was_slimmed: bool,
        first: usize,
    ) -> Result<()> {
        let machine = self.judge.machine;
        let mut working = HashSet::new();
        for name in machine.gpus.iter().flat_map(|gpu| [&gpu.own, &gpu.seen_as]) {
            if self
                .table
                .column(&TargetId::of_label(name))?
                .iter()
                .all(|support| support.is_enough())
            {
                working.insert(&**name);
            }
        }
        let mut here = machine.gpus.iter().filter(|present| present.seen_as == gpu.processor());
        let disguised = here.find(|present| present.own != present.seen_as);
        let own = disguised.map_or(gpu.clone(), |present| TargetId::of_label(&present.own));
        let unset = disguised
            .filter(|present| working.contains(&*present.own))
            .map(|_| format!("everything runs on the {own} itself; unset {OVERRIDE_VARIABLE}"));
        let setting = self.table.override_for(position, &own)?;
        let setting = setting.map(|(setting, stopped)| cures::set_override(&own, setting, stopped));
        let variable =
            unset.or_else(|| cures::hide_gpus(machine, |name| working.contains(name))).or(setting);
        // A binary that was packed where it lies knows its GPUs, and has lost the archive of this one.
        let problems = &self.report.problems[first..];
        let lost_archive =
            problems.iter().any(|problem| problem.cause == Cause::DevicePackageMissing);
        let was_packed = lost_archive
            && component.library.is_some_and(|library| {
                self.judge.install.packed(library).is_ok_and(Packed::is_packed_in_place)
            });
        let reinstall = (was_slimmed || was_packed).then(|| {
            let reinstall = self.packages.reinstall(&files_of(component));
            format!("it was slimmed for other GPUs; {reinstall}, and keep {gpu} when you slim it")
        });
        let cure = Vec::from_iter(variable.into_iter().chain(reinstall)).join(". Or else: ");
        let is_gap = |problem: &&mut Problem| {
            use Cause::{
                DevicePackageMissing, NoDatabaseForGpu, NotBuiltForGpu, StoppedByOtherGpu,
            };
            matches!(
                problem.cause,
                NotBuiltForGpu | NoDatabaseForGpu | DevicePackageMissing | StoppedByOtherGpu
            )
        };
        for problem in
            self.report.problems[first..].iter_mut().filter(is_gap).filter(|_| !cure.is_empty())
        {
            problem.hint = cure.clone();
        }
        Ok(())
    }

    /// The same, where a GPU that it was not made for is no problem.
    fn on_own_gpus(
        &mut self,
        component: &Component<'_>,
        binary: Option<&Packed>,
    ) -> Result<Vec<String>> {
        let mut loads_on = Vec::new();
        for (at, part) in component.parts.iter().enumerate() {
            let gpus = match (part, binary) {
                (Part::Split(_), Some(binary)) => self.own_targets(binary),
                (Part::Files(_), _) => self.gpus.iter().map(|gpu| gpu.0.clone()).collect(),
                _ => Vec::new(),
            };
            let mut is_for_some_gpu = false;
            for gpu in &gpus {
                let outcome = self.judge.outcomes(component, gpu)?.swap_remove(at);
                is_for_some_gpu |= !matches!(outcome, Outcome::NotBuilt(_));
                if matches!(part, Part::Split(_)) {
                    loads_on.extend(self.works(part, outcome, gpu)?.then(|| gpu.to_string()));
                } else if matches!(outcome, Outcome::Broken(_) | Outcome::Degraded(_)) {
                    self.works(part, outcome, gpu)?;
                }
            }
            if let Part::Files(files) = part
                && files.files.is_empty()
                && !files.is_elsewhere()
                && !is_for_some_gpu
                && !component.is_optional()
            {
                self.report.problems.extend(no_database(files));
            }
        }
        Ok(loads_on)
    }

    fn note_once(&mut self, file: &std::path::Path, kind: NoteKind, what: &str) {
        if self.is_named || self.noted.insert(file.to_owned()) {
            self.report.notes.about(file, kind, what);
        }
    }

    /// Counts a part, or reports that it cannot be read. Gives a split binary.
    fn count(&mut self, part: &Part<'_>) -> Result<Option<&'a Packed>> {
        match part {
            Part::Split(file) => match self.judge.install.packed(file) {
                Ok(binary) => return Ok(Some(binary)),
                Err(error) => self.report.damaged(&file.path(), error)?,
            },
            Part::Fat(file) => match file.bundles() {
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
        let opens = |path: &PathBuf| self.judge.install.archive(path).is_ok();
        if binary.archives.is_empty() || (installed.is_empty() && binary.archives.iter().all(opens))
        {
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
            // `count` has already reported the damage.
            (Outcome::Unreadable(_), _) => return Ok(false),
            (
                outcome @ (Outcome::Compiles
                | Outcome::Optional
                | Outcome::NeedsSpirv(_)
                | Outcome::PartlyBuilt { .. }),
                _,
            ) if !self.is_named || !matches!(outcome, Outcome::PartlyBuilt { .. }) => {
                let is_open = matches!(outcome, Outcome::NeedsSpirv(_));
                let kind = if is_open { NoteKind::NotExamined } else { NoteKind::NoCode };
                // Both parts of hipSPARSELt would say the same.
                let is_repeated = matches!(outcome, Outcome::Optional)
                    && self
                        .report
                        .notes
                        .last()
                        .is_some_and(|note| note.message.ends_with(&message));
                if !is_repeated {
                    self.report.notes.about(path, kind, message);
                }
                return Ok(matches!(outcome, Outcome::Compiles));
            }
            (Outcome::Degraded(faults), _) => {
                faults
                    .iter()
                    .for_each(|fault| self.note_once(&fault.file, NoteKind::NoCode, &fault.what));
                return Ok(true);
            }
            (Outcome::Broken(Fault { file, is_certain: false, .. }), _) => {
                self.note_once(&file, NoteKind::NotExamined, &message);
                return Ok(false);
            }
            (Outcome::Broken(Fault { file, is_missing, .. }), _) => {
                let cause =
                    if is_missing { Cause::MissingDatabaseFile } else { Cause::DamagedFile };
                let place = real_path(file.parent().unwrap_or(&file))
                    .join(file.file_name().unwrap_or_default());
                Problem::new(&file, cause, &message, self.packages.reinstall(&[place]))
            }
            (Outcome::StoppedBy { neighbour, .. }, _) => problem(
                Cause::StoppedByOtherGpu,
                format!("hide the {neighbour} with ROCR_VISIBLE_DEVICES"),
            ),
            (Outcome::NotBuilt(_), Part::Files(files))
                if files.files.is_empty() && !files.is_elsewhere() =>
            {
                let Some(problem) = no_database(files) else { return Ok(false) };
                problem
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

/// The real path of a component's library, and of one file of each of its databases.
fn files_of(component: &Component<'_>) -> Vec<PathBuf> {
    let first = |part: &Part<'_>| match part {
        Part::Fat(file) | Part::Split(file) => Some(file.real.clone()),
        Part::Files(files) => files.files.first().map(|file| file.real.clone()),
    };
    component.parts.iter().filter_map(first).collect()
}

/// A library needs a database, and has none at all.
fn no_database(files: &Files<'_>) -> Option<Problem> {
    let Collection::Database(handler) = files.collection else { return None };
    let variable = handler.path_variable()?;
    let hint =
        format!("install the package that has the database, or name its folder in {variable}");
    let message =
        format!("the {} library needs a database here, and there is none", handler.name());
    Some(Problem::new(&files.path, Cause::MissingDatabaseFile, message, hint))
}
