//! Adding, replacing and removing an archive's entries, and recompressing it.

use std::path::Path;

use kpack_base::{Error, ErrorKind, InFile, Progress, Refusal, Result};
use kpack_core::archive::{Entry, Scheme};
use kpack_install::Install;
use kpack_install::targets::{Reach, Selection, TargetId};
use kpack_load::Archive;

use crate::change::{Action, Guard, Plan, Records, Stage};
use crate::flags::{SharedFlag, schemes};
use crate::stripping::Stripper;
use crate::writer::revision::{Draft, NewEntry};
use crate::writer::{ArchiveReport, ManifestOptions, NewObject, WriteOptions};

/// What to [`update`]. Setting `scheme`, `level` or `plain` recompresses every entry.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", |flag| flag.value_parser(Selection::parser(Reach::Exactly))))]
#[command(mut_arg("targets", |flag| flag.help("The targets that --remove is about").requires("remove")))]
#[non_exhaustive]
pub struct UpdateOptions {
    /// Entries that the archive must not have yet.
    #[arg(skip)]
    pub add: Vec<NewObject>,
    /// Entries that it must have.
    #[arg(skip)]
    pub replace: Vec<NewObject>,
    /// Remove a key: for every target, or for those of --target.
    #[arg(long, value_name = "KEY")]
    pub remove: Vec<String>,
    /// The targets that `remove` is about. The default is all.
    #[command(flatten)]
    pub remove_from: Selection,
    /// Remove every key of these targets.
    #[arg(long = "remove-target", value_name = "T,...")]
    #[arg(value_parser = Selection::parser(Reach::Exactly))]
    pub remove_targets: Vec<Selection>,
    /// Another way to store objects.
    #[arg(id = "compression", long, value_name = "COMPRESSION", ignore_case = true)]
    #[arg(value_parser = schemes())]
    pub scheme: Option<Scheme>,
    /// The zstd level, 1 to 22. The default is 3, or 9 for dense.
    #[arg(level())]
    pub level: Option<i32>,
    /// Write AMD's plain layout, without checksums, stamps, frame offsets, sharing or alignment.
    #[arg(long)]
    pub plain: bool,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// Also write a manifest. Alone, it leaves the archive as it is.
    #[command(flatten)]
    pub manifest: Option<ManifestOptions>,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// Replaces an archive, in one step, with a changed version of itself.
///
/// ```
/// use kpack_host::ops::{Reach, Selection, UpdateOptions, update};
///
/// # let folder = tempfile::tempdir()?;
/// # let archive = folder.path().join("a.kpack");
/// # std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/archives/test_zstd.kpack"), &archive)?;
/// let mut options = UpdateOptions::default();
/// options.remove_targets = vec![Selection::parse(&["gfx1101"], Reach::Exactly)?];
/// assert_eq!(update(&archive, &options)?.objects, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn update(archive: &Path, options: &UpdateOptions) -> Result<ArchiveReport> {
    plan_update(archive, options)?.run()
}

/// Plans an [`update`].
pub fn plan_update(path: &Path, options: &UpdateOptions) -> Result<Plan<ArchiveReport>> {
    let archive = Archive::open(path)?;
    let mut guard = Guard::new(options.force, &options.progress);
    if let Some(manifest) = &options.manifest {
        manifest.declare(path, &mut guard)?;
    }
    let recompression = options.recompression(&archive).in_file(path)?;
    let has_edits = !(options.add.is_empty()
        && options.replace.is_empty()
        && options.remove.is_empty()
        && options.remove_targets.is_empty());
    let options = options.clone();
    if has_edits || options.strip_debug || recompression.is_some() {
        let draft = options.draft(&archive, recompression, &mut guard).in_file(path)?;
        guard.changes(path, Action::Replace);
        guard.updates(Records::of(&Install::as_it_lies(path, 1, &options.progress)?, None)?);
        return guard.approve(move |change| {
            draft.replace(
                change,
                &archive,
                options.manifest.as_ref(),
                options.threads,
                &options.progress,
            )
        });
    }
    let nothing = || {
        Error::new(ErrorKind::InvalidArgument, "there is nothing to do; see `kpack update --help`")
    };
    let manifest = options.manifest.ok_or_else(nothing)?;
    guard.approve(move |change| {
        manifest.write(change, &archive, Stage::Main)?;
        let objects = archive.index().entries().len();
        Ok(ArchiveReport {
            path: archive.path().to_owned(),
            objects,
            bytes: archive.input.len(),
            ..Default::default()
        })
    })
}

fn absent(what: String) -> Error {
    Error::new(ErrorKind::KernelNotFound, format!("it has no {what}"))
}

impl UpdateOptions {
    fn recompression(&self, archive: &Archive) -> Result<Option<WriteOptions>> {
        let scheme = self.scheme.unwrap_or(archive.index().scheme());
        if self.level.is_some() && !matches!(scheme, Scheme::Zstd | Scheme::Dense) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "--level is for zstd and dense; add --compression zstd",
            ));
        }
        let is_asked_for = self.scheme.is_some() || self.level.is_some() || self.plain;
        Ok(is_asked_for.then_some(WriteOptions { scheme, level: self.level, plain: self.plain }))
    }

    fn draft(
        &self,
        archive: &Archive,
        recompression: Option<WriteOptions>,
        guard: &mut Guard,
    ) -> Result<Draft> {
        let has_target =
            |entry: &Entry<'_>, target: &TargetId| TargetId::of_label(entry.target) == *target;
        let has_key = |entry: &Entry<'_>, key: &String| {
            entry.key == key && self.remove_from.includes_label(entry.target)
        };
        let removed_targets = || self.remove_targets.iter().flat_map(Selection::targets);
        let entries = || archive.index().entries();
        if let Some(key) =
            self.remove.iter().find(|key| !entries().any(|entry| has_key(&entry, key)))
        {
            return Err(absent(format!("entry {key} to remove")));
        }
        if let Some(target) =
            removed_targets().find(|target| !entries().any(|entry| has_target(&entry, target)))
        {
            return Err(absent(format!("code for {target} to remove")));
        }
        let stays = |entry: &Entry<'_>| {
            !self.remove.iter().any(|key| has_key(entry, key))
                && !removed_targets().any(|target| has_target(entry, target))
        };
        let mut draft = Draft::of_archive(archive, stays, recompression)?;
        draft.stripper = Stripper::new(self.strip_debug);
        for object in &self.replace {
            let new = NewEntry::of_file(object, guard)?;
            let missing =
                || absent(format!("entry {} for {} to replace; use --add", new.key, new.target));
            let old = find(&mut draft, &new).ok_or_else(missing)?;
            old.size = new.size;
            old.origin = new.origin;
        }
        for object in &self.add {
            let new = NewEntry::of_file(object, guard)?;
            if find(&mut draft, &new).is_some() {
                let cause = format!("it has {} for {}; use --replace", new.key, new.target);
                return Err(Refusal::WouldLoseCode.because(cause));
            }
            draft.entries.push(new);
        }
        Ok(draft)
    }
}

fn find<'a>(draft: &'a mut Draft, new: &NewEntry) -> Option<&'a mut NewEntry> {
    draft.entries.iter_mut().find(|old| old.key == new.key && old.target == new.target)
}
