//! Moving the code of planned binaries into archives, on many threads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, Result, parallel};
use kpack_binary::bundle::{Bundle, PayloadReader};

use super::binary::{Code, PlannedBinary};
use super::report::{SplitReport, WrittenArchive};
use super::{SplitOptions, overwrite};
use crate::writer::{Encoder, compatibility_note};
use crate::{ArchiveWriter, targets};

/// The archive that a target's code goes to. Several targets may share one.
#[derive(Clone, Debug)]
pub struct Destination {
    pub path: PathBuf,
    pub family: String,
    /// Targets to declare first, with or without code.
    pub declared: Vec<String>,
}

/// The archives of one split, planned.
pub struct Archives<'a> {
    pub binaries: &'a [PlannedBinary],
    /// Only the targets that are kept.
    pub destinations: BTreeMap<&'a str, Destination>,
    group: &'a str,
    options: &'a SplitOptions,
    dropped: BTreeSet<&'a str>,
}

/// A plain payload is read by the thread that compresses it. A compressed bundle is one stream,
/// which the calling thread decodes meanwhile.
enum Bytes {
    InFile(Arc<Input>, Range<u64>),
    Decoded(Vec<u8>),
}

#[derive(Default)]
struct Worker {
    encoder: Encoder,
    object: Vec<u8>,
}

/// What all workers together may keep of their read buffers between objects.
const IDLE_BUFFER_BYTES: usize = 64 << 20;

impl<'a> Archives<'a> {
    /// Decides which code goes where, and refuses if any would be lost.
    /// `destination` is given a target as file names spell it.
    pub fn plan(
        binaries: &'a [PlannedBinary],
        group: &'a str,
        options: &'a SplitOptions,
        destination: impl Fn(&str) -> Destination,
    ) -> Result<Self> {
        let wanted = targets::parse_list(&options.targets)?;
        let all: BTreeSet<_> =
            binaries.iter().flat_map(|it| it.code()).map(|it| it.target).collect();
        let (kept, dropped): (BTreeSet<_>, BTreeSet<_>) =
            all.iter().partition(|target| targets::is_kept(target, &wanted));
        if kept.is_empty() && !dropped.is_empty() {
            let (wanted, held) = (wanted.join(", "), Vec::from_iter(dropped).join(", "));
            let cause = format!("there is no code for {wanted}, only for {held}");
            return Err(Error::refused(cause).in_file(&binaries[0].path));
        }
        let for_windows = binaries.iter().any(|binary| binary.is_for_windows);
        let destinations = kept
            .into_iter()
            .map(|target| (target, destination(targets::in_file_name(target, for_windows))))
            .collect();
        let archives = Self { binaries, destinations, group, options, dropped };
        for path in archives.paths() {
            overwrite::check_replaceable(path, archives.entries_of(path))?;
        }
        Ok(archives)
    }

    pub fn paths(&self) -> BTreeSet<&PathBuf> {
        self.destinations.values().map(|destination| &destination.path).collect()
    }

    /// The keys and targets that the archive at `path` will hold.
    pub fn entries_of(&self, path: &PathBuf) -> impl Iterator<Item = (String, String)> {
        let code = self.binaries.iter().flat_map(|binary| self.kept(binary));
        code.filter(move |code| self.destinations[code.target].path == *path)
            .map(|code| (code.key, code.target.to_owned()))
    }

    fn kept(&self, binary: &'a PlannedBinary) -> impl Iterator<Item = Code<'a>> {
        binary.code().filter(|code| self.destinations.contains_key(code.target))
    }

    /// Writes every archive, and names them only when all are whole.
    /// `metadata` gives the MessagePack for an entry of the binary at that position, or nothing.
    pub fn write(&self, metadata: impl Fn(usize, &Code<'_>) -> Vec<u8>) -> Result<SplitReport> {
        let (options, mut open) = (self.options, BTreeMap::new());
        for (&target, Destination { path, family, declared }) in &self.destinations {
            if !open.contains_key(path) {
                let mut writer = ArchiveWriter::create(path, self.group, family, &options.write)?;
                declared.iter().for_each(|target| writer.declare(target));
                open.insert(path, (writer, WrittenArchive::new(path)));
            }
            if let Some((writer, written)) = open.get_mut(path) {
                writer.declare(target);
                written.targets.push(target.to_owned());
            }
        }
        let all = self.binaries.iter().flat_map(|binary| self.kept(binary));
        let (mut done, total) = (0, all.map(|code| code.payload.size()).sum());
        let idle_bytes = IDLE_BUFFER_BYTES / parallel::thread_count(options.threads);
        let jobs = self.binaries.iter().enumerate().flat_map(|(at, binary)| {
            self.jobs(binary).map(move |job| {
                job.map(|(code, bytes)| {
                    let size = code.payload.size();
                    ((at, code, bytes), size)
                })
            })
        });
        parallel::map_in_order(
            options.threads,
            jobs,
            |worker: &mut Worker, (at, code, bytes)| {
                match bytes {
                    Bytes::InFile(input, range) => input.read_reusing(range, &mut worker.object)?,
                    Bytes::Decoded(object) => worker.object = object,
                }
                let encoded = worker.encoder.encode(&worker.object, &options.write)?;
                if worker.object.capacity() > idle_bytes {
                    worker.object = Vec::new();
                }
                Ok((at, code, encoded))
            },
            |result: Result<_>| {
                let (at, code, encoded) = result?;
                let path = &self.destinations[code.target].path;
                let (writer, written) = open.get_mut(path).expect("every destination is open");
                writer.add_encoded(&code.key, code.target, &encoded, &metadata(at, &code))?;
                written.objects += 1;
                written.code_bytes += encoded.size;
                done += encoded.size;
                options.progress.report(done, total);
                Ok(())
            },
        )?;
        for (writer, written) in open.values_mut() {
            written.bytes = writer.seal()?;
        }
        let committed =
            open.into_values().map(|(writer, written)| writer.commit().map(|()| written));
        Ok(self.report(committed.collect::<Result<_>>()?))
    }

    fn jobs(&self, binary: &'a PlannedBinary) -> impl Iterator<Item = Result<(Code<'a>, Bytes)>> {
        let (input, mut kept) = (binary.open(), self.kept(binary).peekable());
        let mut reader: Option<PayloadReader<'_>> = None;
        std::iter::from_fn(move || {
            let code = kept.next()?;
            let same_bundle = |next: &Code<'_>| std::ptr::eq::<Bundle>(next.bundle, code.bundle);
            let is_last = !kept.peek().is_some_and(same_bundle);
            let bytes = input.clone().and_then(|input| {
                if let Some(range) = code.bundle.file_range(code.payload) {
                    return Ok(Bytes::InFile(input, range));
                }
                let mut open = reader.take().unwrap_or_else(|| code.bundle.reader(&input));
                let object = open.read(code.payload)?;
                if is_last {
                    open.finish()?
                } else {
                    reader = Some(open)
                }
                Ok(Bytes::Decoded(object))
            });
            Some(bytes.map(|bytes| (code, bytes)))
        })
    }

    fn report(&self, archives: Vec<WrittenArchive>) -> SplitReport {
        let mut notes = Vec::new();
        for binary in self.binaries {
            let of_this = |note: &str| format!("{}: {note}", binary.path.display());
            notes.extend(binary.rewrite.notes.iter().map(|note| of_this(note)));
            if self.kept(binary).next().is_none() {
                notes.push(of_this("none of its code is kept, so it will run on no GPU"));
            }
        }
        for wanted in targets::parse_list(&self.options.targets).unwrap_or_default() {
            if !self.destinations.keys().any(|target| targets::serves(target, &wanted)) {
                notes.push(format!("there is no code for {wanted}"));
            }
        }
        let largest = archives.iter().map(|archive| archive.bytes).max();
        notes.extend(
            largest.and_then(|len| compatibility_note(&self.options.write, len)).map(Into::into),
        );
        SplitReport {
            binaries: self.binaries.len(),
            bytes_before: self.binaries.iter().map(|binary| binary.len).sum(),
            bytes_after: self.binaries.iter().map(|binary| binary.rewrite.size()).sum(),
            archives,
            dropped_targets: self.dropped.iter().map(|&target| target.to_owned()).collect(),
            notes,
        }
    }
}
