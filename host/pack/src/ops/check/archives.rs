//! Decoding every object of every archive, once, and comparing it with its label.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::{Error, Progress, Result, parallel};
use kpack_core::archive::Entry;
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_install::Install;
use kpack_install::note::NoteKind;
use kpack_install::outcome::EntryId;
use kpack_install::targets::{TargetId, TargetKind};
use kpack_load::Archive;

use super::report::{Cause, CheckReport, Problem};

/// The least that an object weighs in the work queue, which bounds how many archives are open.
const LEAST_WEIGHT: u64 = 16 << 20;

/// What is known of an object that a GPU should not be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// Its problem is in the report.
    Reported,
    /// Fine for direct users of an archive, but not for HIP.
    NotACodeObject,
}

pub(super) type Flaws = HashMap<EntryId, Flaw>;

enum Finding {
    Sound,
    NotACodeObject,
    /// This release cannot tell which GPU it is for.
    Unknown,
    Wrong(Problem),
}

fn size(entry: &Entry<'_>) -> u64 {
    entry.size.unwrap_or(0)
}

pub(super) fn verify(
    install: &Install,
    paths: &BTreeSet<PathBuf>,
    threads: usize,
    progress: &Progress,
    report: &mut CheckReport,
) -> Result<Flaws> {
    let mut opened = Vec::new();
    let mut total = 0_u64;
    let mut unchecked = Vec::new();
    for path in paths {
        match install.archive(path) {
            Ok(archive) => {
                let index = &archive.catalog.index;
                total = index.entries().fold(total, |sum, entry| sum.saturating_add(size(&entry)));
                if !index.header().has_checksum() {
                    unchecked.push(path);
                }
                opened.push(path);
            }
            Err(error) => report.damaged(path, error)?,
        }
    }
    if let Some(first) = unchecked.first() {
        let subject = match unchecked.len() {
            1 => "it has".to_owned(),
            count => format!("{count} archives such as this have"),
        };
        let note = format_args!("{subject} no checksums, so damage can go unseen");
        report.notes.about(first, NoteKind::NotExamined, note);
    }
    report.archives = paths.len();
    // There may be more archives than descriptors, so each is opened when its turn comes.
    let jobs = opened.into_iter().flat_map(|path| match install.open_archive(path) {
        Ok(archive) => {
            let job = |entry: Entry<'_>| {
                let id = EntryId {
                    archive: path.clone(),
                    key: entry.key.to_owned(),
                    target: entry.target.to_owned(),
                };
                let share = LEAST_WEIGHT / archive.index().entries().len() as u64;
                Ok(((archive.clone(), id, size(&entry)), size(&entry).max(share).max(2 << 20)))
            };
            archive.index().entries().map(job).collect()
        }
        Err(error) => vec![Err(error)],
    });
    let mut flaws = Flaws::new();
    let mut done = 0_u64;
    let mut unknown = BTreeMap::new();
    parallel::map_in_order(
        threads,
        jobs,
        |(), (archive, id, size)| (examine(&archive, &id), id, size),
        |(examined, id, size)| {
            report.objects += 1;
            match examined? {
                Finding::Sound => {}
                Finding::Unknown => {
                    unknown.entry(id.target).or_insert(id.archive);
                }
                Finding::NotACodeObject => {
                    flaws.insert(id, Flaw::NotACodeObject);
                }
                Finding::Wrong(problem) => {
                    report.problems.push(problem.on(&id.target));
                    flaws.insert(id, Flaw::Reported);
                }
            }
            done = done.saturating_add(size);
            progress.report(done, total)
        },
    )?;
    for (target, archive) in unknown {
        let note =
            format_args!("this release cannot tell whether the code for {target} is for that GPU");
        report.notes.add(&archive, NoteKind::NotExamined, note);
    }
    Ok(flaws)
}

fn examine(archive: &Archive, EntryId { key, target, .. }: &EntryId) -> Result<Finding> {
    let object = check_chain(archive, key, target).and_then(|()| archive.fetch(key, target));
    object
        .and_then(|object| identify(&object, archive.path(), key, target))
        .or_else(|error| Problem::damaged(archive.path(), error).map(Finding::Wrong))
}

/// We go by an entry's frame offset and AMD's loader by the chain, so the two must agree.
fn check_chain(archive: &Archive, key: &str, target: &str) -> Result<()> {
    let Some(Entry { ordinal, frame: Some(frame), .. }) = archive.index().find(key, target) else {
        return Ok(());
    };
    if archive.catalog.chained_frame(ordinal, &archive.input)? != Some(frame) {
        let cause = format!(
            "{key} for {target}: the chain of frames, which AMD's loader walks, is damaged"
        );
        return Err(Error::malformed(cause));
    }
    Ok(())
}

fn identify(object: &[u8], archive: &Path, key: &str, target: &str) -> Result<Finding> {
    let identity = match CodeObject::parse(object) {
        Ok(code) => code.identity(),
        Err(_) if TargetId::of_label(target).kind() == TargetKind::Spirv => {
            return Ok(Finding::Sound);
        }
        Err(code_object::Error::NotACodeObject) => return Ok(Finding::NotACodeObject),
        Err(code_object::Error::UnsupportedVersion(_)) => return Ok(Finding::Unknown),
        Err(error) => return Err(Error::from(error).about(key)),
    };
    if identity.processor().is_none() {
        return Ok(Finding::Unknown);
    }
    if Target::parse(target).is_ok_and(|gpu| identity.runs_on(&gpu)) {
        return Ok(Finding::Sound);
    }
    let message = format!("{key} is labelled {target}, but its code is for {identity}");
    let hint = "the archive was built from the wrong file; build it again";
    Ok(Finding::Wrong(Problem::new(archive, Cause::WrongCode, message, hint)))
}
