//! Decoding every object of every archive, once, and holding it against its label.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::{Error, Progress, Result, parallel};
use kpack_core::archive::Entry;
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_load::Archive;

use super::{Cause, Problem, Report};

/// What is known of an object that a GPU should not be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// Its problem is in the report.
    Reported,
    /// Fine for direct users of an archive, but not for HIP.
    NotACodeObject,
}

#[derive(Default)]
pub(super) struct Verified {
    /// Each archive that opened, by its real path, with the kernel names in its keys.
    pub kernel_names: BTreeMap<PathBuf, BTreeSet<String>>,
    /// By archive, key and target.
    pub flaws: HashMap<(PathBuf, String, String), Flaw>,
}

enum Finding {
    Sound,
    NotACodeObject,
    /// This release cannot tell which GPU it is for.
    Unknown,
    Wrong(Problem),
}

pub(super) fn verify(
    paths: &BTreeSet<PathBuf>,
    threads: usize,
    progress: &Progress,
    report: &mut Report,
) -> Result<Verified> {
    let (mut verified, mut total) = (Verified::default(), 0_u64);
    for path in paths {
        match Archive::open(path) {
            Ok(archive) => {
                let names = archive.keys().into_iter().filter_map(|key| key.rsplit_once('#'));
                verified
                    .kernel_names
                    .insert(path.clone(), names.map(|it| it.0.to_owned()).collect());
                total =
                    archive.index().entries().fold(total, |sum, it| sum.saturating_add(size(&it)));
                if !archive.index().header().has_checksum() {
                    report.notes.push(format!(
                        "{}: it has no checksums, so damage can go unseen",
                        path.display()
                    ));
                }
            }
            Err(error) => report.problems.push(Problem::damaged(path, &error)),
        }
    }
    report.archives = paths.len();
    // Opened again one at a time, since there may be more archives than descriptors.
    let jobs = verified.kernel_names.keys().flat_map(|path| match Archive::open(path) {
        Ok(archive) => {
            let job = |it: Entry<'_>| {
                // The floor bounds how many archives are open at once.
                Ok((
                    (archive.clone(), it.key.to_owned(), it.target.to_owned()),
                    size(&it).max(2 << 20),
                ))
            };
            archive.index().entries().map(job).collect()
        }
        Err(error) => vec![Err(error)],
    });
    let (mut done, mut unknown) = (0, BTreeSet::new());
    parallel::map_in_order(
        threads,
        jobs,
        |(), (archive, key, target)| {
            let (bytes, finding) = examine(&archive, &key, &target);
            (bytes, finding, (archive.path().to_owned(), key, target))
        },
        |(bytes, finding, object)| {
            report.objects += 1;
            done += bytes;
            progress.report(done, total);
            match finding {
                Finding::Sound => {}
                Finding::Unknown => drop(unknown.insert(object.2)),
                Finding::NotACodeObject => {
                    verified.flaws.insert(object, Flaw::NotACodeObject);
                }
                Finding::Wrong(problem) => {
                    report.problems.push(Problem { target: Some(object.2.clone()), ..problem });
                    verified.flaws.insert(object, Flaw::Reported);
                }
            }
            Ok(())
        },
    )?;
    let unsure =
        |target| format!("this release cannot tell whether the code for {target} is for that GPU");
    report.notes.extend(unknown.into_iter().map(unsure));
    Ok(verified)
}

/// Of the archives that open. A target that is declared, but has no code at all, is left out.
pub(super) fn targets_with_code<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> BTreeSet<String> {
    let mut targets = BTreeSet::new();
    for archive in paths.into_iter().filter_map(|path| Archive::open(path).ok()) {
        targets.extend(archive.index().entries().map(|entry| entry.target.to_owned()));
    }
    targets
}

fn size(entry: &Entry<'_>) -> u64 {
    entry.size.unwrap_or(0)
}

fn examine(archive: &Archive, key: &str, target: &str) -> (u64, Finding) {
    match check_chain(archive, key, target).and_then(|()| archive.fetch(key, target)) {
        Ok(object) => (object.len() as u64, identify(&object, archive.path(), key, target)),
        Err(error) => (0, Finding::Wrong(Problem::damaged(archive.path(), &error))),
    }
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

fn identify(object: &[u8], archive: &Path, key: &str, target: &str) -> Finding {
    // The ELF flags do not tell the strict variant from the plain one.
    let label = target.replace("-strict", "");
    let identity = match CodeObject::parse(object) {
        Ok(code) => code.identity(),
        Err(_) if target.contains("spirv") => return Finding::Sound,
        Err(code_object::Error::NotACodeObject) => return Finding::NotACodeObject,
        Err(code_object::Error::UnsupportedVersion(_)) => return Finding::Unknown,
        Err(error) => {
            return Finding::Wrong(Problem::damaged(archive, &Error::from(error).about(key)));
        }
    };
    if identity.processor().is_none() {
        return Finding::Unknown;
    }
    if Target::parse(&label).is_ok_and(|gpu| identity.runs_on(&gpu)) {
        return Finding::Sound;
    }
    let message = format!("{key} is labelled {target}, but its code is for {identity}");
    let hint = "the archive was built from the wrong file; build it again";
    Finding::Wrong(Problem::new(archive, Cause::WrongCode, message, hint))
}
