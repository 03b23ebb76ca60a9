//! Deciding what becomes of each file.

use crate::writer::WriteOptions;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_core::archive::checksum;

use super::caveats::{check_originals_are_kept, note_kept_compression, note_needed_hip};
use super::options::{SlimOptions, SlimReport};
use super::work::{Task, Work, can_pass_over};
use crate::guard::{Content, Guard, check_apart};
use crate::mirror;
use crate::names::kernel_name;
use crate::note::{NoteKind, Notes};
use crate::plan::{Action, Plan};
use crate::records::Records;
use crate::scan::{Kind, Scanner};
use crate::slimming::archives::needs_stripping;
use crate::slimming::pack::PackedBinary;
use crate::slimming::survey::{Candidate, Survey};
use crate::splitting::{Settings, tree};
use crate::stripping::Stripper;
use crate::targets::Selection;
use crate::wheel_file::unpacked::Unpacked;

/// Does all that [`prune`](super::super::prune) does, and rewrites each fat binary, static library,
/// object file and loose bundle to hold only what the GPUs in `keep` can load.
///
/// ```
/// use kpack_host::ops::{Reach, Selection, SlimOptions, slim};
///
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let out = tempfile::tempdir()?;
/// let mut options = SlimOptions::default();
/// options.output = Some(out.path().to_owned());
/// let report = slim(library.as_ref(), &Selection::parse(&["gfx1100"], Reach::Loadable)?, &options)?;
/// assert!(report.bytes_after < report.bytes_before);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn slim(path: &Path, keep: &Selection, options: &SlimOptions) -> Result<SlimReport> {
    plan_slim(path, keep, options)?.run()
}

/// Plans to [`slim`]. It reads no code yet, so a file that turns out not to shrink is among its
/// changes, and stays as it is.
pub fn plan_slim(path: &Path, keep: &Selection, options: &SlimOptions) -> Result<Plan<SlimReport>> {
    if keep.targets().is_empty()
        || options.compress.is_some_and(|version| !matches!(version, 2 | 3))
    {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "name the GPUs to keep, and 2 or 3 as the version to compress to",
        ));
    }
    if !options.pack && options.write != WriteOptions::default() {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "--compression and --level need --pack",
        ));
    }
    if let Some(folder) = &options.debug_dir {
        if !(options.pack && options.strip_debug) {
            let cause = "--debug-dir needs --pack and --strip-debug";
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        check_apart(path, folder)?;
    }
    match Unpacked::of(path, &options.progress)? {
        Some(wheel) => plan_wheel(path, wheel, keep, options),
        None => plan_tree(path, keep, options, false),
    }
}

fn plan_wheel(
    path: &Path,
    wheel: Unpacked,
    keep: &Selection,
    options: &SlimOptions,
) -> Result<Plan<SlimReport>> {
    let mut guard = Guard::default();
    guard.reads(path);
    let output = match &options.output {
        _ if options.dry_run => None,
        Some(file) if file.as_os_str().as_encoded_bytes().ends_with(b".whl") => Some(file.clone()),
        Some(folder) => Some(folder.join(path.file_name().unwrap_or_default())),
        None => {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "a wheel is not changed in place; name a folder for the new one with -o",
            )
            .in_file(path));
        }
    };
    if let Some(output) = &output {
        // A slimmed wheel has its original's name, so nothing shows that one which is there may go.
        guard.writes(output.clone(), Content::Recognized("empty", Box::new(|_| false)));
    }
    let in_place = SlimOptions { output: None, ..options.clone() };
    let plan = plan_tree(wheel.root(), keep, &in_place, true)
        .map_err(|error| wheel.rename_in_error(error))?;
    // The debug archives are all that it writes outside the unpacked wheel.
    let is_debug_archive = |path: &Path| path.parent() == options.debug_dir.as_deref();
    for change in plan.changes().iter().filter(|change| is_debug_archive(&change.path)) {
        guard.changes(&change.path, change.action);
    }
    guard.approve(move || {
        let mut report = plan.run().map_err(|error| wheel.rename_in_error(error))?;
        if let Some(output) = &output {
            wheel.pack(output, &in_place.progress)?;
        }
        report.wheel = output;
        let paths = report
            .files
            .iter_mut()
            .map(|file| &mut file.path)
            .chain(report.removals.iter_mut().map(|removal| &mut removal.path));
        paths.for_each(|path| *path = wheel.name_of(path));
        wheel.rename_in_notes(&mut report.notes);
        Ok(report)
    })
}

fn plan_tree(
    path: &Path,
    keep: &Selection,
    options: &SlimOptions,
    is_unpacked_wheel: bool,
) -> Result<Plan<SlimReport>> {
    if let Some(output) = &options.output {
        check_apart(path, output)?;
    }
    let mut notes = Notes::default();
    let mut survey = Survey::of(path, keep, options.threads, &options.progress, &mut notes)?;
    if survey.holders.is_empty() {
        notes.about(path, NoteKind::NoCode, "no GPU code was found");
    }
    let candidates = std::mem::take(&mut survey.candidates);
    let records = Records::read(path, options.output.is_none())?;
    let mut work = Work {
        input: path.to_owned(),
        is_unpacked_wheel,
        options: options.clone(),
        survey,
        records,
        tasks: Vec::new(),
        copies: Vec::new(),
        archives: Vec::new(),
        stripper: Stripper::new(options.strip_debug),
        notes,
    };
    add_tasks(&mut work, candidates)?;
    if options.strip_debug {
        add_archives(&mut work)?;
    }
    check_originals_are_kept(&mut work)?;
    note_kept_compression(&mut work)?;
    note_needed_hip(&mut work);

    let mut guard = options.output.as_deref().map_or_else(Guard::default, Guard::inside);
    if !options.dry_run {
        declare(&mut work, &mut guard)?;
    }
    guard.approve(move || work.run())
}

fn add_tasks(work: &mut Work, candidates: Vec<Candidate>) -> Result<()> {
    let settings = work.options.pack_settings(work.survey.pruning.selection())?;
    let real_paths: HashSet<_> =
        candidates.iter().map(|candidate| real_path(&candidate.names[0].path())).collect();
    let owners =
        if work.options.pack { work.records.owners(&real_paths) } else { Default::default() };
    for candidate in candidates {
        work.options.progress.check()?;
        let path = candidate.names[0].path();
        let input = Arc::new(Input::open(&path)?);
        let bundles = kpack_binary::read_bundles(&input)?;
        let mut packed = None;
        if let Some(settings) =
            settings.as_ref().filter(|_| candidate.names[0].kind == Kind::Bundled)
        {
            let names = candidate
                .names
                .iter()
                .map(|name| name.path())
                .chain(candidate.links.iter().cloned());
            let mut names: Vec<_> = names.map(|name| work.destination(&name)).collect();
            if work.options.output.is_none() && path.is_symlink() {
                names.push(path.clone());
            }
            let package = owners.get(&real_path(&path)).map(String::as_str);
            match PackedBinary::plan(&path, &names, package, settings, &mut Notes::default()) {
                Ok(planned) => packed = planned,
                Err(error)
                    if error.refusal() != Some(Refusal::OtherBuild) && can_pass_over(&error) =>
                {
                    work.notes.about(
                        &path,
                        NoteKind::Compatibility,
                        format_args!("not packed, because {}", error.cause()),
                    );
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(packed) = &mut packed {
            packed.packing.debug_prefix = debug_prefix(&candidate.names[0].relative);
        }
        let rebundler = work.rebundler();
        let is_stripped_unpacked = packed.is_none() && rebundler.strips(&input, &bundles)?;
        if packed.is_some() || rebundler.changes(&bundles) || is_stripped_unpacked {
            let dropped_targets = rebundler.dropped(&bundles);
            work.tasks.push(Task {
                names: candidate.names,
                dropped_targets,
                packed,
                is_stripped_unpacked,
            });
        }
    }
    Ok(())
}

/// Binaries in several folders may have one name, but their debug archives share a folder.
fn debug_prefix(binary: &Path) -> String {
    let folder = kernel_name(binary.parent().unwrap_or(binary));
    if folder.is_empty() { folder } else { format!("{:08x}-", checksum(folder.as_bytes())) }
}

fn add_archives(work: &mut Work) -> Result<()> {
    let Survey { archives, pruning, .. } = &work.survey;
    // A stopped run may have left archives that packing now writes anew.
    let packed = work.tasks.iter().filter_map(|task| task.packed.as_ref());
    let new: HashSet<_> =
        packed.flat_map(|packed| packed.packing.archives().into_keys()).map(real_path).collect();
    for path in archives {
        if !new.contains(&real_path(&work.destination(path)))
            && needs_stripping(path, pruning, &work.options.progress)?
        {
            work.archives.push(path.clone());
        }
    }
    Ok(())
}

fn declare(work: &mut Work, guard: &mut Guard) -> Result<()> {
    let mut shims = BTreeSet::new();
    for packed in work.tasks.iter().filter_map(|task| task.packed.as_ref()) {
        packed.declare(guard, &mut shims);
    }
    let rewritten: HashSet<PathBuf> =
        work.tasks.iter().flat_map(|task| &task.names).map(|name| name.path()).collect();
    if work.options.output.is_none() {
        rewritten.iter().for_each(|path| guard.changes(path, Action::Replace));
        work.survey.pruning.declare(guard);
        for path in work.archives.iter().filter(|path| work.removal(path).is_none()) {
            guard.changes(path, Action::Replace);
        }
        return Ok(());
    }
    guard.reads(&work.input);
    let deleted =
        work.survey.pruning.removals.iter().filter(|removal| removal.action == Action::Delete);
    let deleted: HashSet<_> = deleted.map(|removal| removal.path.clone()).collect();
    // The survey has noted the damaged files.
    let tolerant =
        Settings { keep_going: true, threads: work.options.threads, ..Settings::default() };
    let tree =
        tree::scan(Scanner::with_handlers([]), &work.input, &tolerant, &mut Notes::default())?;
    // A database's folder for a GPU must not outlast its files.
    let mut emptied: HashSet<_> =
        deleted.iter().flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
    for found in tree.iter().filter(|found| !deleted.contains(&found.path())) {
        if !emptied.contains(&found.path()) {
            for folder in found.path().ancestors() {
                emptied.remove(folder);
            }
        }
    }
    guard.reads_through_links(&tree);
    let mut packed = HashMap::new();
    for task in &work.tasks {
        for binary in task.packed.iter().flat_map(|packed| &packed.packing.binaries) {
            packed.extend(
                task.names.iter().map(|name| (name.path(), binary.placement.kernel_name.clone())),
            );
        }
    }
    for found in tree {
        let to = work.destination(&found.path());
        if !deleted.contains(&found.path())
            && !emptied.contains(&found.path())
            && !shims.contains(&to)
        {
            let content = match packed.get(&found.path()) {
                Some(kernel_name) => {
                    Content::HostOf { original: found.path(), kernel_name: kernel_name.clone() }
                }
                None => mirror::content_when_rewritten(&found, &to, |input| {
                    Ok(kpack_binary::read_bundles(input)
                        .and_then(|bundles| work.rebundler().plan(input, &bundles))
                        .ok())
                })?,
            };
            guard.writes(to, content);
            if !rewritten.contains(&found.path()) {
                work.copies.push(found);
            }
        }
    }
    Ok(())
}
