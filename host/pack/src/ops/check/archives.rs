//! Decoding every object of every archive, once, and comparing it with its label.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::{Error, Progress, Result, parallel};
use kpack_core::archive::{Entry, Scheme};
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_load::Archive;

use super::report::{Cause, CheckReport, Problem};
use crate::key::Key;
use crate::note::NoteKind;
use crate::targets::{TargetId, TargetKind};

/// The least that an object weighs in the work queue, which bounds how many archives are open.
const LEAST_WEIGHT: u64 = 16 << 20;

/// One entry of an archive, which is known by its real path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct EntryId {
    pub archive: PathBuf,
    pub key: String,
    pub target: String,
}

/// What is known of an object that a GPU should not be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// Its problem is in the report.
    Reported,
    /// Fine for direct users of an archive, but not for HIP.
    NotACodeObject,
}

/// Which code an archive has. A target that is only declared is left out.
#[derive(Default)]
pub(super) struct Contents {
    pub scheme: Scheme,
    pub targets: BTreeSet<String>,
    /// The targets for each kernel name.
    pub by_binary: HashMap<String, BTreeSet<String>>,
}

impl Contents {
    pub fn of(archive: &Archive) -> Self {
        let mut contents = Self { scheme: archive.index().scheme(), ..Self::default() };
        for entry in archive.index().entries() {
            contents.targets.insert(entry.target.to_owned());
            if let Some(key) = Key::parse(entry.key) {
                contents
                    .by_binary
                    .entry(key.name.to_owned())
                    .or_default()
                    .insert(entry.target.to_owned());
            }
        }
        contents
    }
}

#[derive(Default)]
pub(super) struct Archives {
    /// Of each archive that opened, by its real path.
    pub contents: BTreeMap<PathBuf, Contents>,
    pub flaws: HashMap<EntryId, Flaw>,
}

enum Verdict {
    Sound,
    NotACodeObject,
    /// This release cannot tell which GPU it is for.
    Unknown,
    Wrong(Problem),
}

fn size(entry: &Entry<'_>) -> u64 {
    entry.size.unwrap_or(0)
}

impl Archives {
    pub fn verify(
        paths: &BTreeSet<PathBuf>,
        threads: usize,
        progress: &Progress,
        report: &mut CheckReport,
    ) -> Result<Self> {
        let mut archives = Self::default();
        let mut total = 0_u64;
        let mut unchecked = Vec::new();
        for path in paths {
            let archive = match Archive::open(path) {
                Ok(archive) => archive,
                Err(error) => {
                    report.damaged(path, error)?;
                    continue;
                }
            };
            total = archive
                .index()
                .entries()
                .fold(total, |sum, entry| sum.saturating_add(size(&entry)));
            if !archive.index().header().has_checksum() {
                unchecked.push(path);
            }
            archives.contents.insert(path.clone(), Contents::of(&archive));
        }
        match unchecked[..] {
            [] => {}
            [only] => report.notes.about(
                only,
                NoteKind::NotExamined,
                "it has no checksums, so damage can go unseen",
            ),
            [first, ..] => {
                let note = format_args!(
                    "{} archives such as this have no checksums, so damage can go unseen",
                    unchecked.len()
                );
                report.notes.about(first, NoteKind::NotExamined, note);
            }
        }
        report.archives = paths.len();
        archives.decode_all(total, threads, progress, report)?;
        Ok(archives)
    }

    /// Opens the archives again one at a time, since there may be more of them than descriptors.
    fn decode_all(
        &mut self,
        total: u64,
        threads: usize,
        progress: &Progress,
        report: &mut CheckReport,
    ) -> Result<()> {
        let jobs = self.contents.keys().flat_map(|path| match Archive::open(path) {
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
        let mut done = 0_u64;
        let mut unknown = BTreeMap::new();
        parallel::map_in_order(
            threads,
            jobs,
            |(), (archive, id, size)| (examine(&archive, &id), id, size),
            |(verdict, id, size)| {
                report.objects += 1;
                match verdict? {
                    Verdict::Sound => {}
                    Verdict::Unknown => {
                        unknown.entry(id.target).or_insert(id.archive);
                    }
                    Verdict::NotACodeObject => {
                        self.flaws.insert(id, Flaw::NotACodeObject);
                    }
                    Verdict::Wrong(problem) => {
                        report.problems.push(problem.on(&id.target));
                        self.flaws.insert(id, Flaw::Reported);
                    }
                }
                done = done.saturating_add(size);
                progress.report(done, total)
            },
        )?;
        for (target, archive) in unknown {
            let note = format_args!(
                "this release cannot tell whether the code for {target} is for that GPU"
            );
            report.notes.add(&archive, NoteKind::NotExamined, note);
        }
        Ok(())
    }
}

fn examine(archive: &Archive, EntryId { key, target, .. }: &EntryId) -> Result<Verdict> {
    let object = check_chain(archive, key, target).and_then(|()| archive.fetch(key, target));
    object
        .and_then(|object| identify(&object, archive.path(), key, target))
        .or_else(|error| Problem::damaged(archive.path(), error).map(Verdict::Wrong))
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

fn identify(object: &[u8], archive: &Path, key: &str, target: &str) -> Result<Verdict> {
    let identity = match CodeObject::parse(object) {
        Ok(code) => code.identity(),
        Err(_) if TargetId::of_label(target).kind() == TargetKind::Spirv => {
            return Ok(Verdict::Sound);
        }
        Err(code_object::Error::NotACodeObject) => return Ok(Verdict::NotACodeObject),
        Err(code_object::Error::UnsupportedVersion(_)) => return Ok(Verdict::Unknown),
        Err(error) => return Err(Error::from(error).about(key)),
    };
    if identity.processor().is_none() {
        return Ok(Verdict::Unknown);
    }
    if Target::parse(target).is_ok_and(|gpu| identity.runs_on(&gpu)) {
        return Ok(Verdict::Sound);
    }
    let message = format!("{key} is labelled {target}, but its code is for {identity}");
    let hint = "the archive was built from the wrong file; build it again";
    Ok(Verdict::Wrong(Problem::new(archive, Cause::WrongCode, message, hint)))
}
