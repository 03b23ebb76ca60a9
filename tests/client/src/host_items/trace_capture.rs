//! What `kpack_host::trace` has on Linux only.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use kpack_host::Result;
use kpack_host::trace::{Capture, Recording};

use crate::AutoTraits;

implements!(Capture: Send, Sync, Unpin, Debug);

pub fn capture_start(folder: &Path) -> Result<Capture> {
    Capture::start(folder)
}

pub fn capture_warnings(capture: &Capture) -> &[String] {
    Capture::warnings(capture)
}

pub fn capture_stop(capture: Capture) -> Result<Recording> {
    Capture::stop(capture)
}

implements!(Recording: AutoTraits, Clone, Debug);

pub fn recording_fields(recording: Recording) {
    let Recording { log, topology, .. } = recording;
    let _: PathBuf = log;
    let _: PathBuf = topology;
}
