//! Writing files so that nothing half-written ever has its final name, even after a power cut.

mod batch;
mod compare;
mod file;
mod lock;
mod names;
mod temporary;

use std::io::Write;

pub use batch::{Batch, Stage, Staged};
pub use compare::{have_same_bytes, is_equal};
pub use file::Output;
pub use lock::Lock;
pub use names::{confined, named_by_user, portable};
pub use temporary::{WorkFolder, clear_leftover, is_scratch, is_temporary};

use crate::{InFile, Progress, Refusal, Result};

impl Output {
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
