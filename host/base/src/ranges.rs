//! Timed ranges around the steps of a load. They are off unless asked for.

use std::borrow::Cow;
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
/// Starts a scope's line: `#scope START END PID THREAD MARKERS<tab>CONTEXTS`.
pub const SCOPE_TAG: &str = "#scope ";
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
        if let Some(log) = &self.sinks.log {
            log_until_now(log, LOG_TAG, self.start, &self.text);
        }
    }
}

fn log_until_now(mut log: &File, tag: &str, start: u64, text: &str) {
    let end = sys::boot_time_ns();
    let pid = std::process::id();
    let thread = sys::thread_id();
    // One write, so that the lines of several threads and processes stay whole.
    let _ = log.write(format!("{tag}{start} {end} {pid} {thread} {text}\n").as_bytes());
}

/// A program's own scope, or an operator, which goes into the log when it is dropped.
#[derive(Debug)]
pub struct LoggedScope {
    log: Arc<File>,
    text: String,
    start: u64,
}

impl LoggedScope {
    /// `None` unless a trace is being recorded.
    pub fn start(markers: &str, contexts: &str, backend: &str) -> Option<Self> {
        let log =
            IS_ON.load(Ordering::Relaxed).then(|| SINKS.with(|sinks| sinks.log.clone()))??;
        let bar = if backend.is_empty() { "" } else { "|" };
        let contexts = [contexts, bar, backend].concat();
        let text = [&line_end(markers), "\t", &line_end(&contexts)].concat();
        Some(Self { log, text, start: sys::boot_time_ns() })
    }
}

/// As [`one_line`], but it keeps the end, where the innermost frames are.
fn line_end(text: &str) -> Cow<'_, str> {
    if text.len() <= TEXT_LIMIT && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.into();
    }
    let start = text.char_indices().nth_back(TEXT_LIMIT - 1).map_or(0, |(start, _)| start);
    one_line(&text[start..]).into()
}

impl Drop for LoggedScope {
    fn drop(&mut self) {
        log_until_now(&self.log, SCOPE_TAG, self.start, &self.text);
    }
}
