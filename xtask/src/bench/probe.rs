//! Samples that each need a fresh process, so that no run inherits another's heap.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use kpack_host::{ArchiveWriter, WriteOptions};
use kpack_tests::capi::{Archive, Library, Request};
use kpack_tests::fixtures::marker;

use super::harness::Sample;
use crate::shell::{Queue, files_in, share, show};

/// Each prints its seconds and its bytes.
#[derive(clap::Subcommand)]
pub enum Probe {
    /// Open an archive; the bytes are what became resident
    Open { library: PathBuf, archive: PathBuf },
    /// Open an archive and fetch its object of median size
    FetchMedian { library: PathBuf, archive: PathBuf },
    /// Make a cache, and follow a marker to an archive's object of median size
    FirstLoad { library: PathBuf, archive: PathBuf },
    /// Compress every object of a folder's archives at level 3, from memory, on two threads
    CompressAlone { folder: PathBuf },
    /// Fetch and free every object of an open archive
    FetchAll { library: PathBuf, archive: PathBuf, threads: usize },
    /// Decode and free every object with nothing but pread, malloc and libzstd
    BareLoop { archive: PathBuf },
    /// Write an archive's objects again
    Write { archive: PathBuf, output: PathBuf },
    /// Write them as libzstd's level 3 would
    WriteStock { archive: PathBuf, output: PathBuf },
    /// The bare loop on that output
    LoadStock { archive: PathBuf, frames: PathBuf },
    /// Compress each object into one level-3 frame; the bytes are their sum
    FrameSizes { archive: PathBuf },
}

/// Runs a probe in a new process.
pub fn sample(name: &str, arguments: &[&dyn AsRef<OsStr>]) -> Result<Sample> {
    let mut probe = Command::new(env::current_exe()?);
    let output = probe.args(["probe", name]).args(arguments).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`{}` ended with {}", show(&probe), output.status);
    let printed = String::from_utf8(output.stdout)?;
    let (seconds, bytes) = printed.trim().split_once(' ').context("a probe prints two numbers")?;
    Ok(Sample { seconds: seconds.parse()?, bytes: bytes.parse()? })
}

impl Probe {
    pub fn run(&self) -> Result<()> {
        let (seconds, bytes) = match self {
            Self::Open { library, archive } => open(&Library::load(library)?, archive)?,
            Self::FetchMedian { library, archive } => {
                (fetch_median(&Library::load(library)?, archive)?, 0)
            }
            Self::FirstLoad { library, archive } => {
                (first_load(&Library::load(library)?, archive)?, 0)
            }
            Self::CompressAlone { folder } => (compress_alone(folder)?, 0),
            Self::FetchAll { library, archive, threads } => {
                (fetch_all(&Library::load(library)?, archive, *threads)?, 0)
            }
            Self::BareLoop { archive } => (bare_loop(archive, &objects(archive)?)?, 0),
            Self::Write { archive, output } => (write(archive, output)?, 0),
            Self::WriteStock { archive, output } => (write_stock(archive, output)?, 0),
            Self::LoadStock { archive, frames } => (load_stock(archive, frames)?, 0),
            Self::FrameSizes { archive } => (0.0, frame_sizes(archive)?),
        };
        println!("{seconds} {bytes}");
        Ok(())
    }
}

/// The seconds that `work` takes, and its result.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed().as_secs_f64(), result))
}

pub fn failed(code: i32) -> anyhow::Error {
    anyhow!("the C API gave code {code}")
}

/// One entry of a zstd archive.
pub struct Object {
    key: String,
    target: String,
    pub size: usize,
    /// Offset and length. AMD's archives do not state them.
    pub frame: Option<(u64, usize)>,
}

/// The entries, in file order. Only the table of contents is read.
pub fn objects(archive: &Path) -> Result<Vec<Object>> {
    let file = File::open(archive).with_context(|| archive.display().to_string())?;
    let mut toc_offset = [0; 8];
    file.read_exact_at(&mut toc_offset, 8)?;
    (&file).seek(SeekFrom::Start(u64::from_le_bytes(toc_offset)))?;
    let toc = rmpv::decode::read_value(&mut BufReader::new(file))?;
    let mut objects = Vec::new();
    for (key, targets) in toc["toc"].as_map().context("no toc")? {
        for (target, entry) in targets.as_map().context("a key has no targets")? {
            let length = |field: &str| entry[field].as_u64().map(|length| length as usize);
            objects.push(Object {
                key: key.as_str().context("a key is not text")?.into(),
                target: target.as_str().context("a target is not text")?.into(),
                size: length("original_size").context("an entry states no size")?,
                frame: entry["frame_offset"].as_u64().zip(length("frame_size")),
            });
        }
    }
    Ok(objects)
}

/// The least that any loader must do: one context and one read buffer serve every object.
pub struct Bare {
    file: File,
    context: zstd::zstd_safe::DCtx<'static>,
    read_buffer: Vec<u8>,
}

impl Bare {
    pub fn new(archive: &Path, objects: &[Object]) -> Result<Self> {
        let longest = objects.iter().filter_map(|object| object.frame).map(|(_, len)| len).max();
        let read_buffer = vec![0; longest.context("the archive states no frames")?];
        Ok(Self { file: File::open(archive)?, context: Default::default(), read_buffer })
    }

    /// libzstd verifies the frame's checksum.
    pub fn decode(&mut self, object: &Object) -> Result<Vec<u8>> {
        let (offset, length) = object.frame.context("an entry states no frame")?;
        let frame = &mut self.read_buffer[..length];
        self.file.read_exact_at(frame, offset)?;
        let mut decoded = Vec::with_capacity(object.size);
        ensure!(self.context.decompress(&mut decoded, frame) == Ok(object.size), "a bad frame");
        Ok(black_box(decoded))
    }
}

fn resident_bytes() -> Result<usize> {
    // Unlike the counters behind `status` and `getrusage`, this one is exact.
    let rollup = fs::read_to_string("/proc/self/smaps_rollup")?;
    let kibibytes = rollup.split_whitespace().skip_while(|word| *word != "Rss:").nth(1);
    Ok(kibibytes.context("no Rss in smaps_rollup")?.parse::<usize>()? * 1024)
}

fn open(library: &Library, path: &Path) -> Result<(f64, usize)> {
    let before = resident_bytes()?;
    let (seconds, _archive) = timed(|| library.open(path).map_err(failed))?;
    Ok((seconds, resident_bytes()?.saturating_sub(before)))
}

fn fetch(archive: &Archive<'_>, object: &Object) -> Result<()> {
    let fetched = archive.get_kernel(&object.key, &object.target).map_err(failed)?;
    ensure!(fetched.len() == object.size, "{} has the wrong size", object.key);
    Ok(())
}

fn median_object(path: &Path) -> Result<Object> {
    let mut objects = objects(path)?;
    objects.sort_by_key(|object| object.size);
    Ok(objects.swap_remove(objects.len() / 2))
}

fn first_load(library: &Library, path: &Path) -> Result<f64> {
    let object = median_object(path)?;
    let (name, index) = object.key.rsplit_once('#').context("a key has no index")?;
    let marker = marker(name, &path.file_name().unwrap_or_default().to_string_lossy());
    let request = Request::new(&marker, &path.with_file_name(name), &[&object.target]);
    let (seconds, _cache) = timed(|| {
        let cache = library.cache().map_err(failed)?;
        let loaded = cache.load(&request, index.parse()?).map_err(failed)?;
        ensure!(loaded.len() == object.size, "{} has the wrong size", object.key);
        drop(loaded);
        Ok(cache)
    })?;
    Ok(seconds)
}

fn fetch_median(library: &Library, path: &Path) -> Result<f64> {
    let object = median_object(path)?;
    let (seconds, _archive) = timed(|| {
        let archive = library.open(path).map_err(failed)?;
        fetch(&archive, &object)?;
        Ok(archive)
    })?;
    Ok(seconds)
}

fn fetch_all(library: &Library, path: &Path, threads: usize) -> Result<f64> {
    let (objects, archive) = (objects(path)?, library.open(path).map_err(failed)?);
    let work =
        |mut objects: Queue<'_, Object>| objects.try_for_each(|object| fetch(&archive, object));
    Ok(timed(|| share(threads, &objects, work))?.0)
}

fn compress_alone(folder: &Path) -> Result<f64> {
    let mut all = Vec::new();
    for path in files_in(folder)? {
        let objects = objects(&path)?;
        let mut bare = Bare::new(&path, &objects)?;
        objects.iter().try_for_each(|object| bare.decode(object).map(|bytes| all.push(bytes)))?;
    }
    let longest = all.iter().map(Vec::len).max().unwrap_or(0);
    let work = |objects: Queue<'_, Vec<u8>>| {
        let (mut context, mut frame) =
            (zstd::bulk::Compressor::new(3)?, Vec::with_capacity(2 * longest));
        for object in objects {
            black_box(context.compress_to_buffer(object, &mut frame)?);
        }
        Ok(())
    };
    Ok(timed(|| share(2, &all, work))?.0)
}

pub fn bare_loop(path: &Path, objects: &[Object]) -> Result<f64> {
    let mut bare = Bare::new(path, objects)?;
    Ok(timed(|| objects.iter().try_for_each(|object| bare.decode(object).map(drop)))?.0)
}

fn frame_sizes(path: &Path) -> Result<usize> {
    let objects = objects(path)?;
    let mut bare = Bare::new(path, &objects)?;
    objects.iter().map(|object| Ok(zstd::bulk::compress(&bare.decode(object)?, 3)?.len())).sum()
}

fn decoded(archive: &Path) -> Result<Vec<Vec<u8>>> {
    let archive = kpack_host::Archive::open(archive)?;
    archive.index().entries().map(|entry| Ok(archive.fetch(entry.key, entry.target)?)).collect()
}

/// The seconds that our writer takes for an archive's objects.
fn write(archive: &Path, output: &Path) -> Result<f64> {
    let objects = decoded(archive)?;
    let mut writer = ArchiveWriter::create(output, "bench", "bench", &WriteOptions::default())?;
    let add = |(number, object): (usize, &Vec<u8>)| {
        Ok(writer.add(&number.to_string(), "gfx942", object)?)
    };
    Ok(timed(|| objects.iter().enumerate().try_for_each(add))?.0)
}

/// The same for libzstd's level 3 as it comes, with checksums. It writes one frame after another.
fn write_stock(archive: &Path, output: &Path) -> Result<f64> {
    let objects = decoded(archive)?;
    let mut file = fs::File::create(output)?;
    let mut context = zstd::bulk::Compressor::new(3)?;
    context.include_checksum(true)?;
    let add =
        |object: &Vec<u8>| Ok(std::io::Write::write_all(&mut file, &context.compress(object)?)?);
    Ok(timed(|| objects.iter().try_for_each(add))?.0)
}

/// The seconds that the bare loop takes for the frames of [`write_stock`].
fn load_stock(archive: &Path, frames: &Path) -> Result<f64> {
    let mut objects = objects(archive)?;
    let bytes = fs::read(frames)?;
    let mut rest = &bytes[..];
    for object in &mut objects {
        let len = zstd::zstd_safe::find_frame_compressed_size(rest)
            .map_err(|_| anyhow::anyhow!("a bad frame"))?;
        object.size =
            zstd::zstd_safe::get_frame_content_size(rest).ok().flatten().unwrap_or(0) as usize;
        object.frame = Some(((bytes.len() - rest.len()) as u64, len));
        rest = &rest[len..];
    }
    bare_loop(frames, &objects)
}
