//! One file while it is written.

use std::fs::{File, Metadata};
use std::io::{BufWriter, Write};
use std::path::Path;

use super::temporary::{Pending, Writer, claim_new, make_lasting_folder};
use crate::sys::{self, Readers};
use crate::{InFile, Result};

/// A file under a hidden name. It gets its own from a [`Batch`](super::Batch).
#[derive(Debug)]
pub struct Output {
    // Dropped first, while the file's lock still guards the temporary name.
    pub(super) name: Pending,
    /// Where the contents go.
    pub file: BufWriter<File>,
}

impl Output {
    /// Starts a file that needs no other, and makes its folders. It takes no [`Lock`](super::Lock) until
    /// [`Output::commit`], so it may stay open for as long as its caller likes.
    pub fn alone(path: &Path) -> Result<Self> {
        make_lasting_folder(path.parent().unwrap_or(path))?;
        Self::start(path, Writer::Alone, Readers::ALL)
    }

    pub(super) fn start(path: &Path, writer: Writer, readers: Readers) -> Result<Self> {
        let create = |at: &Path| claim_new(sys::create_file(at, readers), at);
        let (name, file) = Pending::make(path, writer, create)?;
        Ok(Self { file: BufWriter::with_capacity(64 << 10, file), name })
    }

    /// The name that it will get.
    pub fn path(&self) -> &Path {
        &self.name.path
    }

    /// For a library that writes the file by its name.
    pub fn temporary_path(&self) -> &Path {
        &self.name.temporary
    }

    /// Gives the finished file the mode and time of the one that it is a copy of.
    pub fn make_like(&mut self, original: &Metadata) -> Result<()> {
        let copy_attributes = |file: &mut BufWriter<File>| {
            file.flush()?;
            file.get_ref().set_modified(original.modified()?)?;
            sys::copy_mode(file.get_ref(), original)
        };
        copy_attributes(&mut self.file).in_file(&self.name.path)
    }
}
