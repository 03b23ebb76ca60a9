//! Telling a caller how far long work has come, and letting it stop the work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, ErrorKind, Result};

/// Reports how far long work has come, and can cancel it. The default has no listener.
///
/// Clones share everything, so one may be kept to cancel from another thread.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let output = tempfile::tempdir()?;
/// let mut options = kpack_host::ops::SplitOptions::default();
/// options.progress = kpack_host::Progress::new(|done, total| eprintln!("{done} of {total}"));
/// options.progress.cancel();
/// let error = kpack_host::ops::split(library.as_ref(), output.path(), &options).unwrap_err();
/// assert_eq!(error.kind(), kpack_host::ErrorKind::Cancelled);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Progress {
    listener: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    is_cancelled: Arc<AtomicBool>,
}

impl Progress {
    /// Calls `listener` with the bytes done and the bytes in all.
    pub fn new(listener: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), is_cancelled: Arc::default() }
    }

    /// Makes the work stop soon with [`ErrorKind::Cancelled`]. It removes its temporary files, and
    /// running it again finishes the job.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// The same, and cancelled once `flag` is set, as a signal handler can do.
    #[must_use]
    pub fn cancelled_by(self, flag: Arc<AtomicBool>) -> Self {
        Self { is_cancelled: flag, ..self }
    }

    /// Whether anything listens, so that counting the work is worth while.
    pub fn has_listener(&self) -> bool {
        self.listener.is_some()
    }

    /// For a part of the work, whose bytes the whole reports.
    #[must_use]
    pub fn only_cancelling(&self) -> Self {
        Self { listener: None, is_cancelled: self.is_cancelled.clone() }
    }

    /// Fails if the work has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        Ok(())
    }

    /// Tells the listener, and fails if the work has been cancelled.
    pub fn report(&self, done: u64, total: u64) -> Result<()> {
        if let Some(listener) = &self.listener {
            listener(done, total);
        }
        self.check()
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
