//! Moving the code of planned binaries into archives, on many threads.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result, parallel};
use kpack_binary::bundle::PayloadReader;
use kpack_core::archive::checksum;
use kpack_core::stamp::Stamp;
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::packed::{Stamps, bundle_stamp, bundle_stamp_name};
use kpack_install::targets::TargetId;

use super::binary::{Code, PlannedBinary};
use super::options::Settings;
use super::report::{SplitReport, WrittenArchive};
use crate::any_hip;
use crate::change::access::Access;
use crate::change::{Change, Content, Entries, Guard, Stage};
use crate::stripping::Stripper;
use crate::writer::{ArchiveWriter, Encoder, compatibility_note};

/// What all workers together may keep of their read buffers between objects.
const IDLE_BUFFER_BYTES: usize = 64 << 20;

/// The archive that a target's code goes to. Several targets may share one.
#[derive(Clone, Debug)]
pub struct Destination {
    pub path: PathBuf,
    pub family: String,
    /// Targets to declare first, with or without code.
    pub declared: Vec<TargetId>,
}

impl Destination {
    /// An archive that is for one target.
    pub fn of_target(path: PathBuf, target: &str) -> Self {
        Self { path, family: target.to_owned(), declared: Vec::new() }
    }
}

/// A path whose last name has this before it.
pub fn with_prefix(path: &Path, prefix: &str) -> PathBuf {
    let mut name = std::ffi::OsString::from(prefix);
    name.push(path.file_name().unwrap_or_default());
    path.with_file_name(name)
}

/// Some planned binaries, and the archives that their code goes to.
pub struct Packing {
    pub settings: Settings,
    pub group: String,
    pub binaries: Vec<PlannedBinary>,
    /// By label. Only the targets that are kept.
    pub destinations: BTreeMap<String, Destination>,
    dropped: Vec<String>,
    /// What the names of its debug archives have before those of its archives.
    pub debug_prefix: String,
}

/// A plain payload is read by the thread that compresses it. A compressed bundle is one stream,
/// which the calling thread decodes meanwhile.
enum Bytes {
    InFile(Arc<Input>, Range<u64>),
    Decoded(Vec<u8>),
}

/// One object on its way to an archive.
struct Job<'a> {
    /// Its binary's position.
    binary: usize,
    code: Code<'a>,
    bytes: Bytes,
}

#[derive(Default)]
struct Worker {
    encoder: Encoder,
    object: Vec<u8>,
}

/// What a binary's stamps are made of: by target, each object's index, size and checksum.
type Summaries = BTreeMap<String, Vec<(u32, u64, u32)>>;

struct OpenArchive {
    writer: ArchiveWriter,
    written: WrittenArchive,
}

impl Packing {
    /// Decides which code goes where, and refuses to keep none.
    /// `destination` is given a target as file names spell it, and the position of each binary
    /// that has code for it.
    pub fn plan(
        binaries: Vec<PlannedBinary>,
        group: &str,
        settings: Settings,
        mut destination: impl FnMut(&str, &[usize]) -> Destination,
    ) -> Result<Self> {
        let for_windows = binaries.iter().any(|binary| binary.is_for_windows);
        let labels: BTreeSet<_> =
            binaries.iter().flat_map(PlannedBinary::code).map(|code| code.target).collect();
        let (kept, dropped): (BTreeSet<_>, BTreeSet<_>) =
            labels.iter().partition(|label| settings.selection.includes_label(label));
        if kept.is_empty() && !dropped.is_empty() {
            let cause = format!(
                "there is no code for {}, only for {}",
                settings.selection,
                comma_separated(dropped)
            );
            return Err(Refusal::NothingToDo.because(cause).in_file(&binaries[0].path));
        }
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for (position, binary) in binaries.iter().enumerate() {
            for code in binary.code().filter(|code| kept.contains(code.target)) {
                holders
                    .entry(TargetId::in_file_name(code.target, for_windows))
                    .or_default()
                    .push(position);
            }
        }
        let destinations = kept.into_iter().map(|label: &str| {
            let name = TargetId::in_file_name(label, for_windows);
            (label.to_owned(), destination(name, &holders[name]))
        });
        let destinations = destinations.collect();
        let dropped = dropped.into_iter().map(str::to_owned).collect();
        Ok(Self {
            settings,
            group: group.to_owned(),
            binaries,
            destinations,
            dropped,
            debug_prefix: String::new(),
        })
    }

    /// Each archive, with the keys and targets that it will hold.
    pub fn archives(&self) -> BTreeMap<PathBuf, Entries> {
        let mut archives = BTreeMap::<_, Entries>::new();
        for binary in &self.binaries {
            for code in self.kept(binary) {
                let entries = archives.entry(self.archive_of(binary, code.target)).or_default();
                entries.insert((code.key.to_string(), code.target.to_owned()));
            }
        }
        archives
    }

    /// Where a binary's code for a target that is kept goes.
    fn archive_of(&self, binary: &PlannedBinary, target: &str) -> PathBuf {
        with_prefix(&self.destinations[target].path, &binary.placement.archive_prefix)
    }

    pub fn declare(&self, guard: &mut Guard) {
        if let Some(shim) = &self.settings.shim_file {
            guard.reads(shim);
        }
        self.declare_originals(guard);
        let archives = self.archives();
        for folder in BTreeSet::from_iter(archives.keys().filter_map(|path| path.parent())) {
            guard.writes(folder.to_owned(), Content::Folder);
        }
        for (path, entries) in archives {
            guard.writes(path, Content::Archive(entries));
        }
    }

    pub fn kept<'a>(&'a self, binary: &'a PlannedBinary) -> impl Iterator<Item = Code<'a>> {
        binary.code().filter(|code| self.destinations.contains_key(code.target))
    }

    /// Writes every archive.
    /// `metadata` gives the MessagePack for an entry of the binary at that position, or nothing.
    pub fn write(
        &mut self,
        change: &mut Change,
        metadata: impl Fn(usize, &Code<'_>) -> Vec<u8>,
    ) -> Result<SplitReport> {
        let stripper = Stripper::new(self.settings.strip_debug);
        let mut open = self.start_archives(change)?;
        let settings = self.settings.clone();
        let size = |code: Code<'_>| code.payload.size();
        let read: u64 = self.binaries.iter().flat_map(|binary| self.needed(binary)).map(size).sum();
        let kept: u64 = self.binaries.iter().flat_map(|binary| self.kept(binary)).map(size).sum();
        let total = read + (settings.write.passes() - 1) * kept;
        let mut done = 0;
        let mut advance = |size| {
            done += size;
            settings.progress.report(done, total)
        };
        let summaries = self.fill(&mut open, &metadata, &stripper, &mut advance)?;
        self.write_originals(change, &metadata, &stripper)?;
        for (binary, summaries) in
            self.binaries.iter_mut().zip(summaries).filter(|(_, summaries)| !summaries.is_empty())
        {
            let stamps: Stamps = summaries
                .iter()
                .map(|(target, objects)| (target.clone(), Stamp::of(objects.iter().copied())))
                .collect();
            for (target, &stamp) in &stamps {
                if let Some(archive) = self.destinations.get(target).and_then(|destination| {
                    open.get_mut(&with_prefix(&destination.path, &binary.placement.archive_prefix))
                }) {
                    archive.writer.stamp(&binary.placement.kernel_name, target, stamp);
                    if stripper.is_on() {
                        let name = bundle_stamp_name(&binary.placement.kernel_name);
                        let bundles =
                            bundle_stamp(summaries[target].iter().map(|summary| summary.0));
                        archive.writer.stamp(&name, target, bundles);
                    }
                }
            }
            binary.stamp(&stamps, &self.settings)?;
        }
        let mut written = Vec::new();
        for mut archive in open.into_values() {
            archive.written.bytes = archive.writer.seal(settings.threads, &mut advance)?;
            change.add(archive.writer.into_output(), Stage::Needed)?;
            written.push(archive.written);
        }
        self.report(written, &stripper)
    }

    fn start_archives(&self, change: &mut Change) -> Result<BTreeMap<PathBuf, OpenArchive>> {
        let mut holders = BTreeMap::new();
        for binary in &self.binaries {
            let prefix = &binary.placement.archive_prefix;
            holders.extend(self.kept(binary).map(|code| ((code.target, prefix), binary)));
        }
        let mut open = BTreeMap::new();
        for ((target, _), binary) in holders {
            let Destination { family, declared, .. } = &self.destinations[target];
            let archive = match open.entry(self.archive_of(binary, target)) {
                Entry::Occupied(archive) => archive.into_mut(),
                Entry::Vacant(place) => {
                    let output = change.create_archive(place.key(), &self.access_of(binary))?;
                    let mut writer =
                        ArchiveWriter::start(output, &self.group, family, &self.settings.write)?;
                    declared.iter().for_each(|target| writer.declare(target.as_str()));
                    let written = WrittenArchive::new(place.key());
                    place.insert(OpenArchive { writer, written })
                }
            };
            archive.writer.declare(target);
            archive.written.targets.push(target.to_owned());
        }
        Ok(open)
    }

    pub fn access_of(&self, binary: &PlannedBinary) -> Access {
        let in_place = self.settings.is_in_place.then(|| binary.path.clone());
        Access { readers: binary.placement.readers, in_place }
    }

    fn fill(
        &self,
        open: &mut BTreeMap<PathBuf, OpenArchive>,
        metadata: impl Fn(usize, &Code<'_>) -> Vec<u8>,
        stripper: &Stripper,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<Vec<Summaries>> {
        let mut summaries = vec![Summaries::new(); self.binaries.len()];
        let settings = &self.settings;
        let idle_bytes = IDLE_BUFFER_BYTES / parallel::thread_count(settings.threads);
        let jobs = (0..self.binaries.len()).flat_map(|position| self.jobs(position));
        parallel::map_in_order(
            settings.threads,
            jobs.map(|job| {
                job.map(|job| {
                    let size = job.code.payload.size();
                    (job, size)
                })
            }),
            |worker: &mut Worker, Job { binary, code, bytes }| {
                match bytes {
                    Bytes::InFile(input, range) => input.read_reusing(range, &mut worker.object)?,
                    Bytes::Decoded(object) => worker.object = object,
                }
                let is_kept = self.destinations.contains_key(code.target);
                let stripped = is_kept.then(|| stripper.strip(&worker.object)).flatten();
                let object = stripped.as_ref().unwrap_or(&worker.object);
                let encoded =
                    is_kept.then(|| worker.encoder.encode(object, &settings.write)).transpose()?;
                // A stamp is that of the original code, so stripped and debug archives both load.
                let checksum = encoded
                    .as_ref()
                    .filter(|_| stripped.is_none())
                    .map_or_else(|| Some(checksum(&worker.object)), |encoded| encoded.checksum);
                if worker.object.capacity() > idle_bytes {
                    worker.object = Vec::new();
                }
                Ok((binary, code, checksum, encoded))
            },
            |result: Result<_>| {
                let (binary, code, checksum, encoded) = result?;
                let size = code.payload.size();
                if let Some(checksum) = checksum {
                    summaries[binary].entry(code.target.to_owned()).or_default().push((
                        code.key.index,
                        size,
                        checksum,
                    ));
                }
                if let Some(encoded) = encoded {
                    let archive = open
                        .get_mut(&self.archive_of(&self.binaries[binary], code.target))
                        .expect("every destination is open");
                    archive.writer.add_encoded(
                        &code.key.to_string(),
                        code.target,
                        &encoded,
                        &metadata(binary, &code),
                    )?;
                    archive.written.objects += 1;
                    archive.written.code_bytes += encoded.size;
                }
                advance(size)
            },
        )?;
        Ok(summaries)
    }

    /// The code to read. A stamp also stands for the targets that are left out.
    fn needed<'a>(&'a self, binary: &'a PlannedBinary) -> impl Iterator<Item = Code<'a>> {
        let is_stamped = !self.settings.write.plain;
        binary.code().filter(move |code| is_stamped || self.destinations.contains_key(code.target))
    }

    fn jobs(&self, position: usize) -> impl Iterator<Item = Result<Job<'_>>> {
        let binary = &self.binaries[position];
        let input = binary.open();
        let mut needed = self.needed(binary).peekable();
        let mut reader: Option<PayloadReader<'_>> = None;
        std::iter::from_fn(move || {
            let code = needed.next()?;
            let is_last = needed.peek().is_none_or(|next| next.key != code.key);
            let bytes = input.clone().and_then(|input| {
                if let Some(range) = code.bundle.file_range(code.payload) {
                    return Ok(Bytes::InFile(input, range));
                }
                let mut open = reader.take().unwrap_or_else(|| code.bundle.reader(&input));
                let object = open.read(code.payload)?;
                if is_last {
                    open.finish()?;
                } else {
                    reader = Some(open);
                }
                Ok(Bytes::Decoded(object))
            });
            Some(bytes.map(|bytes| Job { binary: position, code, bytes }))
        })
    }

    fn report(&self, archives: Vec<WrittenArchive>, stripper: &Stripper) -> Result<SplitReport> {
        let mut notes = Notes::default();
        for binary in &self.binaries {
            for note in &binary.rewrite.notes {
                notes.about(&binary.path, NoteKind::Layout, note);
            }
            if self.kept(binary).next().is_none() {
                notes.about(
                    &binary.path,
                    NoteKind::NoCode,
                    "none of its code is kept, so it will run on no GPU",
                );
            }
        }
        let kept: Vec<_> =
            self.destinations.keys().map(|label| TargetId::of_label(label)).collect();
        for wanted in self.settings.selection.targets() {
            if !kept.iter().any(|target| target.serves(wanted)) {
                let path = self.binaries.first().map_or(Path::new(""), |binary| &binary.path);
                notes.add(path, NoteKind::NoCode, format_args!("there is no code for {wanted}"));
            }
        }
        // The shim reads every archive.
        if self.settings.shim.is_none()
            && let Some(largest) = archives.iter().max_by_key(|archive| archive.bytes)
            && let Some(note) = compatibility_note(&self.settings.write, largest.bytes)
        {
            notes.add(&largest.path, NoteKind::Compatibility, note);
        }
        if let Some(shim) = &self.settings.shim {
            any_hip::note_glibc(
                self.binaries.iter().map(|binary| &*binary.path),
                shim,
                &mut notes,
            )?;
        }
        let first = self.binaries.first().map_or(Path::new(""), |binary| &binary.path);
        Ok(SplitReport {
            stripped: stripper.report(first, &mut notes),
            binaries: self.binaries.len(),
            bytes_before: self.binaries.iter().map(|binary| binary.len).sum(),
            bytes_after: self.binaries.iter().map(|binary| binary.rewrite.size()).sum(),
            archives,
            shim_bytes: self
                .settings
                .shim
                .as_ref()
                .filter(|_| !self.binaries.is_empty())
                .map_or(0, |shim| shim.bytes.len() as u64),
            dropped_targets: self.dropped.clone(),
            notes,
            ..SplitReport::default()
        })
    }
}
