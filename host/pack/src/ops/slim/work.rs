//! Carrying the plan out, one file at a time.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::write_link;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};

use super::options::{SlimOptions, SlimReport, SlimmedFile};
use crate::mirror::{self, Mirror};
use crate::note::{NoteKind, Notes};
use crate::plan::Action;
use crate::pruning::Removal;
use crate::records::Records;
use crate::rewriting;
use crate::scan::Found;
use crate::slimming::archives::ArchiveStripper;
use crate::slimming::pack::PackedBinary;
use crate::slimming::rebundle::Rebundler;
use crate::slimming::survey::Survey;
use crate::stripping::{Stripped, Stripper};

/// One file to rewrite.
pub(super) struct Task {
    /// Its hard links in the tree.
    pub names: Vec<Found>,
    pub dropped_targets: Vec<String>,
    pub packed: Option<PackedBinary>,
    pub is_stripped_unpacked: bool,
}

pub(super) struct Work {
    pub input: PathBuf,
    /// Whether `input` is only a copy, so that changing it loses nothing.
    pub is_unpacked_wheel: bool,
    pub options: SlimOptions,
    pub survey: Survey,
    pub records: Records,
    pub tasks: Vec<Task>,
    /// For a copy of the tree: what goes there as it is.
    pub copies: Vec<Found>,
    /// The archives to strip.
    pub archives: Vec<PathBuf>,
    /// Counts what is stripped in all files.
    pub stripper: Stripper,
    pub notes: Notes,
}

/// Whether an error is about what a file holds. Such a file stays whole, so nothing is lost.
pub(super) fn can_pass_over(error: &Error) -> bool {
    error.kind() == ErrorKind::Refused && error.refusal() != Some(Refusal::Busy)
}

impl Work {
    /// Where a file of the input is in the result.
    pub fn destination(&self, file: &Path) -> PathBuf {
        let Some(output) = &self.options.output else {
            return if file == self.input { real_path(file) } else { file.to_owned() };
        };
        let root = if self.input.is_dir() {
            &self.input
        } else {
            self.input.parent().unwrap_or(&self.input)
        };
        output.join(file.strip_prefix(root).unwrap_or(file))
    }

    pub fn rebundler(&self) -> Rebundler<'_> {
        let SlimOptions { compress, drop_signature, threads, ref progress, .. } = self.options;
        // It counts apart, since its file may yet be left whole.
        let stripper = Stripper::new(self.options.strip_debug);
        Rebundler {
            pruning: &self.survey.pruning,
            compress,
            stripper,
            drop_signature,
            threads,
            progress,
        }
    }

    pub fn removal(&self, path: &Path) -> Option<&Removal> {
        self.survey.pruning.removals.iter().find(|removal| removal.path == path)
    }

    pub fn run(mut self) -> Result<SlimReport> {
        let mut mirror = Mirror::default();
        let shrunk = self.survey.pruning.removals.iter().filter(|it| it.action == Action::Replace);
        let changed = shrunk.map(|removal| &removal.path).chain(&self.archives);
        let with_size = |path: &PathBuf| Ok((path.clone(), path.metadata().in_file(path)?.len()));
        let archive_sizes = changed.map(with_size).collect::<Result<BTreeMap<_, _>>>()?;
        self.prune_or_copy(&mut mirror)?;
        let tasks = std::mem::take(&mut self.tasks);
        let size = |task: &Task| task.names[0].path().metadata().map_or(0, |file| file.len());
        let total = tasks.iter().map(size).sum();
        let mut done = 0;
        let mut files = Vec::new();
        let mut rewritten = HashSet::new();
        let mut shims = HashSet::new();
        let mut has_outside_links = false;
        for mut task in tasks {
            let bytes_before = size(&task);
            has_outside_links |= self.options.output.is_none()
                && task.names[0]
                    .path()
                    .metadata()
                    .is_ok_and(|file| kpack_base::sys::link_count(&file) > task.names.len() as u64);
            let bytes_after = match task.packed.take() {
                Some(packed) => Some((true, self.pack(&task, packed, &mut shims, &mut mirror)?)),
                None => self.rebundle(&task, &mut mirror)?.map(|bytes| (false, bytes)),
            };
            if let Some((packed, bytes_after)) = bytes_after {
                rewritten.extend(
                    task.names.iter().map(|name| real_path(&self.destination(&name.path()))),
                );
                files.push(SlimmedFile {
                    path: task.names[0].path(),
                    packed,
                    dropped_targets: task.dropped_targets,
                    bytes_before,
                    bytes_after,
                });
            }
            done += bytes_before;
            self.options.progress.report(done, total)?;
        }
        for (path, bytes) in archive_sizes {
            rewritten.insert(real_path(&self.destination(&path)));
            files.push(self.finish_archive(path, bytes)?);
        }
        if !self.options.dry_run {
            self.update_records(&rewritten)?;
            mirror.finish()?;
        }
        if has_outside_links {
            self.notes.about(
                &self.input,
                NoteKind::Unchanged,
                "hard links from outside, as in a cache, keep some originals and their space",
            );
        }
        let packed = files.iter().filter(|file| file.packed);
        if packed.clone().map(|file| file.bytes_after).sum::<u64>()
            > packed.map(|file| file.bytes_before).sum()
        {
            self.notes.add(&self.input, NoteKind::Layout, "packing makes these binaries larger, since each folder gets a copy of the shim; leave out --pack");
        }
        let removals = self.survey.pruning.removals;
        let bytes_before = files
            .iter()
            .map(|file| file.bytes_before)
            .chain(removals.iter().filter(|it| it.action == Action::Delete).map(|it| it.bytes))
            .sum();
        let bytes_after = files.iter().map(|file| file.bytes_after).sum();
        Ok(SlimReport {
            dry_run: self.options.dry_run,
            wheel: None,
            files,
            removals,
            bytes_before,
            bytes_after,
            stripped: self.stripper.report(&self.input, &mut self.notes),
            notes: self.notes,
        })
    }

    /// Deleting comes first, since it frees space for the rest.
    fn prune_or_copy(&mut self, mirror: &mut Mirror) -> Result<()> {
        let SlimOptions { ref output, dry_run, threads, ref progress, .. } = self.options;
        let progress = progress.only_cancelling();
        let Some(output) = output.as_ref().filter(|_| !dry_run) else {
            return self.survey.pruning.run(dry_run, threads, &progress).map(drop);
        };
        mirror::make_root(&self.input, output)?;
        for found in &self.copies {
            progress.check()?;
            mirror.copy(found, &self.destination(&found.path()))?;
        }
        for at in 0..self.survey.pruning.removals.len() {
            let Removal { path, action, .. } = &self.survey.pruning.removals[at];
            if *action == Action::Replace {
                let copy = self.destination(path);
                self.survey.pruning.shrink(at, &copy, threads, &progress)?;
            }
        }
        Ok(())
    }

    /// Strips an archive that needs it. `bytes_before` is its size before it was pruned.
    fn finish_archive(&self, path: PathBuf, bytes_before: u64) -> Result<SlimmedFile> {
        let removal = self.removal(&path);
        let stripper = ArchiveStripper {
            pruning: &self.survey.pruning,
            stripper: &self.stripper,
            threads: self.options.threads,
            progress: self.options.progress.only_cancelling(),
        };
        let bytes_after = match (self.archives.contains(&path), self.options.dry_run) {
            (true, true) => stripper.measure(&path)?,
            (true, false) => stripper.strip(&self.destination(&path))?,
            (false, _) => bytes_before.saturating_sub(removal.map_or(0, |it| it.bytes)),
        };
        let dropped_targets = removal.map(|it| it.targets.clone()).unwrap_or_default();
        Ok(SlimmedFile { path, packed: false, dropped_targets, bytes_before, bytes_after })
    }

    /// Returns its new size, or `None` if it stays whole.
    fn rebundle(&mut self, task: &Task, mirror: &mut Mirror) -> Result<Option<u64>> {
        let path = task.names[0].path();
        let input = Arc::new(Input::open(&path)?);
        let rebundler = self.rebundler();
        let planned = rebundler.plan(&input, &kpack_binary::read_bundles(&input)?);
        let stripped = rebundler.stripper.total().unwrap_or_default();
        let loses_bytes = !task.dropped_targets.is_empty() || stripped.objects > 0;
        let reason = match planned {
            // Zeros in place of code still make an image or a wheel smaller.
            Ok(rewrite)
                if rewrite.size() < input.len()
                    || (rewrite.size() == input.len() && loses_bytes) =>
            {
                rewrite
                    .notes
                    .iter()
                    .for_each(|note| self.notes.about(&path, NoteKind::Layout, note));
                self.write(task, &input, mirror, &|file| rewrite.write_to(&input, file))?;
                self.stripper.add(stripped);
                return Ok(Some(rewrite.size()));
            }
            Ok(_) => "it would get no smaller".to_owned(),
            Err(error) if can_pass_over(&error) => error.cause().to_owned(),
            Err(error) => return Err(error),
        };
        let left_whole = stripped.objects + stripped.left_whole;
        self.stripper.add(Stripped { left_whole, ..Stripped::default() });
        self.notes.about(&path, NoteKind::Unchanged, format_args!("left whole, because {reason}"));
        if self.options.output.is_some() && !self.options.dry_run {
            task.names
                .iter()
                .try_for_each(|name| mirror.copy(name, &self.destination(&name.path())))?;
        }
        Ok(None)
    }

    /// Returns its new size, with its archives and the shims that are not among `shims` yet.
    fn pack(
        &mut self,
        task: &Task,
        mut packed: PackedBinary,
        shims: &mut HashSet<PathBuf>,
        mirror: &mut Mirror,
    ) -> Result<u64> {
        let report = if self.options.dry_run { packed.measure()? } else { packed.write_code()? };
        let binary = &packed.packing.binaries[0];
        self.write(task, &*binary.open()?, mirror, &|file| binary.write_host(file))?;
        // Each binary would repeat what holds for the shim, or for the list of GPUs.
        for note in report.notes.iter().filter(|note| {
            note.message.starts_with(&*note.path.to_string_lossy())
                || (shims.is_empty() && note.kind == NoteKind::Compatibility)
        }) {
            self.notes.add(&note.path, note.kind, note);
        }
        self.stripper.add(report.stripped.unwrap_or_default());
        let new_shims = packed.shims().filter(|shim| shims.insert((*shim).clone())).count() as u64;
        Ok(report.bytes_after
            + report.archives.iter().map(|archive| archive.bytes).sum::<u64>()
            + new_shims * report.shim_bytes)
    }

    fn write(
        &self,
        task: &Task,
        input: &Input,
        mirror: &mut Mirror,
        contents: &dyn Fn(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        if self.options.dry_run {
            return Ok(());
        }
        let mut names = task.names.iter().map(|name| self.destination(&name.path()));
        if self.options.output.is_some() {
            return names
                .try_for_each(|to| mirror.write(input.metadata(), &to, |file| contents(file)));
        }
        rewriting::replace(input, contents)?;
        names
            .skip(1)
            .try_for_each(|other| write_link(&other, |link| fs::hard_link(input.path(), link)))
    }

    fn update_records(&self, rewritten: &HashSet<PathBuf>) -> Result<()> {
        let progress = &self.options.progress;
        let Some(output) = &self.options.output else {
            // Packing one file puts its archives beside it.
            let tree = if self.input.is_dir() {
                self.input.clone()
            } else {
                real_path(&self.input).with_file_name("")
            };
            return self.records.update(&tree, &self.survey.holders, rewritten, progress);
        };
        let from = real_path(&self.input);
        let to = real_path(output);
        let holders = self
            .survey
            .holders
            .iter()
            .filter_map(|file| Some(to.join(file.strip_prefix(&from).ok()?)))
            .collect();
        Records::read(output, false)?.update(output, &holders, rewritten, progress)
    }
}
