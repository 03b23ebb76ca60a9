//! Positioned reads from a regular file.
//!
//! Nothing is mapped: a mapped file that someone truncates kills the process.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use kpack_core::archive::Source;

use crate::{Error, ErrorKind, InFile, Result, sys};

/// An open file that many threads may read at once. Its errors name it.
pub struct Input {
    file: File,
    path: PathBuf,
    metadata: Metadata,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_file(sys::open_without_waiting(path).in_file(path)?, path)
    }

    /// Wraps an open file; errors call it `path`.
    pub fn from_file(file: File, path: &Path) -> Result<Self> {
        let metadata = file.metadata().in_file(path)?;
        if !metadata.is_file() {
            return Err(Error::new(ErrorKind::Io, "not a regular file").in_file(path));
        }
        Ok(Self { file, path: path.to_owned(), metadata })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's length when it was opened.
    pub fn len(&self) -> u64 {
        self.metadata.len()
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.check(&(offset..offset.saturating_add(buffer.len() as u64)))?;
        sys::read_exact_at(&self.file, offset, buffer).map_err(|error| self.read_error(error))
    }

    /// Reads a range, which is checked against the file before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_reusing(range, &mut bytes)?;
        Ok(bytes)
    }

    /// Replaces the contents of `bytes` with a range of the file.
    pub fn read_reusing(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        self.check(&range)?;
        bytes.clear();
        let len = reserve(bytes, range.end - range.start).in_file(&self.path)?;
        sys::append_at(&self.file, range.start, len, bytes).map_err(|error| self.read_error(error))
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len() {
            return Ok(());
        }
        let cause = format!("bytes {range:?} lie outside the file's {}: truncated?", self.len());
        Err(Error::malformed(cause).in_file(&self.path))
    }

    fn read_error(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::new(ErrorKind::Io, "the file was truncated while open")
            }
            _ => error.into(),
        }
        .in_file(&self.path)
    }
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
