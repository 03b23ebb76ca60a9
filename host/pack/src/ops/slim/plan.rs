//! Deciding what becomes of each file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::paths::Places;
use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_install::component::{Collection, Component, Part};
use kpack_install::machine::Machine;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::outcome::Outcome;
use kpack_install::targets::Selection;
use kpack_install::verdict::{Judge, Losses};
use kpack_install::{Found, Install, Kind};

use super::caveats::{
    check_needed_hip, check_originals_are_kept, note_debian_packages, note_kept_compression,
};
use super::groups::Groups;
use super::keeping::Keeping;
use super::options::{SlimOptions, SlimReport};
use super::removals::removals;
use super::tasks::add_tasks;
use super::twins::Twins;
use super::unreached;
use super::work::{ArchiveTask, Work};
use crate::change::{Action, Content, Guard, Plan, Records, check_apart, is_ledger};
use crate::databases::DatabaseFiles;
use crate::outlook::Outlook;
use crate::stripping::Stripper;

/// Which files may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Everything,
    NoBinaries,
}

/// `named` is what the user named, unless that is an image, whose tree is changed in place.
pub(super) fn plan_install(
    named: Option<&Path>,
    install: Install,
    keep: &Selection,
    options: &SlimOptions,
    scope: Scope,
) -> Result<(Arc<Install>, Plan<SlimReport>)> {
    let mut install = install.ignoring_variables();
    let twins =
        options.smallest.then(|| Twins::join(&mut install, keep, &options.progress)).transpose();
    let install = Arc::new(install);
    let path = named.unwrap_or(&install.path);
    let plan = twins.and_then(|twins| {
        plan_files(path, &install, twins.unwrap_or_default(), keep, options, scope)
    });
    Ok((install.clone(), plan.map_err(|error| install.rename_in_error(error))?))
}

fn plan_files(
    path: &Path,
    install: &Arc<Install>,
    twins: Twins,
    keep: &Selection,
    options: &SlimOptions,
    scope: Scope,
) -> Result<Plan<SlimReport>> {
    let mut options = options.clone();
    let is_in_place = options.output.is_none() && !install.is_unpacked();
    // A wheel's temporary copy is changed in place, and then packed up again.
    let wheel = install.is_wheel().then(|| new_wheel(path, &mut options)).transpose()?.flatten();
    if let Some(output) = &options.output {
        check_apart(path, output)?;
    }
    let machine = is_in_place.then(Machine::here).and_then(Result::ok).unwrap_or_default();
    let machine = machine.with_hip(install.hip());
    let mut components = install.components();
    let mut notes = install.unexamined();
    let unreached = unreached::of(install, &options.programs, &mut components, &mut notes)?;
    let keeping = Keeping::new(install, &components, keep, machine)?;
    let mut losses = keeping.losses(install, scope == Scope::Everything, &mut notes)?;
    keeping.check_names(install, &components, &mut notes)?;
    note_what_is_left(install, &components, &losses, scope, &mut notes);
    unreached.add_to(&mut losses, install, &mut notes);
    let removals = removals(install, &losses)?;
    let removed = removals.iter().filter(|removal| removal.is_unreached);
    let removed = removed.map(|removal| Places::default().of(&removal.path)).collect();
    let records = Records::removing(install, options.output.as_deref(), &removed)?;
    let mut groups = Groups::of(install, &options.progress)?;
    let mut work = Work {
        input: path.to_owned(),
        removals,
        twins,
        stopped_programs: unreached.stopped,
        stripper: Stripper::new(options.strip_debug),
        install: install.clone(),
        options,
        wheel,
        losses,
        notes,
        tasks: Vec::new(),
        readers: Vec::new(),
        database_files: DatabaseFiles::default(),
        archives: Vec::new(),
        copies: Vec::new(),
        outlook: Outlook::default(),
    };
    if scope == Scope::Everything {
        add_tasks(&mut work, &keeping, &records, &mut groups)?;
    }
    add_archives(&mut work)?;
    let judge = Judge { install, machine: &keeping.machine, losses: &work.losses, examiner: None };
    check_no_verdict_is_worse(judge, &components, &keeping.code)?;
    work.outlook = Outlook::of(judge, &components, &keeping.gpus)?;
    check_originals_are_kept(&mut work)?;
    note_kept_compression(&mut work);
    check_needed_hip(&mut work)?;
    note_debian_packages(&mut work);

    let mut guard = Guard::new(work.options.force, &work.options.progress);
    if let Some(output) = &work.options.output {
        guard = guard.inside(output);
        if !work.options.pack {
            guard = guard.without_ledger();
        }
    }
    if work.options.dry_run {
        guard = Guard::new(false, &work.options.progress);
    } else {
        declare(&mut work, &groups.superseded, &mut guard)?;
        if work.wheel.is_none() {
            guard.updates(records);
        }
    }
    guard.approve(move |change| work.run(change))
}

/// Takes the output from the options, and gives the path of the wheel to write.
fn new_wheel(path: &Path, options: &mut SlimOptions) -> Result<Option<PathBuf>> {
    match options.output.take() {
        _ if options.dry_run => Ok(None),
        Some(file) if file.extension().is_some_and(|extension| extension == "whl") => {
            Ok(Some(file))
        }
        Some(folder) => Ok(Some(folder.join(path.file_name().unwrap_or_default()))),
        None => {
            let cause =
                "a wheel is not changed in place; name a folder for the new one with `slim -o`";
            Err(Error::new(ErrorKind::InvalidArgument, cause).in_file(path))
        }
    }
}

/// Whatever the rules have decided, a kept GPU must lose nothing that it has now.
fn check_no_verdict_is_worse(
    after: Judge<'_>,
    components: &[Component<'_>],
    kept: &Selection,
) -> Result<()> {
    let before = Judge { losses: &Losses::default(), ..after };
    for gpu in kept.targets() {
        for component in components {
            let judgement = after.judge(component, gpu)?;
            let Some(position) = judgement.worse_than(&before.judge(component, gpu)?) else {
                continue;
            };
            let (part, outcome) = (&component.parts[position], &judgement.outcomes[position]);
            let cause = match outcome {
                Outcome::StoppedBy { neighbour, .. } => format!(
                    "without its code for this machine's {neighbour}, HIP would fail on the {gpu} too. \
                     Keep both with --target {gpu},{neighbour}, hide the {neighbour} from kpack and from \
                     your programs with ROCR_VISIBLE_DEVICES, or use --pack"
                ),
                _ => format!("it would stop working, as then {}", outcome.describe(part, gpu)),
            };
            return Err(Refusal::WouldLoseCode
                .because(cause + "; nothing was changed")
                .in_file(part.path()));
        }
    }
    Ok(())
}

fn note_what_is_left(
    install: &Install,
    components: &[Component<'_>],
    losses: &Losses,
    scope: Scope,
    notes: &mut Notes,
) {
    let can_be_pruned = |file: &Found| file.kind == Kind::Archive || file.database.is_some();
    let has_split = install.files.iter().any(|file| file.kind == Kind::Split);
    if (scope == Scope::NoBinaries || has_split) && !install.files.iter().any(can_be_pruned) {
        let note = "no archive or database is there; name the folder that holds .kpack";
        notes.about(&install.path, NoteKind::NoCode, note);
    } else if components.is_empty() {
        notes.about(&install.path, NoteKind::NoCode, "no GPU code was found");
    }
    for behind in
        install.outside.iter().filter(|behind| behind.has_bundles() && behind.database.is_none())
    {
        let note = "left whole, because it is a link to a file outside the tree";
        notes.about(&behind.path(), NoteKind::Unchanged, note);
    }
    for part in components.iter().flat_map(|component| &component.parts) {
        if let Part::Files(database) = part
            && let Collection::Database(handler) = database.collection
            && !database.files.is_empty()
            && database
                .files
                .iter()
                .all(|file| losses.code.contains_key(install.end_of(file).unwrap_or(&file.real)))
        {
            let note = format_args!(
                "every GPU's files of this {} database go, as none is for a kept one",
                handler.name()
            );
            notes.about(&database.path, NoteKind::LeftOut, note);
        }
    }
}

/// Adds each archive that loses only some of its code, or is stripped.
fn add_archives(work: &mut Work) -> Result<()> {
    let removals = HashMap::<_, _>::from_iter(
        work.removals.iter().map(|removal| (removal.path.clone(), removal.action)),
    );
    let install = work.install.clone();
    for file in
        install.files.iter().filter(|file| file.kind == Kind::Archive && file.database.is_none())
    {
        let action = removals.get(&file.path()).copied();
        if file.targets().is_ok() && action != Some(Action::Delete) {
            let is_stripped = work.shrinker().strips(file)?;
            if is_stripped || action.is_some() {
                work.archives.push(ArchiveTask { file: file.clone(), is_stripped });
            }
        }
    }
    Ok(())
}

fn declare(work: &mut Work, superseded: &HashSet<PathBuf>, guard: &mut Guard) -> Result<()> {
    let packed = Vec::from_iter(work.tasks.iter().filter_map(|task| task.packed.as_ref()));
    if let Some(wheel) = &work.wheel {
        guard.reads(&work.input);
        guard.writes(wheel.clone(), Content::Named);
        packed.iter().for_each(|packed| packed.packing.declare_originals(guard));
        return Ok(());
    }
    let mut shims = BTreeSet::new();
    packed.iter().for_each(|packed| packed.declare(guard, &mut shims, superseded));
    for shim in work.readers.iter().flat_map(|reader| &reader.shims) {
        if shims.insert(shim.clone()) {
            guard.writes(shim.with_file_name(""), Content::Folder);
            guard.writes(shim.clone(), Content::Shim);
        }
    }
    let readers = work.readers.iter().flat_map(|reader| &reader.attachment.names);
    let binaries = work.tasks.iter().flat_map(|task| &task.names).chain(readers);
    let binaries = binaries.chain(work.database_files.names());
    let archives = work.archives.iter().map(|archive| &archive.file);
    let rewritten = HashSet::<_>::from_iter(binaries.chain(archives).map(Found::path));
    if work.options.output.is_none() {
        guard.works_on(&work.install);
        rewritten.iter().for_each(|path| guard.changes(path, Action::Replace));
        let deleted = work.deleted();
        for (twin, _) in work.twins.links(&work.install, |file| !deleted.contains(&file.path())) {
            guard.changes(&twin.path(), Action::Replace);
        }
        work.deleted_in_place().iter().for_each(|path| guard.changes(path, Action::Delete));
        return Ok(());
    }
    guard.reads(&work.input);
    guard.reads_through_links(&work.install.files);
    let deleted = work.deleted();
    let mut copies = Vec::new();
    for found in
        work.install.without(|found| deleted.contains(&found.path()) || is_ledger(&found.relative))
    {
        let to = work.destination(&found.path());
        if rewritten.contains(&found.path()) {
            guard.writes(to, Content::MadeFrom(found.path()));
        } else if !shims.contains(&to) {
            guard.writes(to, Content::copy_of(found)?);
            copies.push(found.clone());
        }
    }
    work.copies = copies;
    if let Some(output) = work.options.output.as_ref().filter(|_| work.install.is_tree) {
        guard.note_other_files(output, &mut work.notes);
    }
    Ok(())
}
