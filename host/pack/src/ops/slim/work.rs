//! Carrying the plan out, one file at a time.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::write_link;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Refusal, Result, sys};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::verdict::Losses;
use kpack_install::{Found, Install};

use super::options::{SlimOptions, SlimReport, SlimmedFile};
use super::pack::PackedBinary;
use super::rebundle::Rebundler;
use super::removals::{Removal, Shrinker, delete};
use crate::guard::Entries;
use crate::mirror::{self, Mirror};
use crate::outlook::Outlook;
use crate::plan::Action;
use crate::records::Records;
use crate::rewriting;
use crate::stripping::{Stripped, Stripper};
use crate::wheel_file::sink::repack;

/// One file to rewrite.
pub(super) struct Task {
    /// Its hard links in the tree.
    pub names: Vec<Found>,
    pub dropped_targets: Vec<String>,
    pub packed: Option<PackedBinary>,
    pub is_stripped_unpacked: bool,
}

/// One archive to rewrite.
pub(super) struct ArchiveTask {
    pub file: Found,
    pub is_stripped: bool,
}

pub(super) struct Work {
    pub install: Arc<Install>,
    pub options: SlimOptions,
    /// The wheel to make of the install, once that has been changed.
    pub wheel: Option<PathBuf>,
    pub losses: Losses,
    pub removals: Vec<Removal>,
    pub records: Records,
    pub tasks: Vec<Task>,
    pub archives: Vec<ArchiveTask>,
    /// For a copy of the tree: what goes there as it is.
    pub copies: Vec<Found>,
    /// Counts what is stripped in all files.
    pub stripper: Stripper,
    pub outlook: Outlook,
    pub notes: Notes,
}

/// The size of each file that is written, by its path in the result.
type Sizes = HashMap<PathBuf, u64>;

/// Whether an error is about what a file holds. Such a file stays whole, so nothing is lost.
pub(super) fn can_pass_over(error: &Error) -> bool {
    error.kind() == ErrorKind::Refused && error.refusal() != Some(Refusal::Busy)
}

impl Work {
    /// Where a file of the input is in the result.
    pub fn destination(&self, file: &Path) -> PathBuf {
        let Install { path, is_tree, .. } = &*self.install;
        match &self.options.output {
            Some(output) if *is_tree => output.join(file.strip_prefix(path).unwrap_or(file)),
            Some(output) => output.join(file.file_name().unwrap_or_default()),
            None if *is_tree => file.to_owned(),
            None => real_path(file),
        }
    }

    pub fn rebundler<'a>(&'a self, dropped: &'a [String]) -> Rebundler<'a> {
        let SlimOptions { compress, drop_signature, threads, ref progress, .. } = self.options;
        // It counts apart, since its file may yet be left whole.
        let stripper = Stripper::new(self.options.strip_debug);
        Rebundler { dropped, compress, stripper, drop_signature, threads, progress }
    }

    pub fn shrinker(&self) -> Shrinker<'_> {
        let SlimOptions { threads, ref progress, .. } = self.options;
        Shrinker {
            losses: &self.losses,
            stripper: &self.stripper,
            threads,
            progress: progress.only_cancelling(),
        }
    }

    /// The files and links of the input that go.
    pub fn deleted(&self) -> HashSet<PathBuf> {
        let deleted = self.removals.iter().filter(|removal| removal.action == Action::Delete);
        deleted.map(|removal| removal.path.clone()).collect()
    }

    /// The archives that packing writes.
    pub fn new_archives(&self) -> HashMap<PathBuf, Entries> {
        let packed = self.tasks.iter().filter_map(|task| task.packed.as_ref());
        let archives = packed.flat_map(|packed| packed.packing.archives());
        archives.map(|(path, entries)| (path.to_owned(), entries)).collect()
    }

    pub fn run(self) -> Result<SlimReport> {
        let install = self.install.clone();
        let mut report = self.change_files().map_err(|error| install.rename_in_error(error))?;
        let files = report.files.iter_mut().map(|file| &mut file.path);
        for path in files.chain(report.removals.iter_mut().map(|removal| &mut removal.path)) {
            *path = install.name_of(path);
        }
        install.rename_in_notes(&mut report.notes);
        Ok(report)
    }

    fn change_files(mut self) -> Result<SlimReport> {
        let mut report = SlimReport { dry_run: self.options.dry_run, ..SlimReport::default() };
        let mut mirror = Mirror::default();
        let mut sizes = Sizes::new();
        self.delete_or_copy(&mut mirror)?;
        report.files = self.rewrite_binaries(&mut sizes, &mut mirror)?;
        self.rewrite_archives(&mut sizes, &mut report)?;
        let deleted = self.deleted();
        let is_unchanged = |file: &Found| {
            !deleted.contains(&file.path()) && !sizes.contains_key(&self.destination(&file.path()))
        };
        report.tree_bytes_before = self.install.bytes_of(|_| true);
        report.tree_bytes_after = self.install.bytes_of(is_unchanged) + sizes.values().sum::<u64>();
        if !self.options.dry_run {
            let rewritten = sizes.keys().map(|path| real_path(path)).collect();
            let growth = self.records.update(&rewritten, &self.options.progress)?;
            report.tree_bytes_after = report.tree_bytes_after.saturating_add_signed(growth);
            mirror.finish()?;
        }
        if let Some(wheel) = &self.wheel {
            repack(&self.install.path, wheel, &self.options.progress)?;
        }
        let deleted = self.removals.iter().filter(|removal| removal.action == Action::Delete);
        let files = report.files.iter();
        Ok(SlimReport {
            bytes_before: files
                .clone()
                .map(|file| file.bytes_before)
                .chain(deleted.map(|removal| removal.bytes))
                .sum(),
            bytes_after: files.map(|file| file.bytes_after).sum(),
            stripped: self.stripper.report(&self.install.path, &mut self.notes),
            wheel: self.wheel,
            removals: self.removals,
            outlook: self.outlook,
            notes: self.notes,
            ..report
        })
    }

    /// Deleting comes first, since it frees space for the rest.
    fn delete_or_copy(&self, mirror: &mut Mirror) -> Result<()> {
        let progress = &self.options.progress;
        match &self.options.output {
            _ if self.options.dry_run => Ok(()),
            Some(output) => {
                mirror::make_root(&self.install.path, output)?;
                self.copies.iter().try_for_each(|found| {
                    progress
                        .check()
                        .and_then(|()| mirror.copy(found, &self.destination(&found.path())))
                })
            }
            None => {
                let mut deleted =
                    self.removals.iter().filter(|removal| removal.action == Action::Delete);
                deleted.try_for_each(|removal| {
                    progress.check().and_then(|()| delete(&removal.path, &self.install.path))
                })
            }
        }
    }

    fn rewrite_binaries(
        &mut self,
        sizes: &mut Sizes,
        mirror: &mut Mirror,
    ) -> Result<Vec<SlimmedFile>> {
        let tasks = std::mem::take(&mut self.tasks);
        let total = tasks.iter().map(|task| task.names[0].len).sum();
        let mut done = 0;
        let mut files = Vec::new();
        let mut has_outside_links = false;
        let mut has_packed = false;
        for mut task in tasks {
            let (path, bytes_before) = (task.names[0].path(), task.names[0].len);
            let names = path.metadata().map_or(0, |file| sys::link_count(&file));
            has_outside_links |= self.options.output.is_none() && names > task.names.len() as u64;
            let packed = task.packed.is_some();
            let bytes_after = match task.packed.take() {
                Some(packed) => Some(self.pack(
                    &task,
                    packed,
                    !std::mem::replace(&mut has_packed, true),
                    sizes,
                    mirror,
                )?),
                None => self.rebundle(&task, mirror)?.map(|own| (own, 0)),
            };
            if let Some((own, beside)) = bytes_after {
                sizes.extend(task.names.iter().map(|name| (self.destination(&name.path()), 0)));
                sizes.insert(self.destination(&path), own);
                let dropped_targets = task.dropped_targets;
                files.push(SlimmedFile {
                    path,
                    packed,
                    dropped_targets,
                    bytes_before,
                    bytes_after: own + beside,
                });
            }
            done += bytes_before;
            self.options.progress.report(done, total)?;
        }
        if has_outside_links {
            let note =
                "hard links from outside, as in a cache, keep some originals and their space";
            self.notes.about(&self.install.path, NoteKind::Unchanged, note);
        }
        let packed = files.iter().filter(|file| file.packed);
        if packed.clone().map(|file| file.bytes_after).sum::<u64>()
            > packed.map(|file| file.bytes_before).sum()
        {
            let note = "packing makes these binaries larger, since each folder gets a copy of the shim; leave out --pack";
            self.notes.add(&self.install.path, NoteKind::Layout, note);
        }
        Ok(files)
    }

    fn rewrite_archives(&mut self, sizes: &mut Sizes, report: &mut SlimReport) -> Result<()> {
        let positions = HashMap::<_, _>::from_iter(
            self.removals.iter().map(|removal| removal.path.clone()).zip(0..),
        );
        for ArchiveTask { file, .. } in &self.archives {
            let path = file.path();
            let bytes_after = if self.options.dry_run {
                self.shrinker().measure(file)?
            } else {
                let rewritten = self.shrinker().shrink(file, &self.destination(&path))?;
                let bytes = rewritten.bytes;
                report.rewritten.push(rewritten);
                bytes
            };
            sizes.insert(self.destination(&path), bytes_after);
            let mut dropped_targets = Vec::new();
            if let Some(&position) = positions.get(&path) {
                let removal: &mut Removal = &mut self.removals[position];
                removal.bytes = file.len.saturating_sub(bytes_after);
                dropped_targets = removal.targets.clone();
            }
            report.files.push(SlimmedFile {
                path,
                packed: false,
                dropped_targets,
                bytes_before: file.len,
                bytes_after,
            });
        }
        Ok(())
    }

    /// Returns its new size, or `None` if it stays whole.
    fn rebundle(&mut self, task: &Task, mirror: &mut Mirror) -> Result<Option<u64>> {
        let path = task.names[0].path();
        let input = Arc::new(Input::open(&path)?);
        let rebundler = self.rebundler(&task.dropped_targets);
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

    /// Returns its new size, and that of its archives and of the shims that are not in `sizes` yet.
    fn pack(
        &mut self,
        task: &Task,
        mut packed: PackedBinary,
        is_first: bool,
        sizes: &mut Sizes,
        mirror: &mut Mirror,
    ) -> Result<(u64, u64)> {
        let report = if self.options.dry_run { packed.measure()? } else { packed.write_code()? };
        let binary = &packed.packing.binaries[0];
        self.write(task, &*binary.open()?, mirror, &|file| binary.write_host(file))?;
        // Each binary would repeat what holds for the shim, or for the list of GPUs.
        for note in report.notes.iter().filter(|note| {
            note.message.starts_with(&*note.path.to_string_lossy())
                || (is_first && note.kind == NoteKind::Compatibility)
        }) {
            self.notes.add(&note.path, note.kind, note);
        }
        let new_shims = packed.shims().filter(|shim| !sizes.contains_key(*shim));
        let new_shims = new_shims.map(|shim| (shim.clone(), report.shim_bytes));
        self.stripper.add(report.stripped.unwrap_or_default());
        let archives = report.archives.into_iter().map(|archive| (archive.path, archive.bytes));
        let beside = Vec::from_iter(archives.chain(new_shims));
        let bytes_beside = beside.iter().map(|(_, bytes)| bytes).sum();
        sizes.extend(beside);
        Ok((report.bytes_after, bytes_beside))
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
}
