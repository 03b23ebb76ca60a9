//! Writing files so that nothing half-written ever has its final name, even after a power cut.

mod batch;
mod compare;
mod lock;
mod names;
mod temporary;

use std::fs::{File, Metadata};
use std::io::{BufWriter, Write};
use std::path::Path;

pub use batch::{Batch, Stage, Staged};
pub use compare::{have_same_bytes, is_equal};
pub use lock::Lock;
pub use names::{confined, named_by_user, portable};
use temporary::{Pending, Writer, claim_new, make_lasting_folder};
pub use temporary::{WorkFolder, clear_leftover, is_scratch, is_temporary};

use crate::sys::{self, Readers};
use crate::{InFile, Progress, Refusal, Result};

/// A file under a hidden name. It gets its own from a [`Batch`].
#[derive(Debug)]
pub struct Output {
    // Dropped first, while the file's lock still guards the temporary name.
    name: Pending,
    /// Where the contents go.
    pub file: BufWriter<File>,
}

impl Output {
    /// Starts a file that needs no other, and makes its folders. It takes no [`Lock`] until
    /// [`Output::commit`], so it may stay open for as long as its caller likes.
    pub fn alone(path: &Path) -> Result<Self> {
        make_lasting_folder(path.parent().unwrap_or(path))?;
        Self::start(path, Writer::Alone, Readers::ALL)
    }

    fn start(path: &Path, writer: Writer, readers: Readers) -> Result<Self> {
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

    /// Flushes a file that was started [`alone`](Self::alone), and gives it its name.
    pub fn commit(self) -> Result<()> {
        let mut batch = Batch::new(Lock::wait_for([self.path()], &Progress::default())?);
        batch.add(self, Stage::Main)?;
        batch.commit()
    }

    /// The same for several, unless another file has the name of one.
    pub fn commit_new(outputs: Vec<Self>, progress: &Progress) -> Result<()> {
        let mut batch = Batch::new(Lock::wait_for(outputs.iter().map(Self::path), progress)?);
        for mut output in outputs {
            output.file.flush().in_file(&output.name.path)?;
            let path = output.path();
            if path.symlink_metadata().is_ok() && !is_equal(output.temporary_path(), path)? {
                let cause = "another file is in the way; move it, or choose another output";
                return Err(Refusal::WouldOverwrite.because(cause).in_file(path));
            }
            batch.add(output, Stage::Main)?;
        }
        batch.commit()
    }
}
