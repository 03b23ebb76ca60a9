//! What a plan will not do, though the options may seem to ask for it.

use kpack_base::{Refusal, Result};
use kpack_load::Archive;

use super::work::Work;
use crate::hip_runtime::HipRuntime;
use crate::note::NoteKind;
use crate::stripping::note_if_inside;
use crate::writer::WriteOptions;

/// `--debug-dir` keeps only the code that is packed. Other code must not be stripped in place.
pub(super) fn check_originals_are_kept(work: &mut Work) -> Result<()> {
    let Some(folder) = &work.options.debug_dir else { return Ok(()) };
    if let Some(output) = &work.options.output {
        note_if_inside(Some(folder), output, &mut work.notes);
    }
    let unpacked = work.tasks.iter().filter(|task| task.is_stripped_unpacked);
    let mut unkept = unpacked.map(|task| task.names[0].path()).chain(work.archives.iter().cloned());
    let Some(first) = unkept.next() else { return Ok(()) };
    let cause = "--debug-dir cannot keep the debug sections of files such as this, which are not packed now";
    if work.options.output.is_none() && !work.is_unpacked_wheel {
        let cause = format!("{cause}; write a copy with -o, or leave out --debug-dir");
        return Err(Refusal::WouldLoseCode.because(cause).in_file(first));
    }
    work.notes.about(&first, NoteKind::LeftOut, cause);
    Ok(())
}

/// A binary that is split already may have no shim, and so no loader for another scheme.
pub(super) fn note_kept_compression(work: &mut Work) -> Result<()> {
    if work.options.write == WriteOptions::default() {
        return Ok(());
    }
    for path in &work.survey.archives {
        if Archive::open(path)?.index().scheme() != work.options.write.scheme {
            let note = "archives such as this keep their compression; `kpack update --compression` changes it";
            work.notes.about(path, NoteKind::Unchanged, note);
            break;
        }
    }
    Ok(())
}

pub(super) fn note_needed_hip(work: &mut Work) {
    let Some(version) =
        work.options.compress.filter(|_| work.tasks.iter().any(|task| task.packed.is_none()))
    else {
        return;
    };
    let first = HipRuntime::first_to_read(version).unwrap_or_default();
    let too_old =
        HipRuntime::installed().filter(|runtime| !runtime.compressed_bundles().contains(&version));
    let but = too_old.map_or(String::new(), |runtime| format!(", and {runtime} is older"));
    work.notes.add(
        &work.input,
        NoteKind::Compatibility,
        format_args!("compressed bundles of version {version} need HIP {first} or later{but}"),
    );
}
