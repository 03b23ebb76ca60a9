//! Planning the split of a wheel.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kpack_base::output::WorkFolder;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::names::{ARCHIVE_FOLDER, archive_path, from_binary, kernel_name};
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::wheel::metadata::{Identity, normalized_name};
use kpack_install::wheel::source::Source;
use kpack_pack::any_hip::broken_tag;
use kpack_pack::change::access::{common_readers, readers_within};
use kpack_pack::change::{Guard, Plan, check_apart};
use kpack_pack::splitting::binary::{Placement, PlannedBinary};
use kpack_pack::splitting::packing::{Destination, Packing};

use super::devices::Device;
use super::layout::{DevicePayload, WheelLayout};
use super::options::WheelOptions;
use super::report::{WheelReport, WheelSize, bytes_at};
use super::survey::{self, Reason, Role};

/// Splits a wheel, or the folder that one unpacks to, into wheels in `output`.
///
/// ```no_run
/// use kpack_host::ops::{WheelOptions, split_wheel};
///
/// let options = WheelOptions::default();
/// let report = split_wheel("torch-2.9.0-cp312-cp312-linux_x86_64.whl".as_ref(), "dist".as_ref(), &options)?;
/// println!("{} wheels", report.wheels.len());
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn split_wheel(input: &Path, output: &Path, options: &WheelOptions) -> Result<WheelReport> {
    plan_split_wheel(input, output, options)?.run()
}

/// Plans a [`split_wheel`]. The fat binaries wait in a hidden folder, until the plan is run or
/// dropped.
pub fn plan_split_wheel(
    input: &Path,
    output: &Path,
    options: &WheelOptions,
) -> Result<Plan<WheelReport>> {
    let finds_root = options.overlay_root.is_empty();
    let mut options = options.normalized()?;
    let parent = &options.tmp_dir.clone().unwrap_or_else(|| output.to_owned());
    check_apart(input, output)?;
    check_apart(input, parent)?;
    let source = Source::open(input)?;
    let host = Identity::read(&source)?;
    if options.device_prefix.is_empty() {
        options.device_prefix = format!("{}-device", normalized_name(&host.name));
    }
    let input_bytes = bytes_at(input)?;
    let scratch = WorkFolder::create(parent, &output.join(&host.dist_info))?;
    let spool = scratch.path().join("members");
    let (mut layout, mut notes) =
        lay_out(source, host, options, finds_root, output, &scratch, &spool)
            .map_err(|error| name_member(error, &spool, input))?;
    if layout.options.variant && layout.packages().gpus().is_empty() {
        let cause = "a variant wheel must name a GPU, but no code that is kept names one";
        return Err(Refusal::NothingToDo.because(cause).in_file(input));
    }
    note_dropped_databases(&layout, &mut notes);
    if let Some(reason) =
        layout.packing.settings.shim.as_ref().and_then(|shim| broken_tag(&layout.host_stem(), shim))
    {
        let cause = format!("{reason}; leave out --any-hip, or change the tag");
        return Err(Refusal::Inconsistent.because(cause).in_file(input));
    }
    note_lost_extras(&layout, &mut notes);
    let mut guard =
        Guard::new(layout.options.split.force, &layout.options.split.progress).inside(output);
    guard.reads(input);
    layout.declare(&mut guard)?;
    let input = input.to_owned();
    guard.approve(move |change| {
        let named = |error| name_member(error, &spool, &input);
        let mut split = layout.packing.write(change, |_, _| Vec::new()).map_err(named)?;
        change.name_scratch_files()?;
        let wheels = layout.write(change).map_err(named)?;
        split.count_copies(layout.copies(), 1);
        for archive in &mut split.archives {
            archive.path = member_name(&archive.path, &scratch, &layout.options).into();
        }
        notes.relocate(&spool, &input);
        split.notes.relocate(&spool, &input);
        let sizes = wheels.iter().map(|path| WheelSize::of(path)).collect::<Result<Vec<_>>>()?;
        for size in sizes.iter().filter(|size| size.over_pypi_limit) {
            let note = "it is over PyPI's limit of 100 MB; ask PyPI to raise the project's limit, or use another index";
            notes.about(&size.path, NoteKind::Compatibility, note);
        }
        split.notes.append(notes);
        Ok(WheelReport { wheels, input_bytes, downloads: layout.downloads(&sizes), sizes, split })
    })
}

fn note_dropped_databases(layout: &WheelLayout, notes: &mut Notes) {
    let dropped = BTreeSet::from_iter(layout.roles.iter().filter_map(|role| match role {
        Role::Dropped(target) => Some(target),
        _ => None,
    }));
    if !dropped.is_empty() {
        let note = format!("dropped the database files for {}", comma_separated(dropped));
        notes.add(&layout.source.path, NoteKind::LeftOut, note);
    }
}

/// A split for fewer GPUs replaces the host wheel of an earlier one.
fn note_lost_extras(layout: &WheelLayout, notes: &mut Notes) {
    let path = layout.path_of(layout.host_stem());
    // The guard refuses to replace what is no wheel.
    let Ok(earlier) = Source::open(&path).and_then(|source| Identity::read(&source)) else {
        return;
    };
    let packages = layout.packages();
    let extras = packages.extras();
    let is_lost = |name: &String| {
        name.starts_with("device-") && extras.iter().all(|extra| extra.name != *name)
    };
    let lost = comma_separated(earlier.metadata.all("Provides-Extra").into_iter().filter(is_lost));
    if !lost.is_empty() {
        let note =
            format_args!("it no longer offers {lost}; make the split for all GPUs the last one");
        notes.about(&path, NoteKind::LeftOut, note);
    }
}

/// Makes an error name the member, and not its unpacked copy.
fn name_member(error: Error, spool: &Path, input: &Path) -> Error {
    match error.path().and_then(|path| path.strip_prefix(spool).ok()) {
        Some(name) if !name.as_os_str().is_empty() => {
            let member = input.join(name);
            error.with_path(member)
        }
        _ => error,
    }
}

/// The name in its wheel of an archive that waits in the scratch folder.
fn member_name(archive: &Path, scratch: &WorkFolder, options: &WheelOptions) -> String {
    options.overlay_root.clone()
        + &kernel_name(archive.strip_prefix(scratch.path()).unwrap_or(archive))
}

fn lay_out(
    source: Source,
    host: Identity,
    mut options: WheelOptions,
    finds_root: bool,
    output: &Path,
    scratch: &WorkFolder,
    spool: &Path,
) -> Result<(WheelLayout, Notes)> {
    let settings = options.split.settings()?;
    let mut roles = survey::survey(&source, &options, &settings, spool)?;
    if finds_root {
        options.overlay_root = survey::default_root(&source, &roles);
    }
    let group = host.group();
    let members = source.members.iter().filter(|_| source.path.is_dir());
    let files = members.map(|member| source.path_of(member)).chain([source.path.clone()]);
    let readers =
        files.filter(|file| file.is_file()).map(|file| readers_within(&source.path, &file));
    let readers = readers.fold(common_readers([&source.path]), |all, own| all & own);
    // The root of site-packages is shared with other wheels.
    let shim_name =
        kpack_install::names::shim_name(options.overlay_root.is_empty().then_some(&group));
    let shim_path = format!("{ARCHIVE_FOLDER}/{shim_name}");
    let mut notes = Notes::default();
    let mut binaries = Vec::new();
    for (member, role) in source.members.iter().zip(&mut roles) {
        match (&*role, options.in_root(&member.name)) {
            (Role::Fat(path), Some(relative)) => {
                let placement = Placement {
                    kernel_name: kernel_name(relative),
                    search_paths: vec![from_binary(
                        relative,
                        &archive_path(&group, TARGET_PLACEHOLDER),
                    )],
                    fallback: None,
                    shim_path: from_binary(relative, &shim_path),
                    calls: kpack_binary::Calls::OfHip,
                    readers,
                    archive_prefix: String::new(),
                };
                match PlannedBinary::plan(path, placement, &settings, &mut notes)? {
                    Some(binary) => binaries.push(binary),
                    None => *role = Role::Kept(survey::fingerprint_of(path)?, None),
                }
            }
            (Role::Kept(_, Some(reason)), _) => {
                notes.add(
                    &source.path_of(member),
                    NoteKind::Unchanged,
                    format_args!("{} {}", member.name, explain(reason)),
                );
            }
            _ => {}
        }
    }
    if binaries.is_empty() {
        notes.relocate(spool, &source.path);
        let found: String = notes.iter().map(|note| format!("\n  {note}")).collect();
        let cause =
            format!("there is no fat binary in the overlay root ./{}{found}", options.overlay_root);
        return Err(Refusal::NothingToDo.because(cause).in_file(&source.path));
    }
    let packing = Packing::plan(binaries, &group, settings, |target, _| {
        Destination::of_target(scratch.path().join(archive_path(&group, target)), target)
    })?;
    let payloads = share_out(&source, &roles, &packing, scratch, &options)?;
    let shim_member = format!("{}{shim_path}", options.overlay_root);
    Ok((
        WheelLayout {
            options,
            output: output.to_owned(),
            source,
            host,
            roles,
            packing,
            payloads,
            shim_member,
            readers,
        },
        notes,
    ))
}

fn explain(reason: &Reason) -> String {
    match reason {
        Reason::OutsideRoot => "is outside the overlay root, so it keeps its GPU code; --overlay-root . takes in all of site-packages".into(),
        Reason::SplitAlready => "is split already, and stays as it is".into(),
        Reason::Unreadable(cause) => format!("is copied whole, because {cause}"),
    }
}

/// Gives each archive and database file to the wheel of its device.
fn share_out(
    source: &Source,
    roles: &[Role],
    packing: &Packing,
    scratch: &WorkFolder,
    options: &WheelOptions,
) -> Result<BTreeMap<Device, DevicePayload>> {
    let mut payloads = BTreeMap::<_, DevicePayload>::new();
    for (target, Destination { path, .. }) in &packing.destinations {
        let name = member_name(path, scratch, options);
        if let Some(member) = source.members.iter().find(|member| member.name == name) {
            let cause = "a device wheel would overwrite it; split the original wheel instead";
            return Err(Refusal::WouldLoseCode.because(cause).in_file(source.path_of(member)));
        }
        payloads
            .entry(Device::of(target).in_file(&source.path)?)
            .or_default()
            .archives
            .insert(name, path.clone());
    }
    for (position, role) in roles.iter().enumerate() {
        if let Role::Database(_, device) = role {
            payloads.entry(device.clone()).or_default().databases.push(position);
        }
    }
    Ok(payloads)
}
