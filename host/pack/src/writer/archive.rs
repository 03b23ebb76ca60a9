//! Writing an archive, one object at a time.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::output::Output;
use kpack_base::{InFile, Refusal, Result};
use kpack_core::archive::{Header, Scheme};
use kpack_core::dense::Record;
use kpack_core::stamp::Stamp;
use kpack_load::Archive;

use super::dense::{Frame, Spool};
use super::encoder::{Encoded, Encoder};
use super::options::WriteOptions;
use super::toc::{Blob, TocBuilder};

const PAYLOAD_START: u64 = 64;
/// Lets firmware use an uncompressed code object where it lies.
const BLOB_ALIGNMENT: u64 = 256;

/// Streams objects into a new archive, which gets its name when it is whole.
///
/// ```
/// use kpack_host::{Archive, ArchiveWriter, WriteOptions};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("demo_gfx1100.kpack");
/// let mut writer = ArchiveWriter::create(&path, "demo", "gfx1100", &WriteOptions::default())?;
/// writer.add("lib/libdemo.so#0", "gfx1100", b"code")?;
/// writer.finish()?;
/// assert_eq!(Archive::open(&path)?.fetch("lib/libdemo.so#0", "gfx1100")?, b"code");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ArchiveWriter {
    output: Output,
    /// Where the next byte goes, or `None` after a failed write.
    position: Option<u64>,
    options: WriteOptions,
    encoder: Encoder,
    toc: TocBuilder,
    /// The ordinals with each size and checksum.
    lookalikes: HashMap<(u64, u32), Vec<usize>>,
    /// Where dense objects wait. Until they are written, ordinals count them there.
    spool: Option<Spool>,
}

impl ArchiveWriter {
    /// Starts an archive. `group` names the binaries that it serves; `family` is a label.
    pub fn create(path: &Path, group: &str, family: &str, options: &WriteOptions) -> Result<Self> {
        Self::start(Output::alone(path)?, group, family, options)
    }

    pub(crate) fn start(
        output: Output,
        group: &str,
        family: &str,
        options: &WriteOptions,
    ) -> Result<Self> {
        options.check().in_file(output.path())?;
        let spool = (options.scheme == Scheme::Dense).then(|| Spool::beside(output.path()));
        let spool = spool.transpose().in_file(output.path())?;
        let mut toc = TocBuilder::default();
        toc.group = group.to_owned();
        toc.family = family.to_owned();
        let mut writer = Self {
            output,
            position: Some(0),
            options: options.clone(),
            encoder: Encoder::default(),
            toc,
            lookalikes: HashMap::new(),
            spool,
        };
        let frame_count = if options.scheme == Scheme::None { 0 } else { 4 };
        writer
            .append(&vec![0; PAYLOAD_START as usize + frame_count])
            .in_file(writer.output.path())?;
        Ok(writer)
    }

    /// Declares a target before, or without, any entry for it. Adding an entry declares its own.
    pub fn declare(&mut self, target: &str) {
        self.toc.declare(target);
    }

    /// States which build a binary's code for a target is from. The plain layout leaves it out.
    pub(crate) fn stamp(&mut self, kernel_name: &str, target: &str, stamp: Stamp) {
        self.toc.stamps.entry(kernel_name.to_owned()).or_default().insert(target.to_owned(), stamp);
    }

    /// Compresses and appends an object. A key may have each target once.
    pub fn add(&mut self, key: &str, target: &str, object: &[u8]) -> Result<()> {
        let encoded = self.encoder.encode(object, &self.options).in_file(self.output.path())?;
        self.add_encoded(key, target, &encoded, &[])
    }

    /// An object as an archive with these options stores it. Many threads may call this at once.
    pub fn stored_form(object: &[u8], options: &WriteOptions) -> Result<Vec<u8>> {
        Ok(Encoder::default().encode(object, options)?.bytes)
    }

    /// Appends to a plain archive the [stored form](Self::stored_form) of an object of `size` bytes.
    /// `metadata` is one MessagePack value, or nothing.
    pub fn add_stored(
        &mut self,
        key: &str,
        target: &str,
        stored: &[u8],
        size: u64,
        metadata: &[u8],
    ) -> Result<()> {
        self.add_encoded(
            key,
            target,
            &Encoded { bytes: stored.to_vec(), size, checksum: None, prepared: None },
            metadata,
        )
    }

    /// Appends an object that was encoded with this writer's options.
    pub(crate) fn add_encoded(
        &mut self,
        key: &str,
        target: &str,
        object: &Encoded,
        metadata: &[u8],
    ) -> Result<()> {
        let ordinal = self.toc.admit(key, target).and_then(|()| self.store(object));
        self.toc.push(key, target, ordinal.in_file(self.output.path())?, metadata);
        Ok(())
    }

    /// Writes the table of contents and gives the file its name. Returns its length.
    pub fn finish(mut self) -> Result<u64> {
        let len = self.seal(0, |_| Ok(()))?;
        self.output.commit().map(|()| len)
    }

    /// Completes the file under its temporary name, and returns its length.
    ///
    /// A dense archive is compressed only now, on `threads`. `advance` is then given each entry's size.
    pub(crate) fn seal(
        &mut self,
        threads: usize,
        advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<u64> {
        if let Some(spool) = self.spool.take() {
            self.write_dense(&spool, threads, advance).in_file(self.output.path())?;
        }
        self.write_toc().in_file(self.output.path())
    }

    /// Opens the sealed file as if it had the name `path` already.
    pub(crate) fn preview(&self, path: &Path) -> Result<Archive> {
        let file = self.output.file.get_ref().try_clone().in_file(path)?;
        Archive::from_input(Input::from_file(file, path)?)
    }

    /// The sealed file.
    pub(crate) fn into_output(self) -> Output {
        self.output
    }

    fn write_dense(
        &mut self,
        spool: &Spool,
        threads: usize,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let uses = self.toc.uses();
        let waiting = std::mem::take(&mut self.toc.blobs);
        let mut ordinals = vec![0; waiting.len()];
        let level = self.options.level();
        spool.finish(level, threads, |Frame { object, base, bytes }| {
            let base = base.map(|base| self.toc.blobs[ordinals[base]].range.clone());
            let record: Vec<_> =
                Record::encode_header(level.clamp(1, 22) as u8, base).chain(bytes).collect();
            ordinals[object] = self.toc.blobs.len();
            let range = self.append_stored(&record)?;
            self.toc.blobs.push(Blob { range, ..waiting[object] });
            advance(waiting[object].size * uses[object])
        })?;
        self.toc.renumber(&ordinals);
        Ok(())
    }

    fn write_toc(&mut self) -> Result<u64> {
        let toc_offset = self.position()?;
        let toc = self.toc.encode(&self.options, PAYLOAD_START..toc_offset)?;
        self.append(&toc)?;
        let file = &mut self.output.file;
        file.rewind()?;
        file.write_all(&Header::encode(toc_offset, &toc, !self.options.plain))?;
        if self.options.scheme != Scheme::None {
            file.seek(SeekFrom::Start(PAYLOAD_START))?;
            file.write_all(&(self.toc.blobs.len() as u32).to_le_bytes())?;
        }
        file.flush()?;
        self.position()
    }

    fn position(&self) -> Result<u64> {
        self.position.ok_or_else(|| io::Error::other("an earlier write failed").into())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let position = self.position()?;
        self.position = None;
        self.output.file.write_all(bytes)?;
        self.position = Some(position + bytes.len() as u64);
        Ok(())
    }

    /// Returns the object's ordinal, which is an earlier one's if their bytes are the same.
    fn store(&mut self, object: &Encoded) -> Result<usize> {
        let likeness = object.checksum.map(|checksum| (object.size, checksum));
        let lookalikes = likeness.and_then(|likeness| self.lookalikes.get(&likeness)).cloned();
        for ordinal in lookalikes.unwrap_or_default() {
            if self.read_back(ordinal)? == object.bytes {
                return Ok(ordinal);
            }
        }
        let range = match self.spool.as_mut().zip(object.prepared.clone()) {
            Some((spool, prepared)) => spool.push(&object.bytes, prepared).map(|()| 0..0),
            None => self.append_stored(&object.bytes),
        }?;
        let ordinal = self.toc.blobs.len();
        self.toc.blobs.push(Blob { range, size: object.size, checksum: object.checksum });
        if let Some(likeness) = likeness {
            self.lookalikes.entry(likeness).or_default().push(ordinal);
        }
        Ok(ordinal)
    }

    /// Appends an object behind its length or its padding, and returns its place.
    fn append_stored(&mut self, stored: &[u8]) -> Result<Range<u64>> {
        if self.options.scheme != Scheme::None {
            let too_long =
                |_| Refusal::PastLimit.because("a compressed object is past the limit of 4 GiB");
            self.append(&u32::try_from(stored.len()).map_err(too_long)?.to_le_bytes())?;
        } else if !self.options.plain {
            let padding = self.position()?.wrapping_neg() % BLOB_ALIGNMENT;
            self.append(&[0; BLOB_ALIGNMENT as usize][..padding as usize])?;
        }
        let start = self.position()?;
        self.append(stored)?;
        Ok(start..self.position()?)
    }

    fn read_back(&mut self, ordinal: usize) -> Result<Vec<u8>> {
        if let Some(spool) = &self.spool {
            return spool.read(ordinal);
        }
        let range = self.toc.blobs[ordinal].range.clone();
        let end = self.position()?;
        let file = &mut self.output.file;
        let mut bytes = Vec::new();
        self.position = None;
        file.seek(SeekFrom::Start(range.start))?;
        file.get_mut().take(range.end - range.start).read_to_end(&mut bytes)?;
        self.position = Some(file.seek(SeekFrom::Start(end))?);
        Ok(bytes)
    }
}

impl fmt::Debug for ArchiveWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArchiveWriter").field("path", &self.output.path()).finish_non_exhaustive()
    }
}
