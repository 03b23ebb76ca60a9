//! The input: a wheel, or the folder that one unpacks to.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::{Cursor, Input};
use kpack_base::output::confined;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::walk::list;

/// A wheel that unpacks to more than this, and to more than `BOMB_RATIO` times its size, is refused.
const BOMB_BYTES: u64 = 1 << 30;
const BOMB_RATIO: u64 = 200;
const COPY_BUFFER: u64 = 256 << 10;
/// The mode of a member that states none.
pub const PLAIN_MODE: u32 = 0o644;

/// A file or an empty folder of the input.
#[derive(Debug)]
pub struct Member {
    /// Its path, with forward slashes. A folder's ends in one.
    pub name: String,
    /// Its permission bits.
    pub mode: u32,
    /// Its length once unpacked.
    pub size: u64,
    /// Its position in the zip file.
    pub index: usize,
}

impl Member {
    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.name.ends_with('/')
    }
}

/// A wheel, or the folder that one unpacks to.
#[derive(Debug)]
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// Its files and empty folders.
    pub members: Vec<Member>,
    /// `None` for a folder. Each reader takes a clone.
    pub zip: Option<ZipArchive<Cursor>>,
}

/// The zip crate's error as ours.
pub fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::caused_by(ErrorKind::InvalidFormat, other),
    }
}

impl Source {
    /// Lists the members, and refuses unsafe names and zip bombs.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut members, zip) = if path.is_dir() {
            (list_folder(path)?, None)
        } else {
            let (members, zip) = list_zip(Input::open(path)?).in_file(path)?;
            (members, Some(zip))
        };
        let parents = check_names(&members).in_file(path)?;
        members.retain(|member| !parents.contains(member.name.trim_end_matches('/')));
        Ok(Self { path: path.to_owned(), members, zip })
    }

    /// The file's name without `.whl`, if that has the form of a wheel's.
    pub fn wheel_stem(&self) -> Option<&str> {
        self.path
            .file_name()?
            .to_str()?
            .strip_suffix(".whl")
            .filter(|stem| stem.split('-').count() >= 5)
    }

    /// Where a member is, or what messages call it.
    pub fn path_of(&self, member: &Member) -> PathBuf {
        self.path.join(&member.name)
    }

    /// Hands `consume` a member's bytes. Its size and checksum are checked as they end.
    pub fn read<T>(
        &self,
        member: &Member,
        consume: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let path = &self.path_of(member);
        let left = member.size;
        match self.zip.clone() {
            Some(mut zip) => consume(&mut Exact {
                inner: zip.by_index(member.index).map_err(zip_error).in_file(path)?,
                left,
                path,
            }),
            None => consume(&mut Exact { inner: File::open(path).in_file(path)?, left, path }),
        }
    }

    /// Writes a member's bytes.
    pub fn copy(&self, member: &Member, to: &mut dyn Write) -> Result<()> {
        self.read(member, |from| copy(from, member.size, to))
    }

    /// The UTF-8 text of a member that every wheel has.
    pub fn text(&self, name: &str) -> Result<String> {
        let fault = |cause: &str| Error::malformed(cause).in_file(self.path.join(name));
        let member = self.members.iter().find(|member| member.name == name);
        let member = member.ok_or_else(|| fault("every wheel has this file, but it is missing"))?;
        check_text_size(member.size).in_file(self.path.join(name))?;
        let mut bytes = Vec::new();
        self.copy(member, &mut bytes)?;
        String::from_utf8(bytes).map_err(|_| fault("it is not UTF-8 text"))
    }
}

/// Refuses a length that no configuration or metadata has.
pub fn check_text_size(len: u64) -> Result<()> {
    if len > 16 << 20 {
        return Err(Error::malformed("it is past the limit of 16 MiB for text"));
    }
    Ok(())
}

/// Copies to the end in large steps. `size` only chooses the buffer.
pub fn copy(from: impl Read, size: u64, to: &mut dyn Write) -> Result<()> {
    let capacity = size.clamp(8 << 10, COPY_BUFFER) as usize;
    Ok(io::copy(&mut io::BufReader::with_capacity(capacity, from), to).map(drop)?)
}

/// Yields exactly the declared bytes, and names the member in its errors.
struct Exact<'a, R> {
    inner: R,
    left: u64,
    path: &'a Path,
}

impl<R: Read> Read for Exact<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let named = |error: Error| io::Error::other(error.in_file(self.path));
        let len =
            self.inner.read(buffer).map_err(|error| named(Error::from(error).about("damaged")))?;
        if len as u64 > self.left || (len == 0 && self.left > 0 && !buffer.is_empty()) {
            return Err(named(Error::malformed("damaged: it is not of the size it declares")));
        }
        self.left -= len as u64;
        Ok(len)
    }
}

fn list_zip(input: Input) -> Result<(Vec<Member>, ZipArchive<Cursor>)> {
    let limit = input.len().saturating_mul(BOMB_RATIO).max(BOMB_BYTES);
    let mut zip = ZipArchive::new(Cursor { input: Arc::new(input), position: 0 })
        .map_err(|error| zip_error(error).about("not a wheel, or a truncated one"))?;
    if zip.has_duplicate_names() {
        return Err(Refusal::Ambiguous.because("two members have the same name; rebuild the wheel"));
    }
    if zip.has_overlapping_entries().map_err(zip_error)? {
        return Err(Refusal::PastLimit.because("its members overlap, as in a zip bomb"));
    }
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let file = zip.by_index_raw(index).map_err(zip_error)?;
        let mode = file.unix_mode().map(|mode| mode & 0o777).filter(|&mode| mode != 0);
        let name = file.name().map_err(zip_error)?.into_owned();
        members.push(Member { name, mode: mode.unwrap_or(PLAIN_MODE), size: file.size(), index });
    }
    let total = members.iter().fold(0, |total, member| member.size.saturating_add(total));
    if total > limit {
        return Err(Refusal::PastLimit.because(format!(
            "it unpacks to {total} bytes, over {BOMB_RATIO} times its size, as a zip bomb does; \
             if you trust it, unpack it and split the folder"
        )));
    }
    Ok((members, zip))
}

fn list_folder(root: &Path) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for listed in list(root) {
        let (relative, kind) = listed?;
        let path = root.join(&relative);
        let refused = |cause: &str| Refusal::UnsafePath.because(cause).in_file(&path);
        let metadata = path.metadata().in_file(&path)?;
        let leads_out = kind.is_symlink() && !real_path(&path).starts_with(real_path(root));
        if leads_out || !(kind.is_dir() || metadata.is_file()) {
            return Err(refused("a wheel holds only files, folders and copies of its own files"));
        }
        let parts: Option<Vec<_>> = relative.iter().map(|part| part.to_str()).collect();
        let name = parts.ok_or_else(|| refused("names in a wheel must be UTF-8"))?.join("/");
        let name = if kind.is_dir() { name + "/" } else { name };
        members.push(Member { name, mode: mode_of(&metadata), size: metadata.len(), index: 0 });
    }
    Ok(members)
}

#[cfg(unix)]
fn mode_of(metadata: &std::fs::Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o777
}

#[cfg(not(unix))]
fn mode_of(metadata: &std::fs::Metadata) -> u32 {
    if metadata.is_dir() { 0o755 } else { PLAIN_MODE }
}

/// Refuses names that lead outside or to one place. Returns the folders that hold something.
fn check_names(members: &[Member]) -> Result<HashSet<String>> {
    let mut seen = HashSet::new();
    let mut parents = HashSet::new();
    for Member { name, .. } in members {
        confined(name)?;
        let path = name.strip_suffix('/').unwrap_or(name);
        let has_drive = path.as_bytes().get(1) == Some(&b':');
        if has_drive || path.contains('\\') || path.split('/').any(|part| matches!(part, "" | "."))
        {
            return Err(Refusal::UnsafePath
                .because(format!("the name {name:?} is not a plain relative path")));
        }
        if !seen.insert(path) {
            return Err(
                Refusal::Ambiguous.because(format!("two members have the same name, {path:?}"))
            );
        }
        parents.extend(path.match_indices('/').map(|(slash, _)| &path[..slash]));
    }
    match members.iter().find(|member| parents.contains(&*member.name)) {
        Some(file) => {
            Err(Refusal::Ambiguous.because(format!("{:?} is both a file and a folder", file.name)))
        }
        None => Ok(parents.into_iter().map(Into::into).collect()),
    }
}
