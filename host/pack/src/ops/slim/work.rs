//! Carrying the plan out, file by file.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::{WorkFolder, clear_leftover};
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Refusal, Result, sys};
use kpack_binary::shim::Shim;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::readers::Home;
use kpack_install::verdict::Losses;
use kpack_install::{Found, Install};

use super::options::{SlimOptions, SlimReport, SlimmedFile};
use super::pack::PackedBinary;
use super::rebundle::Rebundler;
use super::removals::{Removal, Shrinker};
use super::twins::Twins;
use crate::change::access::{self, Access};
use crate::change::{Action, Change, is_ledger};
use crate::databases::{Attachment, DatabaseFiles, RewrittenFile};
use crate::outlook::Outlook;
use crate::rewriting::{Place, Writer};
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

/// One library that only gets the shim.
pub(super) struct ReaderTask {
    pub attachment: Attachment,
    pub shim: Arc<Shim>,
    /// Each copy of the shim that it needs.
    pub shims: BTreeSet<PathBuf>,
}

/// One archive to rewrite.
pub(super) struct ArchiveTask {
    pub file: Found,
    pub is_stripped: bool,
}

pub(super) struct Work {
    /// What the user named.
    pub input: PathBuf,
    pub install: Arc<Install>,
    pub options: SlimOptions,
    /// The wheel to make of the install, once that has been changed.
    pub wheel: Option<PathBuf>,
    pub losses: Losses,
    pub removals: Vec<Removal>,
    pub twins: Twins,
    pub stopped_programs: Vec<PathBuf>,
    pub tasks: Vec<Task>,
    pub readers: Vec<ReaderTask>,
    pub database_files: DatabaseFiles,
    pub archives: Vec<ArchiveTask>,
    /// For a copy of the tree: what goes there as it is.
    pub copies: Vec<Found>,
    /// Counts what is stripped in all files.
    pub stripper: Stripper,
    pub outlook: Outlook,
    pub notes: Notes,
}

/// Where the results go.
struct Out<'a> {
    writer: Writer<'a>,
    /// The size of each file that is written, by its path in the result.
    sizes: HashMap<PathBuf, u64>,
    /// Where a dry run writes archives.
    scratch: Option<WorkFolder>,
}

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
        // Count what is stripped separately, since the file may still be left whole.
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

    /// Those of them that no new archive replaces.
    pub fn deleted_in_place(&self) -> Vec<PathBuf> {
        let packed = self.tasks.iter().filter_map(|task| task.packed.as_ref());
        let new = HashSet::<_>::from_iter(
            packed.flat_map(|binary| binary.packing.archives().into_keys()),
        );
        let deleted = self.removals.iter().filter(|removal| removal.action == Action::Delete);
        deleted.map(|removal| removal.path.clone()).filter(|path| !new.contains(path)).collect()
    }

    pub fn run(self, change: &mut Change) -> Result<SlimReport> {
        let install = self.install.clone();
        let mut report =
            self.change_files(change).map_err(|error| install.rename_in_error(error))?;
        let files = report.files.iter_mut().map(|file| &mut file.path);
        for path in files.chain(report.removals.iter_mut().map(|removal| &mut removal.path)) {
            *path = install.name_of(path);
        }
        install.rename_in_notes(&mut report.notes);
        Ok(report)
    }

    fn change_files(mut self, change: &mut Change) -> Result<SlimReport> {
        let mut report = SlimReport { dry_run: self.options.dry_run, ..SlimReport::default() };
        // A dry run has to compress the code, too, to know its size.
        let is_measured = self.options.dry_run && (self.options.pack || !self.archives.is_empty());
        let scratch = is_measured.then(WorkFolder::scratch).transpose()?;
        let place = match &self.options.output {
            _ if self.options.dry_run => Place::Nowhere,
            Some(output) => Place::Copy(output.clone()),
            None => Place::Own,
        };
        let out = &mut Out { writer: Writer::new(change, place), sizes: HashMap::new(), scratch };
        self.delete_or_copy(&mut out.writer)?;
        let binary_bytes = self.tasks.iter().map(|task| task.names[0].len).sum();
        report.files = self.rewrite_binaries(out, binary_bytes + self.database_files.bytes())?;
        report.files.extend(self.attach_readers(out)?);
        report.files.extend(self.rewrite_databases(out, binary_bytes)?);
        self.note_growth(&report.files);
        self.rewrite_archives(out, &mut report)?;
        let Out { writer: Writer { change, .. }, sizes, .. } = out;
        let deleted = self.deleted();
        let is_unchanged = |file: &Found| {
            let is_left_out = self.options.output.is_some() && is_ledger(&file.relative);
            !is_left_out
                && !deleted.contains(&file.path())
                && !sizes.contains_key(&self.destination(&file.path()))
        };
        if self.options.output.is_none() && !self.options.dry_run {
            for (twin, first) in self.twins.links(&self.install, is_unchanged) {
                for file in [twin, first] {
                    file.check_unchanged(&Input::open(&file.path())?)?;
                }
                change.add_hard_link(&first.real, &twin.path())?;
            }
        }
        report.tree_bytes_before = self.install.bytes_of(|_| true) + self.twins.extra_bytes;
        report.tree_bytes_after = self.install.bytes_of(is_unchanged) + sizes.values().sum::<u64>();
        if let Some(wheel) = &self.wheel {
            change.name_scratch_files()?;
            let readers = access::common_readers([&self.input]);
            repack(change, &self.install.path, wheel, readers, &self.options.progress)?;
        }
        let growth =
            change.finish_in(self.options.output.as_ref().unwrap_or(&self.install.path))?;
        report.tree_bytes_after = report.tree_bytes_after.saturating_add_signed(growth);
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
            needs_output: self.install.is_unpacked(),
            wheel: self.wheel,
            stopped_programs: self.stopped_programs,
            linked_bytes: self.twins.extra_bytes,
            removals: self.removals,
            outlook: self.outlook,
            notes: self.notes,
            ..report
        })
    }

    /// Deleting comes first, since it frees space for the rest.
    fn delete_or_copy(&self, writer: &mut Writer<'_>) -> Result<()> {
        let change = &mut *writer.change;
        match &self.options.output {
            _ if self.options.dry_run => Ok(()),
            Some(output) => {
                change.make_root(&self.install.path, output)?;
                writer.keep(&self.copies)
            }
            None => {
                for leftover in &self.install.leftovers {
                    // A writer that takes no lock may still have it open.
                    let _ = clear_leftover(leftover);
                }
                for file in self.deleted_in_place() {
                    change.delete(&file, &self.install.path);
                }
                change.flush()
            }
        }
    }

    fn note_growth(&mut self, files: &[SlimmedFile]) {
        let packed = files.iter().filter(|file| file.packed);
        if packed.clone().map(|file| file.bytes_after).sum::<u64>()
            > packed.map(|file| file.bytes_before).sum()
            && !self.options.smallest
        {
            let note = "packing makes these binaries larger, since each folder gets a copy of the shim; leave out --pack";
            self.notes.add(&self.install.path, NoteKind::Layout, note);
        }
    }

    /// `total` is all the work that is reported.
    fn rewrite_binaries(&mut self, out: &mut Out<'_>, total: u64) -> Result<Vec<SlimmedFile>> {
        let tasks = std::mem::take(&mut self.tasks);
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
                    out,
                )?),
                None => self.rebundle(&task, out)?.map(|own| (own, 0)),
            };
            if let Some((own, beside)) = bytes_after {
                self.count(&task.names, own, out);
                let dropped_targets = task.dropped_targets;
                files.push(SlimmedFile {
                    path,
                    packed,
                    dropped_targets,
                    bytes_before,
                    bytes_after: own + beside,
                });
            }
            out.writer.checkpoint()?;
            done += bytes_before;
            self.options.progress.report(done, total)?;
        }
        if has_outside_links {
            let note =
                "hard links from outside, as in a cache, keep some originals and their space";
            self.notes.about(&self.install.path, NoteKind::Unchanged, note);
        }
        Ok(files)
    }

    /// Attaches the shim to the libraries that read packed databases, and are not split.
    fn attach_readers(&self, out: &mut Out<'_>) -> Result<Vec<SlimmedFile>> {
        let mut files = Vec::new();
        for ReaderTask { attachment: Attachment { names, rewrite }, shim, shims } in &self.readers {
            let (path, own) = (names[0].path(), rewrite.rewrite.size());
            let mut bytes_after = own;
            let readers = access::readers_within(&self.input, &path);
            let access =
                Access { readers, in_place: self.options.output.is_none().then(|| path.clone()) };
            for copy in shims {
                let bytes = shim.bytes.len() as u64;
                if out.sizes.insert(copy.clone(), bytes).is_none() {
                    bytes_after += bytes;
                    if !self.options.dry_run {
                        out.writer.change.write_shim(copy, &shim.bytes, &access)?;
                    }
                }
            }
            let input = rewrite.open()?;
            out.writer.write(names, &input, &|file| rewrite.rewrite.write_to(&input, file))?;
            self.count(names, own, out);
            let (dropped_targets, bytes_before) = (Vec::new(), names[0].len);
            files.push(SlimmedFile {
                path,
                packed: true,
                dropped_targets,
                bytes_before,
                bytes_after,
            });
        }
        Ok(files)
    }

    /// Gives one entry for each database. `done` is the work that has been reported before.
    fn rewrite_databases(&mut self, out: &mut Out<'_>, mut done: u64) -> Result<Vec<SlimmedFile>> {
        // No packed file may appear before its library can read it.
        if !self.database_files.is_empty() && matches!(out.writer.place, Place::Own) {
            out.writer.change.flush()?;
        }
        let SlimOptions { threads, progress, .. } = &self.options;
        let total = done + self.database_files.bytes();
        let advance = |bytes| {
            done += bytes;
            progress.report(done, total)
        };
        let rewritten = self.database_files.write(
            &mut out.writer,
            *threads,
            &self.stripper,
            &mut self.notes,
            advance,
        )?;
        let mut databases = BTreeMap::new();
        for RewrittenFile { names, bytes, is_packed, .. } in
            rewritten.into_iter().filter(|file| file.is_changed)
        {
            self.count(names, bytes, out);
            let path = Home::of(&names[0]).map_or_else(|| names[0].path(), |home| home.folder);
            let database = databases.entry(path.clone()).or_insert(SlimmedFile {
                path,
                packed: false,
                dropped_targets: Vec::new(),
                bytes_before: 0,
                bytes_after: 0,
            });
            database.packed |= is_packed;
            database.bytes_before += names[0].len;
            database.bytes_after += bytes;
        }
        Ok(databases.into_values().collect())
    }

    /// Records the new size of a file with these hard links.
    fn count(&self, names: &[Found], bytes: u64, out: &mut Out<'_>) {
        out.sizes.extend(names.iter().map(|name| (self.destination(&name.path()), 0)));
        out.sizes.insert(self.destination(&names[0].path()), bytes);
    }

    fn rewrite_archives(&mut self, out: &mut Out<'_>, report: &mut SlimReport) -> Result<()> {
        let positions = HashMap::<_, _>::from_iter(
            self.removals.iter().map(|removal| removal.path.clone()).zip(0..),
        );
        for ArchiveTask { file, .. } in &self.archives {
            let path = file.path();
            let copy = match &out.scratch {
                Some(scratch) => Some(scratch.path().join("copy.kpack")),
                None => self.options.output.as_ref().map(|_| self.destination(&path)),
            };
            let rewritten = self.shrinker().shrink(out.writer.change, file, copy.as_deref())?;
            let bytes_after = rewritten.bytes;
            if self.options.dry_run {
                out.writer.change.abandon();
            } else {
                report.rewritten.push(rewritten);
            }
            out.writer.checkpoint()?;
            out.sizes.insert(self.destination(&path), bytes_after);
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
    fn rebundle(&mut self, task: &Task, out: &mut Out<'_>) -> Result<Option<u64>> {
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
                out.writer.write(&task.names, &input, &|file| rewrite.write_to(&input, file))?;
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
        out.writer.keep(&task.names)?;
        Ok(None)
    }

    /// Returns its new size, and that of its archives and of the shims that are not in `sizes` yet.
    fn pack(
        &mut self,
        task: &Task,
        mut packed: PackedBinary,
        is_first: bool,
        out: &mut Out<'_>,
    ) -> Result<(u64, u64)> {
        let report = match &out.scratch {
            Some(scratch) => packed.measure(out.writer.change, scratch)?,
            None => packed.write_code(out.writer.change, |shim| !out.sizes.contains_key(shim))?,
        };
        let binary = &packed.packing.binaries[0];
        out.writer.write(&task.names, &*binary.open()?, &|file| binary.write_host(file))?;
        // Take the notes on the shim and on the list of GPUs only from the first binary.
        for note in report.notes.iter().filter(|note| {
            note.message.starts_with(&*note.path.to_string_lossy())
                || (is_first && note.kind == NoteKind::Compatibility)
        }) {
            self.notes.add(&note.path, note.kind, note);
        }
        let new_shims = packed.shims().filter(|shim| !out.sizes.contains_key(*shim));
        let new_shims = new_shims.map(|shim| (shim.clone(), report.shim_bytes));
        self.stripper.add(report.stripped.unwrap_or_default());
        let archives = report.archives.into_iter().map(|archive| (archive.path, archive.bytes));
        let beside = Vec::from_iter(archives.chain(new_shims));
        let bytes_beside = beside.iter().map(|(_, bytes)| bytes).sum();
        out.sizes.extend(beside);
        Ok((report.bytes_after, bytes_beside))
    }
}
