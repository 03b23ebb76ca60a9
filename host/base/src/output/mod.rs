//! Writing files so that nothing half-written ever has its final name.

mod names;
mod temporary;

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub use names::{confined, join_inside, named_by_user, portable};
use temporary::{Pending, claim_new};
pub use temporary::{WorkFolder, is_temporary};

use crate::input::Input;
use crate::paths::real_path;
use crate::sys::{self, FileVersion};
use crate::{InFile, Refusal, Result};

/// A file that gets its name only on [`Output::commit`].
#[derive(Debug)]
pub struct Output {
    // Dropped first, while the file's lock still guards the temporary name.
    name: Pending,
    /// Where the contents go.
    pub file: BufWriter<File>,
    /// The only copy of something, which this is a new version of.
    replaced: Option<Metadata>,
}

impl Output {
    /// Starts a file, and makes its folders.
    pub fn create(path: &Path) -> Result<Self> {
        let (name, file) = Pending::make(path, |at| claim_new(File::create_new(at), at))?;
        Ok(Self { file: BufWriter::with_capacity(64 << 10, file), name, replaced: None })
    }

    /// Starts a new version of the real file behind `input`, with its owner and mode. It gets a new
    /// time, as its size may be the same and copiers go by both.
    pub fn replacing(input: &Input) -> Result<Self> {
        let path = real_path(input.path());
        let original = input.metadata();
        let output = Self::create(&path)?;
        // From here on our lock keeps other runs out.
        if FileVersion::of(&path.metadata().in_file(&path)?) != FileVersion::of(original) {
            return Err(Refusal::Busy
                .because("it changed while it was read; run again")
                .in_file(path));
        }
        sys::copy_owner(output.file.get_ref(), original);
        sys::copy_mode(output.file.get_ref(), original).in_file(path)?;
        Ok(Self { replaced: Some(original.clone()), ..output })
    }

    /// The name that it will get.
    pub fn path(&self) -> &Path {
        &self.name.path
    }

    /// For a library that writes the file by its name.
    pub fn temporary_path(&self) -> &Path {
        &self.name.temporary
    }

    /// Gives the file the mode and time of the one that it stands for.
    pub fn commit_like(mut self, original: &Metadata) -> Result<()> {
        let copy_attributes = |file: &mut BufWriter<File>| {
            file.flush()?;
            file.get_ref().set_modified(original.modified()?)?;
            sys::copy_mode(file.get_ref(), original)
        };
        copy_attributes(&mut self.file).in_file(&self.name.path)?;
        self.commit()
    }

    /// Flushes the file, and gives it its name.
    pub fn commit(mut self) -> Result<()> {
        self.file.flush().in_file(&self.name.path)?;
        if let Some(original) = &self.replaced {
            // Writing has cleared any set-uid bit.
            let file = self.file.get_ref();
            sys::copy_mode(file, original)
                .and_then(|()| file.sync_all())
                .in_file(&self.name.path)?;
        }
        self.name.commit()
    }
}

/// Writes a whole file, which replaces any at `path` in one step.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(path)?;
    output.file.write_all(bytes).in_file(path)?;
    output.commit()
}

/// Makes a link with `make`, and replaces `path` with it in one step.
pub fn write_link(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    Pending::make(path, |at| Ok(make(at)?))?.0.commit()
}
