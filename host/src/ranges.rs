//! Timed ranges around the steps of a load. They are off unless asked for.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt};

#[cfg(feature = "roctx")]
use crate::roctx::{self, Roctx, Scope};
use crate::sys::{self, ForkSafeMutex};

/// Names a trace's log, to which each range is appended.
pub(crate) const LOG_VARIABLE: &str = "ROCM_KPACK_TRACE_LOG";
/// Starts a range's line: `#range START END PID THREAD TEXT`.
pub(crate) const LOG_TAG: &str = "#range ";
/// Keeps a line within what the log's reader takes.
const TEXT_LIMIT: usize = 900;

static IS_ON: AtomicBool = AtomicBool::new(false);
static SINKS: ForkSafeMutex<Sinks> = ForkSafeMutex::new(Sinks {
    log: None,
    #[cfg(feature = "roctx")]
    roctx: None,
});

/// Where ranges go.
#[derive(Clone, Debug)]
struct Sinks {
    log: Option<Arc<File>>,
    #[cfg(feature = "roctx")]
    roctx: Option<Roctx>,
}

fn configure<T>(change: impl FnOnce(&mut Sinks) -> T) -> T {
    SINKS.with(|sinks| {
        let result = change(sinks);
        let is_on = sinks.log.is_some();
        #[cfg(feature = "roctx")]
        let is_on = is_on || sinks.roctx.is_some();
        IS_ON.store(is_on, Ordering::Release);
        result
    })
}

/// Reads or changes the roctx that ranges go to. `change` runs under a lock, so it returns the
/// one that it removes: dropping that may run a user's code.
#[cfg(feature = "roctx")]
pub(crate) fn with_roctx<T>(change: impl FnOnce(&mut Option<Roctx>) -> T) -> T {
    configure(|sinks| change(&mut sinks.roctx))
}

/// Turns on what the environment asks for. Only the first call in a process looks.
pub(crate) fn configure_from_env() {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    // A set-uid process must not write where its caller says, or load what its caller names.
    if HAS_LOOKED.swap(true, Ordering::AcqRel) || sys::is_privileged() {
        return;
    }
    if let Some(path) = env::var_os(LOG_VARIABLE) {
        log_to(Some(path.as_ref()));
    }
    #[cfg(feature = "roctx")]
    if let Some(roctx) = roctx::requested_by_env() {
        // The program's own choice stands.
        with_roctx(|installed| {
            installed.get_or_insert_with(|| roctx.clone());
        });
    }
}

/// Appends ranges to an existing file, or stops. A log that does not open must not fail a load.
pub(crate) fn log_to(path: Option<&Path>) {
    let log =
        path.filter(|it| it.is_file()).and_then(|it| OpenOptions::new().append(true).open(it).ok());
    configure(|sinks| sinks.log = log.map(Arc::new));
}

/// Ends its range when it is dropped.
#[derive(Debug)]
pub(crate) struct Range {
    text: String,
    start: u64,
    sinks: Sinks,
    #[cfg(feature = "roctx")]
    _scope: Option<Scope>,
}

/// Starts the range `kpack <step> <subject>`. While ranges are off, this is one branch.
#[inline]
pub(crate) fn enter(step: &str, subject: impl fmt::Display) -> Option<Box<Range>> {
    IS_ON.load(Ordering::Relaxed).then(|| Range::start(step, &subject))
}

/// Text that fits on one line of the log.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().take(TEXT_LIMIT).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

impl Range {
    #[cold]
    fn start(step: &str, subject: &dyn fmt::Display) -> Box<Self> {
        let text = one_line(&format!("kpack {step} {subject}"));
        let sinks = SINKS.with(|sinks| sinks.clone());
        Box::new(Self {
            #[cfg(feature = "roctx")]
            _scope: sinks.roctx.as_ref().map(|roctx| roctx.load_scope(step, &text)),
            text,
            sinks,
            start: sys::boot_time_ns(),
        })
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(mut log) = self.sinks.log.as_deref() {
            let (end, pid, thread) = (sys::boot_time_ns(), std::process::id(), sys::thread_id());
            let line = format!("{LOG_TAG}{} {end} {pid} {thread} {}\n", self.start, self.text);
            // One write, so that the lines of several threads and processes stay whole.
            let _ = log.write(line.as_bytes());
        }
    }
}
