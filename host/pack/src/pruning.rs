//! Which archives and database files of a tree some GPUs do not need, and removing them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{InFile, Progress, Refusal, Result};
use kpack_load::Archive;
use serde::Serialize;

use crate::guard::Guard;
use crate::json;
use crate::note::{NoteKind, Notes, comma_separated};
use crate::plan::Action;
use crate::scan::Kind;
use crate::scan::handlers::{database_serves, database_target};
use crate::scan::inventory::Stock;
use crate::targets::{Reach, Selection, TargetId, TargetKind};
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
}

/// A symbolic link that leads somewhere.
struct Link {
    path: PathBuf,
    leads_to: PathBuf,
    /// What its own name is for, if that is a database's.
    target: Option<TargetId>,
}

pub(crate) struct Pruning {
    tree: PathBuf,
    /// As the user named them.
    named: Selection,
    keep: Selection,
    pub removals: Vec<Removal>,
    links: Vec<Link>,
    in_archives: BTreeSet<TargetId>,
    /// In databases, and in the files that are slimmed.
    elsewhere: BTreeSet<TargetId>,
    /// Whether other files than `removals` lose code.
    has_other_losses: bool,
    archives_lose_code: bool,
}

impl Pruning {
    pub fn new(tree: &Path, named: &Selection) -> Self {
        // Whoever keeps a generic target has one of its GPUs, which needs its own databases.
        let generics = named.targets().iter().filter(|target| target.kind() == TargetKind::Generic);
        let gpus = named.targets().iter().cloned().chain(generics.flat_map(TargetId::known_gpus));
        Self {
            tree: tree.to_owned(),
            named: named.clone(),
            keep: Selection::new(gpus, Reach::Loadable),
            removals: Vec::new(),
            links: Vec::new(),
            in_archives: BTreeSet::new(),
            elsewhere: BTreeSet::new(),
            archives_lose_code: false,
            has_other_losses: false,
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.keep
    }

    /// Only code that is certainly for other GPUs goes. SPIR-V, for one, may serve any.
    pub fn keeps(&self, label: &str) -> bool {
        let target = TargetId::of_label(label);
        matches!(target.kind(), TargetKind::Spirv | TargetKind::Other)
            || self.keep.includes(&target)
    }

    /// Takes note of an archive, a database file or a link. Returns false for any other file.
    pub fn add(&mut self, stock: &Stock<'_>) -> bool {
        let path = stock.found.path();
        let is_archive = stock.database.is_none() && stock.found.kind == Kind::Archive;
        let labels = || stock.targets.keys().map(|label| TargetId::of_label(label));
        if let Kind::Symlink(_) = stock.found.kind {
            self.add_link(path);
            return true;
        } else if is_archive {
            self.in_archives.extend(labels());
        } else if stock.database.is_some() {
            self.elsewhere.extend(labels());
        } else {
            return false;
        }
        let readers = |label: &str| {
            let reads = |gpu: &&TargetId| {
                stock
                    .database
                    .is_some_and(|name| database_serves(name, &TargetId::of_label(label), gpu))
            };
            Vec::from_iter(self.keep.targets().iter().filter(reads).cloned())
        };
        let is_read = |label: &str| !readers(label).is_empty();
        let strict_readers: Vec<_> = stock
            .targets
            .keys()
            .flat_map(|label| readers(label))
            .filter(|gpu| gpu.without_strict() != *gpu)
            .collect();
        let going: Vec<_> = stock
            .targets
            .keys()
            .filter(|label| !self.keeps(label) && !is_read(label))
            .cloned()
            .collect();
        self.elsewhere.extend(strict_readers);
        if going.is_empty() {
            return true;
        }
        self.archives_lose_code |= is_archive;
        let (action, bytes) = if going.len() == stock.targets.len() {
            (Action::Delete, path.metadata().map_or(0, |file| file.len()))
        } else {
            (Action::Replace, going.iter().map(|label| stock.targets[label]).sum())
        };
        self.removals.push(Removal { path, action, targets: going, bytes });
        true
    }

    fn add_link(&mut self, path: PathBuf) {
        let Ok(leads_to) = path.canonicalize() else { return };
        let place =
            real_path(path.parent().unwrap_or(&path)).join(path.file_name().unwrap_or_default());
        let target =
            database_target(&place, leads_to.is_dir()).map(|label| TargetId::of_label(&label));
        self.elsewhere.extend(target.clone());
        self.links.push(Link { path, leads_to, target });
    }

    /// Takes note of a file that the caller will slim, or leave whole.
    pub fn add_slimmed(&mut self, stock: &Stock<'_>) {
        self.elsewhere.extend(stock.targets.keys().map(|label| TargetId::of_label(label)));
        self.has_other_losses |= !stock.targets.keys().all(|label| self.keeps(label));
    }

    /// Whether the tree has no archive and no database.
    pub fn is_empty(&self) -> bool {
        self.in_archives.is_empty() && self.elsewhere.is_empty()
    }

    /// Completes the plan, once every file has been added. A slip in a target's name must not
    /// cost the code that was meant, so it refuses to leave no kept GPU any.
    pub fn settle(&mut self, notes: &mut Notes) -> Result<()> {
        self.follow_links();
        if self.is_empty() {
            return Ok(());
        }
        let everywhere: BTreeSet<_> = self.in_archives.union(&self.elsewhere).cloned().collect();
        // A database for the GPU does not make up for the libraries' own code.
        let present = if self.archives_lose_code
            && self.unserved(&self.in_archives).len() == self.named.targets().len()
        {
            &self.in_archives
        } else {
            &everywhere
        };
        let unserved = self.unserved(present);
        let is_unknown_gpu = |gpu: &&TargetId| gpu.known_gpus().is_empty();
        let names = comma_separated(&unserved);
        if (unserved.len() == self.named.targets().len() || unserved.iter().any(is_unknown_gpu))
            && (self.has_other_losses || !self.removals.is_empty())
        {
            let cause = format!(
                "there is no code for {names}, only for {}; nothing was deleted",
                comma_separated(present)
            );
            return Err(Refusal::WouldLoseCode.because(cause).in_file(&self.tree));
        }
        if !unserved.is_empty() {
            notes.add(&self.tree, NoteKind::NoCode, format_args!("there is no code for {names}"));
        }
        Ok(())
    }

    fn unserved(&self, present: &BTreeSet<TargetId>) -> Vec<&TargetId> {
        self.named.targets().iter().filter(|gpu| !gpu.has_code_in(present.iter())).collect()
    }

    /// Spares what a kept GPU reaches through a link, and adds the links that would dangle.
    fn follow_links(&mut self) {
        let links = std::mem::take(&mut self.links);
        let is_needed =
            |link: &&Link| link.target.as_ref().is_some_and(|target| self.keeps(target.as_str()));
        let needed: BTreeSet<_> =
            links.iter().filter(is_needed).map(|link| &*link.leads_to).collect();
        self.removals.retain(|removal| {
            !real_path(&removal.path).ancestors().any(|above| needed.contains(above))
        });
        let deleted = self.removals.iter().filter(|removal| removal.action == Action::Delete);
        let deleted: BTreeMap<_, _> =
            deleted.map(|removal| (real_path(&removal.path), removal.targets.clone())).collect();
        let dangling = links.into_iter().filter_map(|Link { path, leads_to, .. }| {
            Some(Removal {
                path,
                action: Action::Delete,
                targets: deleted.get(&leads_to)?.clone(),
                bytes: 0,
            })
        });
        // They go first, so that a run that is stopped still knows them.
        self.removals.splice(..0, dangling);
    }

    pub fn declare(&self, guard: &mut Guard) {
        self.removals.iter().for_each(|removal| guard.changes(&removal.path, removal.action));
    }

    /// A dry run only finds out what shrinking would free.
    pub fn run(
        &mut self,
        dry_run: bool,
        threads: usize,
        progress: &Progress,
    ) -> Result<Vec<ArchiveReport>> {
        let mut rewritten = Vec::new();
        for at in 0..self.removals.len() {
            progress.check()?;
            let path = self.removals[at].path.clone();
            match (self.removals[at].action, dry_run) {
                (Action::Delete, true) => {}
                (Action::Delete, false) => self.delete(&path)?,
                (_, true) => {
                    let scratch = tempfile::tempdir()?;
                    let copy = scratch.path().join("copy.kpack");
                    fs::copy(&path, &copy).in_file(&path)?;
                    self.shrink(at, &copy, threads, progress)
                        .map_err(|error| error.with_path(path))?;
                }
                (_, false) => rewritten.push(self.shrink(at, &path, threads, progress)?),
            }
        }
        Ok(rewritten)
    }

    /// Takes the code for other GPUs out of the archive of a removal, or its copy, at `path`.
    pub fn shrink(
        &mut self,
        removal: usize,
        path: &Path,
        threads: usize,
        progress: &Progress,
    ) -> Result<ArchiveReport> {
        let archive = Archive::open(path)?;
        let report = Draft::of_archive(&archive, |entry| self.keeps(entry.target), None)?
            .replace(&archive, None, threads, progress)?;
        // Objects may share bytes, so what they take does not tell what goes with them.
        self.removals[removal].bytes = archive.input.len().saturating_sub(report.bytes);
        Ok(report)
    }

    fn delete(&self, file: &Path) -> Result<()> {
        fs::remove_file(file).in_file(file)?;
        // A database's folder for a GPU must not outlast its files. Others fail, being not empty.
        let mut folders = file
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.tree) && *folder != self.tree);
        let _ = folders.try_for_each(fs::remove_dir);
        Ok(())
    }
}
