//! Writing a layer again. Members that stay are copied byte for byte, headers and all.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use kpack_base::{Error, InFile, Progress, Result, parallel};
use kpack_install::image::{Compression, Form, Hashing, LayerReader, Member, Unpacked};
use kpack_install::names::kernel_name;

use super::edits::{self, Edits, NewMember};

const BLOCK: u64 = 512;
/// Each is compressed by itself, so the result is the same on any number of threads.
const CHUNK_BYTES: u64 = 8 << 20;
/// The room for a name in a tar header.
const NAME_BYTES: usize = 100;

/// A layer that has been written to a temporary file.
#[derive(Clone, Debug)]
pub(crate) struct NewLayer {
    pub file: PathBuf,
    pub len: u64,
    pub digest: String,
    pub diff_id: String,
}

/// Writes each layer that changes into `folder`.
pub(crate) fn rewrite_layers(
    image: &Unpacked,
    folder: &Path,
    threads: usize,
    progress: &Progress,
) -> Result<Vec<Option<NewLayer>>> {
    let mut layers = Vec::new();
    for (number, edits) in edits::of(image)?.into_iter().enumerate() {
        if edits.replaced.is_empty() && edits.added.is_empty() {
            layers.push(None);
            continue;
        }
        let file = folder.join(format!("{}-{number}", image.position));
        let mut output = BufWriter::new(File::create_new(&file).in_file(&file)?);
        let (len, digest, diff_id) = if image.store.form == Form::Zip {
            rewrite_zip(&image.store.path, &edits, &mut output, progress)
                .map(|()| Default::default())?
        } else {
            let input = image.store.file(&image.image().layers[number].name)?;
            let old = LayerReader::open(&input, progress)?;
            let mut tar =
                Hashing::new(EditedTar { old, steps: steps(&image.layers[number], edits)? });
            let mut stored = Hashing::new(&mut output);
            compress(&mut tar, Compression::of(&input)?, threads, &mut stored).in_file(&file)?;
            (stored.len, stored.digest(), tar.digest())
        };
        output.flush().in_file(&file)?;
        layers.push(Some(NewLayer { file, len, digest, diff_id }));
    }
    Ok(layers)
}

/// Copies a stream, compressed on all threads.
pub(super) fn compress(
    plain: &mut dyn Read,
    compression: Compression,
    threads: usize,
    output: &mut dyn Write,
) -> Result<()> {
    let chunks = std::iter::from_fn(|| {
        let mut chunk = Vec::new();
        match plain.take(CHUNK_BYTES).read_to_end(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|_| (chunk, 2 * CHUNK_BYTES))),
        }
    });
    let encode = |(): &mut (), chunk: Vec<u8>| match compression {
        Compression::None => Ok(chunk),
        Compression::Zstd => zstd::bulk::compress(&chunk, 0),
        Compression::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&chunk).and_then(|()| encoder.finish())
        }
    };
    let written =
        parallel::map_in_order(threads, chunks, encode, |bytes| output.write_all(&bytes?));
    written.map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))
}

/// One stretch of the new tar file, or of the old one that is left out.
enum Step {
    Copy(u64),
    Skip(u64),
    Read(Box<dyn Read>),
    /// It is opened when its turn comes, as there may be more files than descriptors.
    File(PathBuf),
}

struct EditedTar {
    old: LayerReader,
    steps: VecDeque<Step>,
}

impl Read for EditedTar {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(step) = self.steps.front_mut() {
            let len = match step {
                Step::Copy(left) if *left > 0 => {
                    let room = (buffer.len() as u64).min(*left) as usize;
                    // The padding of a last member may be missing.
                    let len = match self.old.read(&mut buffer[..room])? {
                        0 if *left < BLOCK => io::repeat(0).read(&mut buffer[..room])?,
                        0 => return Err(io::Error::other("the layer changed while it was read")),
                        len => len,
                    };
                    *left -= len as u64;
                    len
                }
                Step::Copy(_) => 0,
                Step::Skip(len) => {
                    io::copy(&mut self.old.by_ref().take(*len), &mut io::sink()).map(|_| 0)?
                }
                Step::Read(reader) => reader.read(buffer)?,
                Step::File(path) => {
                    *step = Step::Read(Box::new(File::open(path)?));
                    continue;
                }
            };
            if len > 0 {
                return Ok(len);
            }
            self.steps.pop_front();
        }
        Ok(0)
    }
}

fn steps(members: &[Member], Edits { replaced, added }: Edits) -> Result<VecDeque<Step>> {
    let mut steps = VecDeque::new();
    let mut position = 0;
    for (at, new) in replaced {
        let range = &members[at].range;
        steps.extend([Step::Copy(range.start - position), Step::Skip(range.end - range.start)]);
        position = range.end;
        steps.extend(new.map(steps_of).transpose()?.into_iter().flatten());
    }
    steps.push_back(Step::Copy(members.last().map_or(0, |last| last.range.end) - position));
    for new in added {
        steps.extend(steps_of(new)?);
    }
    steps.push_back(Step::Read(Box::new(io::repeat(0).take(2 * BLOCK))));
    Ok(steps)
}

fn steps_of(NewMember { name, attributes, file, linked_to }: NewMember) -> Result<Vec<Step>> {
    let mut header = tar::Header::new_ustar();
    let mut records = attributes.records;
    let kind = match (&file, &linked_to) {
        (None, _) => tar::EntryType::Directory,
        (_, Some(_)) => tar::EntryType::Link,
        _ => tar::EntryType::Regular,
    };
    let file = file.filter(|_| linked_to.is_none());
    let size = file
        .as_ref()
        .map_or(Ok(0), |path| path.metadata().map(|metadata| metadata.len()).in_file(path))?;
    let fields = header.as_old_mut();
    for (key, path, field) in
        [("path", Some(name), &mut fields.name), ("linkpath", linked_to, &mut fields.linkname)]
    {
        let bytes = path.unwrap_or_default().into_os_string().into_encoded_bytes();
        field.iter_mut().zip(&bytes).for_each(|(slot, byte)| *slot = *byte);
        records.extend((bytes.len() > NAME_BYTES).then(|| (key.to_owned(), bytes)));
    }
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(attributes.mode);
    header.set_uid(attributes.ids[0]);
    header.set_gid(attributes.ids[1]);
    header.set_mtime(attributes.modified);
    header
        .set_username(&attributes.names[0])
        .and_then(|()| header.set_groupname(&attributes.names[1]))?;
    header.set_cksum();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_pax_extensions(records.iter().map(|(key, value)| (&**key, &**value)))?;
    let headers = [&builder.get_ref()[..], header.as_bytes()].concat();
    let padding = Step::Read(Box::new(io::repeat(0).take(size.wrapping_neg() % BLOCK)));
    Ok([Step::Read(Box::new(io::Cursor::new(headers)))]
        .into_iter()
        .chain(file.map(Step::File))
        .chain([padding])
        .collect())
}

fn rewrite_zip(
    path: &Path,
    edits: &Edits,
    output: &mut BufWriter<File>,
    progress: &Progress,
) -> Result<()> {
    let mut copy = || {
        let mut old = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        let mut zip = zip::ZipWriter::new(&mut *output);
        zip.set_raw_comment(old.comment().into())?;
        let write = |zip: &mut zip::ZipWriter<_>, new: &NewMember, time: Option<zip::DateTime>| {
            let options =
                zip::write::SimpleFileOptions::default().unix_permissions(new.attributes.mode);
            let (name, options) =
                (kernel_name(&new.name), options.last_modified_time(time.unwrap_or_default()));
            let Some(file) = &new.file else { return zip.add_directory(name, options) };
            zip.start_file(name, options.large_file(file.metadata()?.len() >= u32::MAX.into()))?;
            Ok(io::copy(&mut File::open(file)?, zip).map(drop)?)
        };
        for number in 0..old.len() {
            progress.check().map_err(io::Error::other)?;
            let entry = old.by_index_raw(number)?;
            match edits.replaced.get(&number) {
                None => zip.raw_copy_file(entry)?,
                Some(Some(new)) => write(&mut zip, new, entry.last_modified())?,
                Some(None) => {}
            }
        }
        edits.added.iter().try_for_each(|new| write(&mut zip, new, None))?;
        zip.finish().map(drop)
    };
    copy().map_err(|error| Error::from(io::Error::from(error)).in_file(path))
}
