//! The main job: a tree of fat binaries becomes host binaries and one archive per target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::output::confined;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::image::Store;
use kpack_install::machine::Machine;
use kpack_install::names::{ARCHIVE_FOLDER, check_name, group_of_file, kernel_name, tree_of};
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::targets::{TargetId, TargetKind};
use kpack_install::verdict::{Judge, Losses};
use kpack_install::{Install, Kind};

use crate::change::{Content, Guard, Plan, Records, check_apart};
use crate::flags::Without;
use crate::outlook::Outlook;
use crate::rewriting::Place;
use crate::splitting::databases::{self, Databases};
use crate::splitting::device_files::DeviceFiles;
use crate::splitting::packing::{Destination, Packing};
use crate::splitting::stale::Others;
use crate::splitting::tree::{HostTree, Mount, TreeLayout};
use crate::splitting::{SplitOptions, SplitReport};
use crate::stripping::note_if_inside;

/// Mirrors a file or tree into `output`, with its GPU code in `output/.kpack/GROUP_<target>.kpack`.
///
/// Every binary is planned before anything is written, and the input is never changed.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let output = tempfile::tempdir()?;
/// let report = kpack_host::ops::split(library.as_ref(), output.path(), &Default::default())?;
/// assert!(report.bytes_after < report.bytes_before);
/// assert!(output.path().join(".kpack/libfat.so_gfx1100.kpack").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn split(input: &Path, output: &Path, options: &SplitOptions) -> Result<SplitReport> {
    plan_split(input, output, options)?.run()
}

/// Plans a [`split`].
pub fn plan_split(
    input: &Path,
    output: &Path,
    options: &SplitOptions,
) -> Result<Plan<SplitReport>> {
    plan_tree(input, output, None, options)
}

/// How to split a tree into one archive for a whole family.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(without(["name", "archive_dir", "per_target"]))]
#[command(mut_arg("targets", |flag| flag.visible_alias("gfx-arches").help(
    "The targets that the archive declares. Any other that the tree holds is packed and declared too"
)))]
#[non_exhaustive]
pub struct PackTreeOptions {
    /// The name of the tree's binaries, such as blas.
    #[arg(long = "group-name", value_name = "GROUP")]
    pub group: String,
    /// A label for the GPUs, such as gfx110X.
    #[arg(long = "gfx-arch-family", value_name = "FAMILY")]
    pub family: String,
    /// How binaries are split. Its targets are declared even with no code, and select nothing.
    #[command(flatten)]
    pub split: SplitOptions,
}

/// Plans a split into the one archive `.kpack/GROUP-FAMILY.kpack`, as AMD's `pack_tree` makes.
pub fn plan_pack_tree(
    input: &Path,
    output: &Path,
    options: &PackTreeOptions,
) -> Result<Plan<SplitReport>> {
    let PackTreeOptions { group, family, mut split } = options.clone();
    check_name(&family)?;
    split.group = Some(group);
    let declared = std::mem::take(&mut split.targets);
    plan_tree(
        input,
        output,
        Some(FamilyArchive { family: &family, declared: declared.targets() }),
        &split,
    )
}

/// One archive for every target.
#[derive(Clone, Copy)]
struct FamilyArchive<'a> {
    family: &'a str,
    declared: &'a [TargetId],
}

fn plan_tree(
    input: &Path,
    output: &Path,
    single: Option<FamilyArchive<'_>>,
    options: &SplitOptions,
) -> Result<Plan<SplitReport>> {
    let group = options.group.clone().unwrap_or_else(|| group_of_file(input));
    check_name(&group)?;
    check_apart(input, output)?;
    let folder = archive_folder(options)?;
    let settings = options.settings()?;
    let mut hosts = HostTree::default();
    let install = Install::as_it_lies(input, settings.threads, &settings.progress)?;
    if !install.is_tree && Store::open(input, &options.progress)?.is_some() {
        let cause = "it is an image or an archive; unpack it, or use `kpack slim --pack`";
        return Err(Refusal::NothingToDo.because(cause).in_file(input));
    }
    let per_target = options.per_target && single.is_none();
    let root_for = |target: Option<&TargetId>| match per_target {
        true => output.join(tree_of(target)),
        false => output.to_owned(),
    };
    let host = root_for(None);
    let found = install.without(|file| per_target && databases::is_for_one_gpu(file));

    note_if_inside(options.debug_dir.as_deref(), output, &mut hosts.notes);
    if let Some(archive) =
        found.iter().find(|found| options.strip_debug && found.kind == Kind::Archive)
    {
        let note =
            "archives such as this are copied as they are; `kpack slim --strip-debug` strips them";
        hosts.notes.about(&archive.path(), NoteKind::Unchanged, note);
    }

    let path_for = |target: &str| match single {
        Some(single) => format!("{folder}/{group}-{}.kpack", single.family),
        None => format!("{folder}/{group}_{target}.kpack"),
    };
    let layout = TreeLayout {
        search_path: path_for(TARGET_PLACEHOLDER),
        also_beside: single.is_none() && options.archive_dir.is_none(),
        shim_path: format!(
            "{folder}/{}",
            kpack_install::names::shim_name(options.archive_dir.as_ref().map(|_| &*group))
        ),
        readers: TreeLayout::most_readers(input, &install.files),
    };
    let survey = databases::survey(&install, options, &settings, &mut hosts)?;
    let binaries = hosts.add(
        &install,
        &found,
        &Mount { input, output: &host, prefix: Path::new("") },
        &layout,
        0,
        &settings,
    )?;
    let mut packing = Packing::plan(binaries, &group, settings, |target, _| {
        let path = root_for(Some(&TargetId::of_label(target))).join(path_for(target));
        match single {
            Some(single) => Destination {
                path,
                family: single.family.to_owned(),
                declared: single.declared.to_vec(),
            },
            None => Destination::of_target(path, target),
        }
    })?;
    hosts.settle_archives(&packing, Others::None)?;
    let place = if per_target { Place::PerTarget } else { Place::Copy }(output.to_owned());
    let shim = (&*host, &*layout.shim_path);
    let databases = Databases::plan(&install, &survey, &packing, options, shim, place, &mut hosts)?;
    let labels = packing.destinations.keys().map(|label| TargetId::of_label(label));
    let roots =
        labels.map(|target| root_for(Some(&target))).chain(databases.devices.keys().cloned());
    let roots = BTreeSet::from_iter(roots.chain([host.clone(), output.to_owned()]));
    note_shared_trees(&roots, output, &mut hosts.notes);
    if packing.binaries.is_empty() && hosts.database_readers.is_empty() {
        hosts.notes.about(input, NoteKind::Unchanged, "no GPU code to move; copied unchanged");
    }

    let outlook = outlook(&install, &packing)?;
    let mut guard = Guard::new(options.force, &options.progress).inside(output);
    guard.reads(input);
    guard.updates(Records::of(&install, Some(&host))?);
    roots
        .iter()
        .filter(|_| per_target)
        .for_each(|root| guard.writes(root.clone(), Content::Folder));
    packing.declare(&mut guard);
    hosts.declare(&mut guard)?;
    databases.declare(&mut guard)?;
    if install.is_tree {
        guard.note_other_files(output, &mut hosts.notes);
    }
    let input = input.to_owned();
    let output = output.to_owned();
    guard.approve(move |change| {
        roots.iter().try_for_each(|root| change.make_root(&input, root))?;
        let mut report = packing.write(change, |_, _| Vec::new())?;
        hosts.write(change, &packing)?;
        let rewritten = databases.write(change, &output, &packing.settings, &mut report.notes)?;
        report.shim_bytes =
            packing.settings.shim.as_ref().map_or(0, |shim| shim.bytes.len() as u64);
        let sizes = rewritten.iter().map(|file| (file.bytes, file.target.clone()));
        let moved = databases.devices.values().flat_map(DeviceFiles::sizes);
        report.count_copies(hosts.copies().chain(sizes).chain(moved), hosts.shims.len());
        for file in &rewritten {
            report.tree_bytes_before = report.tree_bytes_before - file.bytes + file.bytes_before;
        }
        let growth = change.finish_in(&output)?;
        report.tree_bytes_after = report.tree_bytes_after.saturating_add_signed(growth);
        report.trees = roots.into_iter().filter(|root| *root != output).collect();
        report.outlook = outlook;
        report.notes.append(hosts.notes);
        Ok(report)
    })
}

/// Code for a generic target or a family gets a tree of its own, which several GPUs need.
fn note_shared_trees(roots: &BTreeSet<PathBuf>, output: &Path, notes: &mut Notes) {
    for root in roots.iter().filter(|root| *root != output) {
        let target = TargetId::of_label(&root.file_name().unwrap_or_default().to_string_lossy());
        if matches!(target.kind(), TargetKind::Generic | TargetKind::Family) {
            let note = format_args!(
                "each of these GPUs needs this tree too: {}",
                comma_separated(target.known_gpus())
            );
            notes.about(root, NoteKind::Hint, note);
        }
    }
}

/// How the output will fare on the GPUs that were named.
fn outlook(install: &Install, packing: &Packing) -> Result<Outlook> {
    let mut losses = Losses::default();
    for binary in &packing.binaries {
        let labels = binary.code().map(|code| code.target.to_owned());
        let lost = labels.filter(|label| !packing.destinations.contains_key(label)).collect();
        losses.code.insert(real_path(&binary.path), lost);
    }
    let gpus = packing.settings.selection.expanded(&[TargetKind::Family, TargetKind::Generic]);
    let judge = Judge { install, machine: &Machine::default(), losses: &losses, examiner: None };
    Outlook::of(judge, &install.components(), gpus.targets())
}

/// The way from the output's root to its archives, as markers spell it.
fn archive_folder(options: &SplitOptions) -> Result<String> {
    let Some(folder) = &options.archive_dir else { return Ok(ARCHIVE_FOLDER.to_owned()) };
    let inside = folder.to_str().and_then(|folder| confined(folder).ok()).map(kernel_name);
    inside.filter(|folder| !folder.is_empty() && !folder.contains(TARGET_PLACEHOLDER)).ok_or_else(
        || {
            Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "{folder:?} is not a folder inside the output; name one such as usr/lib/kpack"
                ),
            )
        },
    )
}
