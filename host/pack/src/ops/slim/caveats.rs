//! What a plan will not do, though the options may seem to ask for it.

use kpack_base::paths::real_path;
use kpack_base::{Refusal, Result};
use kpack_install::note::{NoteKind, comma_separated};
use kpack_install::{HipRuntime, Kind};

use super::work::Work;
use crate::stripping::note_if_inside;
use crate::writer::WriteOptions;

/// `--debug-dir` keeps only the code that is packed. Other code must not be stripped in place.
pub(super) fn check_originals_are_kept(work: &mut Work) -> Result<()> {
    let Some(folder) = &work.options.debug_dir else { return Ok(()) };
    if let Some(output) = &work.options.output {
        note_if_inside(Some(folder), output, &mut work.notes);
    }
    let unpacked = work.tasks.iter().filter(|task| task.is_stripped_unpacked);
    let stripped = work
        .archives
        .iter()
        .filter(|archive| archive.is_stripped)
        .map(|archive| archive.file.path());
    let mut unkept = unpacked.map(|task| task.names[0].path()).chain(stripped);
    let Some(first) = unkept.next() else { return Ok(()) };
    let cause = "--debug-dir cannot keep the debug sections of files such as this, which are not packed now";
    if work.options.output.is_none() && !work.install.is_unpacked() {
        let cause = format!("{cause}; write a copy with -o, or leave out --debug-dir");
        return Err(Refusal::WouldLoseCode.because(cause).in_file(first));
    }
    work.notes.about(&first, NoteKind::LeftOut, cause);
    Ok(())
}

/// A binary that is split already may have no shim, and so no loader for another scheme.
pub(super) fn note_kept_compression(work: &mut Work) {
    let Work { install, options, notes, .. } = work;
    let differs = |real| {
        install
            .archive(real)
            .is_ok_and(|archive| archive.catalog.index.scheme() != options.write.scheme)
    };
    let mut archives = install.files.iter().filter(|file| file.kind == Kind::Archive);
    if options.write != WriteOptions::default()
        && let Some(file) = archives.find(|file| differs(&file.real))
    {
        let note =
            "archives such as this keep their compression; `kpack update --compression` changes it";
        notes.about(&file.path(), NoteKind::Unchanged, note);
    }
}

/// Refuses to compress for a HIP of the tree's own that would then fail.
pub(super) fn check_needed_hip(work: &mut Work) -> Result<()> {
    let Some(version) =
        work.options.compress.filter(|_| work.tasks.iter().any(|task| task.packed.is_none()))
    else {
        return Ok(());
    };
    let fault = |hip: &HipRuntime| match hip.compressed_bundles().contains(&version) {
        false => Some("is older".to_owned()),
        true => hip
            .aborts_on_compressed_bundles()
            .then(|| "aborts on them unless AMD_COMGR_CACHE=0".into()),
    };
    let first = HipRuntime::first_to_read(version).unwrap_or_default();
    let need = format!("compressed bundles of version {version} need HIP {first} or later");
    let objection = |hip: HipRuntime| Some(format!("{need}, and {hip} {}", fault(&hip)?));
    if let Some(cause) = work.install.own_hip().and_then(objection) {
        let cause = format!("{cause}; use --pack, or leave out --compress");
        return Err(Refusal::WouldLoseCode.because(cause).in_file(&work.install.path));
    }
    let note = HipRuntime::installed().and_then(objection).unwrap_or(need.clone());
    work.notes.add(&work.install.path, NoteKind::Compatibility, note);
    Ok(())
}

/// dpkg's records say what a package shipped, so they are not changed.
pub(super) fn note_debian_packages(work: &mut Work) {
    if work.options.output.is_some() {
        return;
    }
    let readers = work.readers.iter().flat_map(|reader| &reader.attachment.names);
    let binaries = work.tasks.iter().flat_map(|task| &task.names).chain(readers);
    let binaries = binaries.chain(work.database_files.names()).map(|name| name.real.clone());
    let removals = work.removals.iter().map(|removal| real_path(&removal.path));
    let packages = work.install.debian_packages(&binaries.chain(removals).collect());
    if !packages.is_empty() {
        let note = format_args!(
            "`dpkg --verify` will report changed files in {}; reinstalling those packages undoes this",
            comma_separated(packages)
        );
        work.notes.add(&work.install.path, NoteKind::Hint, note);
    }
}
