//! The archives and database files that lose code, and the links that go with them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::sys::Readers;
use kpack_base::{Progress, Result};
use kpack_install::json;
use kpack_install::verdict::Losses;
use kpack_install::{Found, Install, Kind, owner_of};
use kpack_load::Archive;
use serde::Serialize;

use crate::change::{Action, Change, Stage};
use crate::stripping::{Stripper, has_debug_sections};
use crate::writer::ArchiveReport;
use crate::writer::revision::Draft;

/// A file that loses some or all of its code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removal {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Whether it is deleted, or replaced by a smaller one.
    pub action: Action,
    /// The targets whose code goes.
    pub targets: Vec<String>,
    /// The bytes that this frees.
    pub bytes: u64,
    /// Whether it goes because no program of `--for` reaches it.
    #[serde(rename = "unreached")]
    pub is_unreached: bool,
}

/// Each removal. Links come first, so that a run that is stopped still knows them.
pub(super) fn removals(install: &Install, losses: &Losses) -> Result<Vec<Removal>> {
    let mut removals = Vec::new();
    let mut deleted = HashSet::new();
    for file in &install.files {
        let Some(lost) = losses.code.get(&file.real) else { continue };
        let mut targets = lost.clone();
        let mut action = Action::Delete;
        let is_unreached = losses.unreached.contains(&file.real);
        if file.database.is_none() && !is_unreached {
            if file.kind != Kind::Archive {
                continue;
            }
            targets.clear();
            for (owner, labels) in install.archive(&file.real)?.owners() {
                for label in labels {
                    if losses.leaves_entry(&file.real, owner, label) {
                        action = Action::Replace;
                    } else {
                        targets.insert(label.to_owned());
                    }
                }
            }
        }
        if action == Action::Delete {
            deleted.insert(&*file.real);
        }
        if !targets.is_empty() || is_unreached {
            removals.push(Removal {
                path: file.path(),
                action,
                targets: Vec::from_iter(targets),
                bytes: file.len,
                is_unreached,
            });
        }
    }
    let dangling = install.files.iter().filter_map(|link| {
        let end = install.find(install.end_of(link)?)?;
        let files = || [end].into_iter().chain(install.inside(end)).filter(|file| file.is_file());
        let is_unreached = files().next().is_some_and(|file| losses.unreached.contains(&file.real));
        let may_go = end.is_file() || link.database.is_some() || is_unreached;
        let is_left_empty = may_go && files().all(|file| deleted.contains(&*file.real));
        let lost = files().take_while(|_| is_left_empty).flat_map(|file| &losses.code[&file.real]);
        let targets = Vec::from_iter(BTreeSet::from_iter(lost.cloned()));
        (!targets.is_empty() || (is_left_empty && is_unreached)).then(|| Removal {
            path: link.path(),
            action: Action::Delete,
            targets,
            bytes: 0,
            is_unreached,
        })
    });
    Ok(dangling.chain(removals).collect())
}

/// Rewrites archives with only the code that stays.
pub(super) struct Shrinker<'a> {
    pub losses: &'a Losses,
    pub stripper: &'a Stripper,
    pub threads: usize,
    pub progress: Progress,
}

impl Shrinker<'_> {
    fn draft(&self, file: &Found, archive: &Archive) -> Result<Draft> {
        let index = archive.index();
        Draft::of_archive(
            archive,
            |entry| self.losses.leaves_entry(&file.real, owner_of(entry.key, index), entry.target),
            None,
        )
    }

    /// Whether it is to be stripped, and some of the code that stays has debug sections.
    pub fn strips(&self, file: &Found) -> Result<bool> {
        if !self.stripper.is_on() {
            return Ok(false);
        }
        let archive = Archive::open(file.path())?;
        for entry in self.draft(file, &archive)?.entries {
            self.progress.check()?;
            if has_debug_sections(&archive.fetch(&entry.key, &entry.target)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Rewrites the archive `file`, or writes its smaller copy to `copy`.
    pub fn shrink(
        &self,
        change: &mut Change,
        file: &Found,
        copy: Option<&Path>,
    ) -> Result<ArchiveReport> {
        let archive = Archive::open(file.path())?;
        let draft = Draft { stripper: self.stripper.clone(), ..self.draft(file, &archive)? };
        let Some(copy) = copy else {
            return draft.replace(change, &archive, None, self.threads, &self.progress);
        };
        let output = change.create(copy, Readers::NONE)?;
        let (writer, report) = draft.revise(output, &archive, self.threads, &self.progress)?;
        let mut output = writer.into_output();
        output.make_like(archive.input.metadata())?;
        change.add(output, Stage::Needed)?;
        Ok(ArchiveReport { path: copy.to_owned(), ..report })
    }
}
