//! `kpack update`

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::output::Output;
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::{Entry, Scheme};
use kpack_load::Archive;
use kpack_pack::writer::Encoded;
use kpack_pack::{ArchiveWriter, WriteOptions, normalize_target, targets};

use super::arguments::{Compression, Jobs, usage};
use super::create::{ManifestFlags, NewEntry, fill};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The archive, which is replaced in one step
    archive: PathBuf,
    /// Add an entry that the archive does not have
    #[arg(long, num_args = 3, value_names = ["KEY", "TARGET", "FILE"])]
    add: Vec<OsString>,
    /// Replace an entry that it has
    #[arg(long, num_args = 3, value_names = ["KEY", "TARGET", "FILE"])]
    replace: Vec<OsString>,
    /// Remove a key: for every target, or for those of --target
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
    /// The targets that --remove is about
    #[arg(long, value_name = "T,...", requires = "remove")]
    target: Vec<String>,
    /// Remove every key of these targets
    #[arg(long, value_name = "T,...")]
    remove_target: Vec<String>,
    #[command(flatten)]
    manifest: ManifestFlags,
    #[command(flatten)]
    compression: Compression,
    #[command(flatten)]
    jobs: Jobs,
}

/// A new version of an archive.
pub(super) struct Revision<'a> {
    archive: &'a Archive,
    options: WriteOptions,
    entries: Vec<NewEntry>,
}

impl<'a> Revision<'a> {
    /// Keeps the entries that pass. Their stored bytes are copied, unless `recompressed` is given.
    pub fn new(
        archive: &'a Archive,
        keep: impl Fn(&Entry<'_>) -> bool,
        recompressed: Option<WriteOptions>,
    ) -> Self {
        let is_copied = recompressed.is_none();
        let kept = |entry: Entry<'_>| {
            let (key, target) = (entry.key.to_owned(), entry.target.to_owned());
            let (archive, name) = (archive.clone(), (key.clone(), target.clone()));
            NewEntry {
                key,
                target,
                size: entry.size.unwrap_or(0).min(kpack_core::limits::OBJECT_BYTES),
                metadata: entry.metadata.to_owned(),
                encode: Box::new(move |encoder, options| {
                    match archive.index().find(&name.0, &name.1) {
                        Some(entry) if is_copied => Encoded::copied(&archive, &entry, options),
                        _ => encoder.encode(&archive.fetch(&name.0, &name.1)?, options),
                    }
                }),
            }
        };
        let (scheme, plain) = (archive.index().scheme(), !archive.index().header().has_checksum());
        let mut as_it_is = WriteOptions::default();
        (as_it_is.scheme, as_it_is.plain) = (scheme, plain);
        let entries = archive.index().entries().filter(keep).map(kept).collect();
        Self { archive, options: recompressed.unwrap_or(as_it_is), entries }
    }

    /// Replaces the file. A target whose entries are all gone is no longer declared.
    pub fn write(&self, threads: usize, manifest: Option<&ManifestFlags>) -> Result<()> {
        let (index, output) = (self.archive.index(), Output::replacing(&self.archive.input)?);
        let mut writer =
            ArchiveWriter::start(output, index.group(), index.family(), &self.options)?;
        let before: HashSet<_> = index.entries().map(|entry| entry.target).collect();
        let after: HashSet<_> = self.entries.iter().map(|entry| &*entry.target).collect();
        for target in index.targets().filter(|it| after.contains(it) || !before.contains(it)) {
            writer.declare(target);
        }
        fill(writer, self.archive.path(), &self.entries, &self.options, threads, |sealed| {
            // The archive changes last: an edit that has taken effect cannot be run again.
            manifest.map_or(Ok(()), |flags| flags.write(|| sealed.preview(self.archive.path())))
        })
    }
}

impl Arguments {
    fn recompression(&self, archive: &Archive) -> Option<WriteOptions> {
        let Compression { compression, level, plain } = self.compression;
        let mut options = self.compression.options();
        if compression.is_none() {
            options.scheme = archive.index().scheme();
        }
        (compression.is_some() || level.is_some() || plain).then_some(options)
    }

    fn revision<'a>(&self, archive: &'a Archive) -> Result<Revision<'a>> {
        let absent = |what| Error::new(ErrorKind::KernelNotFound, format!("it has no {what}"));
        let (only, whole) =
            (targets::parse_list(&self.target)?, targets::parse_list(&self.remove_target)?);
        let is_for = |it: &Entry<'_>, target: &String| {
            normalize_target(it.target).is_ok_and(|it| it == *target)
        };
        let is_key = |it: &Entry<'_>, key: &String| {
            it.key == key && (only.is_empty() || only.iter().any(|target| is_for(it, target)))
        };
        let entries = || archive.index().entries();
        if let Some(key) = self.remove.iter().find(|key| !entries().any(|it| is_key(&it, key))) {
            return Err(absent(format!("entry {key} to remove")));
        }
        if let Some(target) = whole.iter().find(|target| !entries().any(|it| is_for(&it, target))) {
            return Err(absent(format!("code for {target} to remove")));
        }
        let keep = |it: &Entry<'_>| {
            !self.remove.iter().any(|key| is_key(it, key))
                && !whole.iter().any(|target| is_for(it, target))
        };
        let mut revision = Revision::new(archive, keep, self.recompression(archive));
        let position = |entries: &[NewEntry], new: &NewEntry| {
            entries.iter().position(|old| old.key == new.key && old.target == new.target)
        };
        for new in NewEntry::from_words(&self.replace)? {
            let missing =
                || absent(format!("entry {} for {} to replace; use --add", new.key, new.target));
            let at = position(&revision.entries, &new).ok_or_else(missing)?;
            let old = &mut revision.entries[at];
            (old.size, old.encode) = (new.size, new.encode);
        }
        for new in NewEntry::from_words(&self.add)? {
            if position(&revision.entries, &new).is_some() {
                return Err(Error::refused(format!(
                    "it has {} for {}; use --replace",
                    new.key, new.target
                )));
            }
            revision.entries.push(new);
        }
        Ok(revision)
    }
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let archive = Archive::open(&arguments.archive)?;
    arguments.manifest.check_apart_from(archive.path())?;
    let is_zstd = arguments.recompression(&archive).is_some_and(|it| it.scheme == Scheme::Zstd);
    if arguments.compression.level.is_some() && !is_zstd {
        return Err(usage("--level is for zstd; add --compression zstd").in_file(archive.path()));
    }
    let edits = arguments.add.len() + arguments.replace.len();
    let removals = arguments.remove.len() + arguments.remove_target.len();
    if edits + removals > 0 || arguments.recompression(&archive).is_some() {
        let revision =
            arguments.revision(&archive).map_err(|error| error.in_file(archive.path()))?;
        revision.write(arguments.jobs.jobs, Some(&arguments.manifest))
    } else if arguments.manifest.manifest.is_some() {
        arguments.manifest.write(|| Ok(archive))
    } else {
        Err(usage("there is nothing to do; see `kpack update --help`"))
    }
}
