//! `kpack create`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kpack_base::input::{Input, check_object_size};
use kpack_base::output::named_by_user;
use kpack_base::paths::real_path;
use kpack_base::{InFile, Result, parallel};
use kpack_load::Archive;
use kpack_pack::split::overwrite::check_replaceable;
use kpack_pack::writer::{Encoded, Encoder, compatibility_note};
use kpack_pack::{ArchiveWriter, WriteOptions, normalize_target, write_manifest};

use super::arguments::{Compression, Jobs, usage};
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The objects, as three words each
    #[arg(required = true, value_name = "KEY TARGET FILE")]
    objects: Vec<OsString>,
    /// The archive to write
    #[arg(short, long, value_name = "ARCHIVE")]
    output: PathBuf,
    /// The name of the binaries that it serves [default: the archive's file stem]
    #[arg(long, visible_alias = "name")]
    group: Option<String>,
    /// A label for its GPUs [default: the first target]
    #[arg(long)]
    family: Option<String>,
    #[command(flatten)]
    manifest: ManifestFlags,
    #[command(flatten)]
    compression: Compression,
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
pub(super) struct ManifestFlags {
    /// Also write a manifest that lists the archive
    #[arg(long, value_name = "FILE.kpm", value_parser = manifest_name)]
    pub manifest: Option<PathBuf>,
    /// The install prefix that the manifest states
    #[arg(long, default_value = "lib", requires = "manifest")]
    prefix: String,
}

/// The ending is how a loader knows a manifest, and it keeps a slip from replacing another file.
fn manifest_name(typed: &str) -> Result<PathBuf, &'static str> {
    typed.ends_with(".kpm").then(|| typed.into()).ok_or("a manifest's name ends in .kpm")
}

impl ManifestFlags {
    pub fn check_apart_from(&self, archive: &Path) -> Result<()> {
        match &self.manifest {
            Some(manifest) if real_path(manifest) == real_path(archive) => {
                Err(usage("the manifest and the archive need two names").in_file(manifest))
            }
            _ => Ok(()),
        }
    }

    pub fn write(&self, open: impl FnOnce() -> Result<Archive>) -> Result<()> {
        let Some(manifest) = &self.manifest else { return Ok(()) };
        let archive = open()?;
        write_manifest(manifest, &self.prefix, archive.targets().map(|target| (target, &archive)))
    }
}

type Encode = Box<dyn Fn(&mut Encoder, &WriteOptions) -> Result<Encoded> + Sync>;

/// An entry to write.
pub(super) struct NewEntry {
    pub key: String,
    pub target: String,
    pub size: u64,
    pub metadata: Vec<u8>,
    pub encode: Encode,
}

impl NewEntry {
    /// Parses words that come as KEY TARGET FILE.
    pub fn from_words(words: &[OsString]) -> Result<Vec<Self>> {
        let (triples, []) = words.as_chunks() else {
            return Err(usage("each object takes three words: KEY TARGET FILE"));
        };
        let text = |word: &OsString| {
            word.to_str().map(str::to_owned).ok_or_else(|| usage(format!("{word:?} is not UTF-8")))
        };
        let entry = |[key, target, file]: &[OsString; 3]| {
            let (key, target) = (text(key)?, normalize_target(&text(target)?)?);
            let file = PathBuf::from(file);
            let size = Input::open(&file)?.len();
            check_object_size(size).in_file(&file)?;
            let encode: Encode = Box::new(move |encoder, options| {
                let input = Input::open(&file)?;
                encoder.encode(&input.read(0..input.len())?, options)
            });
            Ok(Self { key, target, size, metadata: Vec::new(), encode })
        };
        triples.iter().map(entry).collect()
    }
}

/// Compresses the entries on many threads, finishes the archive, and says what was written.
pub(super) fn fill(
    mut writer: ArchiveWriter,
    path: &Path,
    entries: &[NewEntry],
    options: &WriteOptions,
    threads: usize,
    before_naming: impl FnOnce(&ArchiveWriter) -> Result<()>,
) -> Result<()> {
    let (mut done, total) = (0, entries.iter().map(|entry| entry.size).sum());
    let progress = terminal::progress();
    parallel::map_in_order(
        threads,
        entries.iter().map(|entry| Ok((entry, entry.size))),
        |encoder: &mut Encoder, entry| Ok((entry, (entry.encode)(encoder, options)?)),
        |encoded: Result<_>| {
            let (entry, object) = encoded?;
            done += entry.size;
            progress.report(done, total);
            writer.add_encoded(&entry.key, &entry.target, &object, &entry.metadata)
        },
    )?;
    drop(progress);
    let len = writer.seal()?;
    before_naming(&writer)?;
    writer.commit()?;
    compatibility_note(options, len).into_iter().for_each(terminal::note);
    let objects = terminal::count(entries.len(), "object", "objects");
    terminal::print(format_args!("Wrote {objects} to {} ({})", path.display(), terminal::size(len)))
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let (path, options) = (&named_by_user(&arguments.output)?, arguments.compression.options());
    arguments.manifest.check_apart_from(path)?;
    let entries = NewEntry::from_words(&arguments.objects)?;
    for file in arguments.objects.iter().skip(2).step_by(3).filter(|_| path.exists()) {
        kpack_pack::mirror::check_apart(file.as_ref(), path)?;
    }
    check_replaceable(path, entries.iter().map(|it| (it.key.clone(), it.target.clone())))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let group = arguments.group.as_deref().unwrap_or(&stem);
    let family = arguments.family.as_deref().unwrap_or(&entries[0].target);
    let writer = ArchiveWriter::create(path, group, family, &options)?;
    fill(writer, path, &entries, &options, arguments.jobs.jobs, |_| Ok(()))?;
    arguments.manifest.write(|| Archive::open(path))
}
