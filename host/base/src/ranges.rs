//! Timed ranges around the steps of a load. They are off unless asked for.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::sys::{self, ForkSafeMutex};

/// Names a trace's log, to which each range is appended.
pub const LOG_VARIABLE: &str = "ROCM_KPACK_TRACE_LOG";
/// Starts a range's line: `#range START END PID THREAD TEXT`.
pub const LOG_TAG: &str = "#range ";
/// Keeps a line within what the log's reader takes.
const TEXT_LIMIT: usize = 900;

static IS_ON: AtomicBool = AtomicBool::new(false);
static SINKS: ForkSafeMutex<Sinks> = ForkSafeMutex::new(Sinks { log: None, profiler: None });

/// Takes ranges as they open and close, as roctx does.
pub trait Profiler: fmt::Debug + Send + Sync {
    /// Opens a range, which ends when the result is dropped.
    fn open(self: Arc<Self>, step: &str, text: &str) -> Box<dyn fmt::Debug>;
}

/// Where ranges go.
#[derive(Clone, Debug)]
struct Sinks {
    log: Option<Arc<File>>,
    profiler: Option<Arc<dyn Profiler>>,
}

fn configure<T>(change: impl FnOnce(&mut Sinks) -> T) -> T {
    SINKS.with(|sinks| {
        let result = change(sinks);
        IS_ON.store(sinks.log.is_some() || sinks.profiler.is_some(), Ordering::Release);
        result
    })
}

/// Reads or changes the profiler that ranges go to. `change` runs under a lock, so it returns the
/// one that it removes: dropping that may run a user's code.
pub fn with_profiler<T>(change: impl FnOnce(&mut Option<Arc<dyn Profiler>>) -> T) -> T {
    configure(|sinks| change(&mut sinks.profiler))
}

/// Appends ranges to an existing file, or stops. A log that does not open must not fail a load.
pub fn log_to(path: Option<&Path>) {
    let log = path
        .filter(|path| path.is_file())
        .and_then(|path| OpenOptions::new().append(true).open(path).ok());
    configure(|sinks| sinks.log = log.map(Arc::new));
}

/// Ends its range when it is dropped.
#[derive(Debug)]
pub struct OpenRange {
    text: String,
    start: u64,
    sinks: Sinks,
    _scope: Option<Box<dyn fmt::Debug>>,
}

/// Starts the range `kpack <step> <subject>`. While ranges are off, this is one branch.
#[inline]
pub fn enter(step: &str, subject: impl fmt::Display) -> Option<Box<OpenRange>> {
    if IS_ON.load(Ordering::Relaxed) { Some(OpenRange::start(step, &subject)) } else { None }
}

/// Text that fits on one line of the log.
pub fn one_line(text: &str) -> String {
    text.chars().take(TEXT_LIMIT).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

impl OpenRange {
    #[cold]
    fn start(step: &str, subject: &dyn fmt::Display) -> Box<Self> {
        let text = one_line(&format!("kpack {step} {subject}"));
        let sinks = SINKS.with(|sinks| sinks.clone());
        Box::new(Self {
            _scope: sinks.profiler.clone().map(|profiler| profiler.open(step, &text)),
            text,
            sinks,
            start: sys::boot_time_ns(),
        })
    }
}

impl Drop for OpenRange {
    fn drop(&mut self) {
        if let Some(mut log) = self.sinks.log.as_deref() {
            let end = sys::boot_time_ns();
            let pid = std::process::id();
            let thread = sys::thread_id();
            let line = format!("{LOG_TAG}{} {end} {pid} {thread} {}\n", self.start, self.text);
            // One write, so that the lines of several threads and processes stay whole.
            let _ = log.write(line.as_bytes());
        }
    }
}
