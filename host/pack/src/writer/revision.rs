//! An archive whose entries come from files, or from an older version of itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use kpack_base::input::{Input, check_object_size};
use kpack_base::output::Output;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Progress, Result, parallel};
use kpack_core::archive::{Entry, Scheme};
use kpack_core::limits;
use kpack_install::json;
use kpack_install::key::Key;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::TargetId;
use kpack_load::Archive;
use serde::Serialize;

use super::archive::ArchiveWriter;
use super::encoder::{Encoded, Encoder};
use super::manifest;
use super::options::{WriteOptions, compatibility_note};
use crate::bundle_stamp;
use crate::change::{Change, Content, Guard, Stage, access};
use crate::stripping::{Stripped, Stripper};

/// A file to put into an archive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewObject {
    /// The key to file it under.
    pub key: String,
    /// The target that it is for.
    pub target: TargetId,
    /// Where it is.
    pub file: PathBuf,
}

impl NewObject {
    /// The entry `key` for `target`, with the bytes of `file`.
    pub fn new(key: impl Into<String>, target: TargetId, file: impl Into<PathBuf>) -> Self {
        Self { key: key.into(), target, file: file.into() }
    }
}

/// A manifest to write for an archive.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct ManifestOptions {
    /// Also write a manifest that lists the archive. A loader knows it by the ending .kpm.
    #[arg(id = "manifest", long, value_name = "FILE.kpm", required = false)]
    #[arg(value_parser = PathBufValueParser::new().try_map(manifest_name))]
    pub path: PathBuf,
    /// The install prefix that the manifest states.
    #[arg(long, default_value = "lib", requires = "manifest")]
    pub prefix: String,
}

fn manifest_name(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_known = path.as_os_str().as_encoded_bytes().ends_with(b".kpm");
    is_known.then_some(path).ok_or("a manifest's name ends in .kpm")
}

impl ManifestOptions {
    /// A manifest at `path`, for the prefix `lib`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), prefix: "lib".into() }
    }

    pub(crate) fn declare(&self, archive: &Path, guard: &mut Guard) -> Result<()> {
        if real_path(&self.path) == real_path(archive) {
            let cause = "the manifest and the archive need two names";
            return Err(Error::new(ErrorKind::InvalidArgument, cause).in_file(&self.path));
        }
        guard.writes(self.path.clone(), Content::Named);
        Ok(())
    }

    pub(crate) fn write(&self, change: &mut Change, archive: &Archive, stage: Stage) -> Result<()> {
        let targets = archive.targets().map(|target| (target, archive));
        let bytes = manifest::encode(&self.path, &self.prefix, targets)?;
        change.write(&self.path, access::common_readers([archive.path()]), &bytes, stage)
    }
}

/// An archive that was created or updated.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ArchiveReport {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Whether it was written. It is not if only a manifest was asked for.
    pub written: bool,
    /// How many entries it has.
    pub objects: usize,
    /// Its size.
    pub bytes: u64,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Where an entry's bytes come from.
pub(crate) enum Origin {
    File(PathBuf),
    /// The same entry of this archive, whose stored bytes are copied.
    Copied(Archive),
    /// The same entry of this archive, compressed anew.
    Recompressed(Archive),
}

/// An entry to write.
pub(crate) struct NewEntry {
    pub key: String,
    pub target: String,
    pub size: u64,
    pub metadata: Vec<u8>,
    pub origin: Origin,
}

impl NewEntry {
    pub fn of_file(object: &NewObject, guard: &mut Guard) -> Result<Self> {
        let size = Input::open(&object.file)?.len();
        check_object_size(size).in_file(&object.file)?;
        guard.reads(&object.file);
        let origin = Origin::File(object.file.clone());
        Ok(Self {
            key: object.key.clone(),
            target: object.target.to_string(),
            size,
            metadata: Vec::new(),
            origin,
        })
    }

    fn encode(&self, encoder: &mut Encoder, draft: &Draft) -> Result<Encoded> {
        let Draft { options, stripper, .. } = draft;
        match &self.origin {
            Origin::File(file) => {
                let input = Input::open(file)?;
                encoder.encode(&stripper.apply(input.read(0..input.len())?), options)
            }
            Origin::Copied(archive) => {
                if stripper.is_on()
                    && let Some(stripped) = stripper.strip(&archive.fetch(&self.key, &self.target)?)
                {
                    return encoder.encode(&stripped, options);
                }
                Encoded::copied(archive, &self.key, &self.target, options)
            }
            Origin::Recompressed(archive) => {
                encoder.encode(&stripper.apply(archive.fetch(&self.key, &self.target)?), options)
            }
        }
    }
}

/// The entries of an archive that is to be written, and how to store them.
pub(crate) struct Draft {
    pub entries: Vec<NewEntry>,
    pub options: WriteOptions,
    pub stripper: Stripper,
}

impl Draft {
    /// Keeps the entries that pass. Their stored bytes are copied, unless `recompressed` is given.
    pub fn of_archive(
        archive: &Archive,
        keep: impl Fn(&Entry<'_>) -> bool,
        recompressed: Option<WriteOptions>,
    ) -> Result<Self> {
        let index = archive.index();
        if index.entries().any(|entry| entry.key.contains('\0') || entry.target.contains('\0')) {
            return Err(Error::malformed("a name in it has a NUL, so it cannot be written again")
                .in_file(archive.path()));
        }
        // A dense object may lose its base, so all are compressed anew, at the level that they had.
        let mut recompressed = recompressed;
        if recompressed.is_none() && index.scheme() == Scheme::Dense {
            let options = recompressed.insert(WriteOptions::of(Scheme::Dense));
            if let Some(entry) = index.entries().find(&keep) {
                let records = archive.locate(&entry)?.dense_records(&mut &*archive.input);
                options.level =
                    Some(records.in_file(archive.path())?.own.level.clamp(1, 22).into());
            }
        }
        let origin = if recompressed.is_some() { Origin::Recompressed } else { Origin::Copied };
        let entries = index.entries().filter(keep).map(|entry| NewEntry {
            key: entry.key.to_owned(),
            target: entry.target.to_owned(),
            size: entry.size.unwrap_or(0).min(limits::OBJECT_BYTES),
            metadata: entry.metadata.to_owned(),
            origin: origin(archive.clone()),
        });
        let as_it_is = WriteOptions {
            scheme: index.scheme(),
            plain: !index.header().has_checksum(),
            ..Default::default()
        };
        Ok(Self {
            entries: entries.collect(),
            options: recompressed.unwrap_or(as_it_is),
            stripper: Stripper::default(),
        })
    }

    /// Replaces an archive. A target whose entries are all gone is no longer declared. Stamps
    /// stay as they are, so that code which is replaced on purpose still loads.
    pub fn replace(
        &self,
        change: &mut Change,
        archive: &Archive,
        manifest: Option<&ManifestOptions>,
        threads: usize,
        progress: &Progress,
    ) -> Result<ArchiveReport> {
        let output = change.start_replacing(&archive.input)?;
        let (writer, report) = self.revise(output, archive, threads, progress)?;
        // The archive changes last: an edit that has taken effect cannot be run again.
        if let Some(manifest) = manifest {
            manifest.write(change, &writer.preview(archive.path())?, Stage::Needed)?;
        }
        change.finish_replacing(writer.into_output(), &archive.input, Stage::Main).map(|()| report)
    }

    /// Writes the new version of an archive.
    pub fn revise(
        &self,
        output: Output,
        archive: &Archive,
        threads: usize,
        progress: &Progress,
    ) -> Result<(ArchiveWriter, ArchiveReport)> {
        let index = archive.index();
        let mut writer =
            ArchiveWriter::start(output, index.group(), index.family(), &self.options)?;
        let before: HashSet<_> = index.entries().map(|entry| entry.target).collect();
        let after: HashSet<_> = self.entries.iter().map(|entry| &*entry.target).collect();
        for target in
            index.targets().filter(|target| after.contains(target) || !before.contains(target))
        {
            writer.declare(target);
        }
        for entry in &self.entries {
            if let Some(key) = Key::parse(&entry.key)
                && let Some(stamp) = index.stamp(key.name, &entry.target)
            {
                writer.stamp(key.name, &entry.target, stamp);
            }
        }
        for (name, target, stamp) in bundle_stamp::after_revision(index, self.stripper.is_on()) {
            if after.contains(target) {
                writer.stamp(&name, target, stamp);
            }
        }
        let report = self.fill(&mut writer, archive.path(), threads, progress)?;
        Ok((writer, report))
    }

    /// Compresses the entries on many threads, and seals the archive.
    pub fn fill(
        &self,
        writer: &mut ArchiveWriter,
        path: &Path,
        threads: usize,
        progress: &Progress,
    ) -> Result<ArchiveReport> {
        let total =
            self.options.passes() * self.entries.iter().map(|entry| entry.size).sum::<u64>();
        let mut done = 0;
        parallel::map_in_order(
            threads,
            self.entries.iter().map(|entry| Ok((entry, entry.size))),
            |encoder: &mut Encoder, entry| Ok((entry, entry.encode(encoder, self)?)),
            |encoded: Result<_>| {
                let (entry, object) = encoded?;
                done += entry.size;
                progress.report(done, total)?;
                writer.add_encoded(&entry.key, &entry.target, &object, &entry.metadata)
            },
        )?;
        let bytes = writer.seal(threads, |size| {
            done += size;
            progress.report(done, total)
        })?;
        let mut notes = Notes::default();
        if let Some(note) = compatibility_note(&self.options, bytes) {
            notes.add(path, NoteKind::Compatibility, note);
        }
        Ok(ArchiveReport {
            path: path.to_owned(),
            written: true,
            objects: self.entries.len(),
            bytes,
            stripped: self.stripper.report(path, &mut notes),
            notes,
        })
    }
}
