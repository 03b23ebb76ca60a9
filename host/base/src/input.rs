//! Positioned reads from a regular file.
//!
//! Nothing is read through a pointer: a mapped file that someone truncates kills the process.

use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use kpack_core::archive::Source;

use crate::{Error, ErrorKind, InFile, Result, sys};

/// An open file that many threads may read at once. Its errors name it.
pub struct Input {
    bytes: Bytes,
    len: u64,
    path: PathBuf,
    metadata: Metadata,
}

/// Fills a buffer with the bytes at an offset, which are known to be in range.
type ReadAt = dyn Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + UnwindSafe + RefUnwindSafe;

enum Bytes {
    File(File),
    Derived(Arc<ReadAt>),
}

impl Input {
    /// Opens a regular file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_file(sys::open_without_waiting(path).in_file(path)?, path)
    }

    /// Wraps an open file; errors call it `path`.
    pub fn from_file(file: File, path: &Path) -> Result<Self> {
        let metadata = file.metadata().in_file(path)?;
        if !metadata.is_file() {
            return Err(Error::new(ErrorKind::Io, "not a regular file").in_file(path));
        }
        Ok(Self { bytes: Bytes::File(file), len: metadata.len(), path: path.to_owned(), metadata })
    }

    /// Opens a regular file, and keeps it with no descriptor.
    #[cfg(unix)]
    pub fn open_mapped(path: &Path) -> Result<Self> {
        let input = Self::open(path)?;
        let (Bytes::File(file), 1..) = (&input.bytes, input.len) else {
            return Ok(input.derive(0, |_, _| Ok(())));
        };
        let mapping = sys::Mapping::of(file, input.len).in_file(path)?;
        let path = path.to_owned();
        Ok(input.derive(input.len, move |offset, buffer| {
            mapping.read_exact_at(offset, buffer).map_err(|error| read_error(error, &path))
        }))
    }

    /// An input of these bytes, with this one's path and metadata.
    pub fn with_contents(&self, bytes: Arc<Vec<u8>>) -> Self {
        self.derive(bytes.len() as u64, move |offset, buffer| {
            buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
            Ok(())
        })
    }

    /// An input of `len` bytes that `read` computes, with this one's path and metadata.
    pub fn derive(
        &self,
        len: u64,
        read: impl Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + UnwindSafe + RefUnwindSafe + 'static,
    ) -> Self {
        Self {
            bytes: Bytes::Derived(Arc::new(read)),
            len,
            path: self.path.clone(),
            metadata: self.metadata.clone(),
        }
    }

    /// Another handle to the same bytes.
    pub fn try_clone(&self) -> Result<Self> {
        let bytes = match &self.bytes {
            Bytes::File(file) => Bytes::File(file.try_clone().in_file(&self.path)?),
            Bytes::Derived(read) => Bytes::Derived(read.clone()),
        };
        Ok(Self { bytes, len: self.len, path: self.path.clone(), metadata: self.metadata.clone() })
    }

    /// A range of this input as an input of its own, such as a member of a static library.
    pub fn window(self: &Arc<Self>, range: Range<u64>) -> Result<Self> {
        self.check(&range)?;
        let whole = self.clone();
        let start = range.start;
        Ok(self.derive(range.end - start, move |offset, buffer| {
            whole.read_exact_at(start + offset, buffer)
        }))
    }

    /// What errors call it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its length when it was opened.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The metadata of the file when it was opened.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.check(&(offset..offset.saturating_add(buffer.len() as u64)))?;
        match &self.bytes {
            Bytes::File(file) => sys::read_exact_at(file, offset, buffer)
                .map_err(|error| read_error(error, &self.path)),
            Bytes::Derived(read) => read(offset, buffer),
        }
    }

    /// Like [`Input::read_exact_at`], for a buffer that may be uninitialized. Returns its bytes.
    pub fn read_uninit_at<'b>(
        &self,
        offset: u64,
        buffer: &'b mut [MaybeUninit<u8>],
    ) -> Result<&'b mut [u8]> {
        self.check(&(offset..offset.saturating_add(buffer.len() as u64)))?;
        match &self.bytes {
            Bytes::File(file) => sys::read_uninit_at(file, offset, buffer)
                .map_err(|error| read_error(error, &self.path)),
            Bytes::Derived(read) => {
                let buffer = sys::zero_fill(buffer);
                read(offset, buffer)?;
                Ok(buffer)
            }
        }
    }

    /// Reads a range, which is checked against the file before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_reusing(range, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads the first `len` bytes, or all if there are fewer.
    pub fn read_start(&self, len: u64) -> Result<Vec<u8>> {
        self.read(0..len.min(self.len))
    }

    /// Replaces the contents of `bytes` with a range of the file.
    pub fn read_reusing(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        self.check(&range)?;
        bytes.clear();
        let len = reserve(bytes, range.end - range.start).in_file(&self.path)?;
        match &self.bytes {
            Bytes::File(file) => sys::append_at(file, range.start, len, bytes)
                .map_err(|error| read_error(error, &self.path)),
            Bytes::Derived(read) => {
                bytes.resize(len, 0);
                read(range.start, bytes)
            }
        }
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len() {
            return Ok(());
        }
        let cause = format!("bytes {range:?} lie outside the file's {}: truncated?", self.len());
        Err(Error::malformed(cause).in_file(&self.path))
    }
}

fn read_error(error: io::Error, path: &Path) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::new(ErrorKind::Io, "the file was truncated while open")
        }
        _ => error.into(),
    }
    .in_file(path)
}

impl Source for &Input {
    fn size(&self) -> u64 {
        self.len()
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> kpack_core::Result<()> {
        self.read_exact_at(offset, buffer).map_err(|_| kpack_core::Error::Read)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// A position of its own in a file that threads share.
#[derive(Clone, Debug)]
pub struct Cursor {
    /// The file.
    pub input: Arc<Input>,
    /// Where the next read starts.
    pub position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if len > 0 {
            self.input
                .read_exact_at(self.position, &mut buffer[..len])
                .map_err(io::Error::other)?;
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.input.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Makes room for `len` more bytes, or fails without aborting. Returns `len` as a `usize`.
pub fn reserve(bytes: &mut Vec<u8>, len: u64) -> Result<usize> {
    usize::try_from(len)
        .ok()
        .filter(|&len| bytes.try_reserve_exact(len).is_ok())
        .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, format!("no memory for {len} bytes")))
}

/// Refuses an object that is past the limit, before anything is allocated for it.
pub fn check_object_size(size: u64) -> Result<()> {
    if size > kpack_core::limits::OBJECT_BYTES {
        return Err(kpack_core::Error::ObjectTooLarge(size).into());
    }
    Ok(())
}
