//! Listing one layer, and unpacking what must be read of it.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use kpack_base::{Error, InFile, Progress, Refusal, Result};
use kpack_binary::may_hold_code;

use super::store::{BYTE_LIMIT, Layer, Store, check_digest};
use super::stream::{Hashing, LayerReader, damaged};
use crate::databases::{DatabaseFile, Handler};

/// How many members its layers may have together.
const MEMBER_LIMIT: usize = 2 << 20;
/// What is kept of a file that need not be read, so that its kind can still be told.
const START_BYTES: u64 = 64;

/// What a member of a layer is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// A folder.
    Folder,
    /// A file. `is_unpacked` if all of it is on disk, and not only its start and its length.
    File {
        /// See above.
        is_unpacked: bool,
    },
    /// A symbolic link with this text.
    Symlink(PathBuf),
    /// Another name for the member at this path.
    HardLink(PathBuf),
    /// A device or FIFO.
    Special,
}

/// What a layer says of a member besides its name and contents.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// With the set-uid and set-gid bits.
    pub mode: u32,
    /// The numbers of its owner and group.
    pub ids: [u64; 2],
    /// Their names.
    pub names: [String; 2],
    /// In seconds since 1970.
    pub modified: u64,
    /// Its PAX records, such as extended attributes, but for its path, link and size.
    pub records: Vec<(String, Vec<u8>)>,
}

/// One entry of a layer.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its path as the layer has it, without `.` or a `/` at the start.
    pub name: PathBuf,
    /// Where it lands, once the links among its folders are followed.
    pub place: PathBuf,
    /// What it is.
    pub kind: MemberKind,
    /// Its owner, mode, time and so on.
    pub attributes: Attributes,
    /// Its headers and contents in a tar file, or its number in a zip file.
    pub range: Range<u64>,
    /// For a file or a hard link, the number of the contents in the image.
    pub contents: Option<usize>,
}

/// Unpacks the layers of one image. The contents of each file go into `folder`, under a number.
pub(super) struct Unpacker<'a> {
    pub folder: &'a Path,
    pub progress: &'a Progress,
    pub files: usize,
    pub members: usize,
    pub bytes: u64,
}

/// A path in an archive, which must stay inside it.
fn inside(path: &Path) -> Result<PathBuf> {
    let mut name = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(part) => name.push(part),
            Component::ParentDir if !name.pop() => {
                return Err(
                    Refusal::UnsafePath.because(format!("its member {path:?} leads outside"))
                );
            }
            _ => {}
        }
    }
    Ok(name)
}

/// Whether some command reads a file that is not GPU code by its first bytes.
fn is_read_by_name(name: &Path) -> bool {
    let absolute = Path::new("/").join(name);
    let is_in = |folder: &str| name.parent().is_some_and(|parent| parent.ends_with(folder));
    let is_record = name.ends_with("RECORD")
        || is_in("conda-meta")
        || (is_in("dpkg/info") && name.extension().is_some_and(|extension| extension == "list"));
    is_record
        || name.ends_with("ld.so.conf")
        || is_in("ld.so.conf.d")
        || Handler::of_shared_file(&absolute).is_some()
        || DatabaseFile::of("/".as_ref(), name, &absolute, false).is_some()
}

/// Counts the bytes that the tar reader has taken.
struct Counted<'a, R> {
    inner: R,
    position: &'a Cell<u64>,
    /// Whether to supply the padding of the last member, which umoci leaves out.
    pads: bool,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.position.get();
        let len = match self.inner.read(buffer)? {
            0 if self.pads => io::repeat(0).take(position.wrapping_neg() % 512).read(buffer)?,
            len => len,
        };
        self.position.set(position + len as u64);
        Ok(len)
    }
}

impl Unpacker<'_> {
    fn add(
        &mut self,
        name: &Path,
        kind: MemberKind,
        attributes: Attributes,
        range: Range<u64>,
    ) -> Result<Member> {
        self.members += 1;
        if self.members > MEMBER_LIMIT {
            return Err(Refusal::PastLimit
                .because(format!("it is past the limit of {MEMBER_LIMIT} members")));
        }
        let contents = matches!(kind, MemberKind::File { .. }).then(|| self.files - 1);
        Ok(Member { name: inside(name)?, place: PathBuf::new(), kind, attributes, range, contents })
    }

    fn unpack_file(
        &mut self,
        name: &Path,
        size: u64,
        contents: &mut dyn Read,
    ) -> Result<MemberKind> {
        self.progress.check()?;
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > BYTE_LIMIT {
            return Err(Refusal::PastLimit.because("its files are past the limit of 512 GiB"));
        }
        let path = self.folder.join(self.files.to_string());
        self.files += 1;
        let mut start = Vec::new();
        contents.take(START_BYTES).read_to_end(&mut start).map_err(damaged)?;
        let is_unpacked = may_hold_code(&start) || is_read_by_name(&inside(name)?);
        let file = File::create_new(&path).in_file(&path)?;
        let mut output = BufWriter::with_capacity(size.min(1 << 20) as usize, &file);
        output.write_all(&start).in_file(&path)?;
        let rest = if is_unpacked {
            io::copy(contents, &mut output)
        } else {
            io::copy(contents, &mut io::sink())
        };
        if rest.map_err(damaged)? + start.len() as u64 != size {
            return Err(Error::malformed(format!("it is cut short, in {}", name.display())));
        }
        output.flush().and_then(|()| file.set_len(size)).in_file(&path)?;
        Ok(MemberKind::File { is_unpacked })
    }

    /// Reads a whole layer, and verifies its digests.
    pub fn read_tar(&mut self, store: &Store, layer: &Layer) -> Result<Vec<Member>> {
        let mut reader = LayerReader::open(&store.file(&layer.name)?, self.progress)?;
        let mut hashed = Hashing::new(&mut reader);
        let position = Cell::new(0);
        let pads = layer.diff_id.is_some();
        let mut tar = tar::Archive::new(Counted { inner: &mut hashed, position: &position, pads });
        let mut members = Vec::new();
        let mut end = 0;
        for entry in tar.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let (name, attributes) = (
                entry.path().map_err(damaged)?.into_owned(),
                attributes_of(&mut entry).map_err(damaged)?,
            );
            let link = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
            let kind = match entry.header().entry_type() {
                tar::EntryType::Directory => Some(MemberKind::Folder),
                tar::EntryType::Symlink => Some(MemberKind::Symlink(link)),
                tar::EntryType::Link => Some(MemberKind::HardLink(inside(&link)?)),
                tar::EntryType::Char | tar::EntryType::Block | tar::EntryType::Fifo => {
                    Some(MemberKind::Special)
                }
                tar::EntryType::XGlobalHeader => None,
                _ => Some(self.unpack_file(&name, entry.size(), &mut entry)?),
            };
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
            let range = std::mem::replace(&mut end, position.get().next_multiple_of(512))..end;
            members.extend(kind.map(|kind| self.add(&name, kind, attributes, range)).transpose()?);
        }
        // Only a digest or the end's zeros can show that a tar file was not cut between two members.
        let has_end = position.get() > end;
        let mut rest = io::BufReader::new(&mut hashed).bytes();
        // An engine ignores what follows the end of a layer, but `tar -i` reads on in a file.
        if layer.diff_id.is_none()
            && rest.find(|byte| !matches!(byte, Ok(0))).transpose().map_err(damaged)?.is_some()
        {
            let cause = "more follows the end of its tar file, as when several are joined; make one of them";
            return Err(Error::malformed(cause));
        }
        io::copy(&mut hashed, &mut io::sink()).map_err(damaged)?;
        let diff_id = hashed.digest();
        check_digest(layer.digest.as_deref(), &reader.finish()?)?;
        check_digest(layer.diff_id.as_deref(), &diff_id)?;
        if !has_end && layer.diff_id.is_none() {
            return Err(Error::malformed("it is cut short"));
        }
        Ok(members)
    }

    pub fn read_zip(&mut self, path: &Path) -> Result<Vec<Member>> {
        let malformed =
            |error| Error::malformed(format!("it cannot be read as a zip file: {error}"));
        let mut zip =
            zip::ZipArchive::new(io::BufReader::new(File::open(path)?)).map_err(malformed)?;
        let mut members = Vec::new();
        for number in 0..zip.len() {
            let mut entry = zip.by_index(number).map_err(malformed)?;
            let name = PathBuf::from(&*entry.name().map_err(malformed)?);
            let mode =
                entry.unix_mode().unwrap_or(if entry.is_dir() { 0o755 } else { 0o644 }) & 0o7777;
            let kind = if entry.is_dir() {
                MemberKind::Folder
            } else if entry.is_symlink() {
                MemberKind::Symlink(
                    io::read_to_string((&mut entry).take(4096)).map_err(damaged)?.into(),
                )
            } else {
                self.unpack_file(&name, entry.size(), &mut entry)?
            };
            let attributes = Attributes { mode, ..Attributes::default() };
            members.push(self.add(&name, kind, attributes, number as u64..number as u64 + 1)?);
        }
        Ok(members)
    }
}

fn attributes_of(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<Attributes> {
    let header = entry.header();
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    let mut attributes = Attributes {
        mode: header.mode().unwrap_or(0) & 0o7777,
        ids: [header.uid().unwrap_or(0), header.gid().unwrap_or(0)],
        names: [text(header.username_bytes()), text(header.groupname_bytes())],
        modified: header.mtime().unwrap_or(0),
        records: Vec::new(),
    };
    if header.entry_type() == tar::EntryType::XGlobalHeader {
        return Ok(attributes);
    }
    for record in entry.pax_extensions()?.into_iter().flatten() {
        let record = record?;
        let key = text(Some(record.key_bytes()));
        if key.starts_with("GNU.sparse") {
            return Err(io::Error::other("a sparse file in the PAX form cannot be read"));
        } else if !matches!(&*key, "path" | "linkpath" | "size") {
            attributes.records.push((key, record.value_bytes().to_owned()));
        }
    }
    Ok(attributes)
}
