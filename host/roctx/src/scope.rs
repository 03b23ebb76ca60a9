//! Each thread's stack of open ranges.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kpack_base::ranges::{LoggedScope, Profiler};

use super::backend::Backend;
use super::label::Label;
use super::recorder::Callbacks;

/// A line of source. Line 0 is none, and `file` then names a layer such as `aten`.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Its file.
    pub file: &'a str,
    /// Its number.
    pub line: u32,
}

/// Who opened a scope.
#[derive(Clone, Copy)]
pub(super) enum Opener<'a> {
    User(Place<'a>),
    /// A backward operator has the stack of its forward one.
    Operator(Place<'a>, Option<&'a Label>),
    /// This step of a load.
    Loader(&'a str),
}

/// Ends its range, and any still open inside it, when it is dropped.
///
/// roctx pairs pushes with pops on one thread, so a guard cannot leave its own:
///
/// ```compile_fail,E0277
/// let scope = kpack_host::roctx::Roctx::fallback().scope("step");
/// std::thread::spawn(move || drop(scope));
/// ```
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Scope {
    backend: Arc<Backend>,
    /// The number of its frame, unless the range did not open.
    frame_number: Option<u64>,
    _one_thread: PhantomData<*const ()>,
}

struct Frame {
    number: u64,
    label: Label,
    is_users: bool,
    backend: Arc<Backend>,
    callbacks: Option<Arc<Callbacks>>,
    /// Ends its line in a trace's log when it is dropped.
    logged: Option<LoggedScope>,
}

struct Stack {
    frames: Vec<Frame>,
    /// How often each line, operator or step has opened a scope. Users' markers would grow this
    /// without bound.
    visits: Vec<Visits>,
    /// Those of labels that have ended.
    buffers: Vec<String>,
    last_number: u64,
}

struct Visits {
    name: String,
    line: u32,
    count: u64,
}

thread_local! {
    static STACK: RefCell<Stack> = const {
        RefCell::new(Stack { frames: Vec::new(), visits: Vec::new(), buffers: Vec::new(), last_number: 0 })
    };
}

/// Gives nothing in a thread that is exiting. `work` must not call roctx or a callback.
fn with_stack<T>(work: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    STACK.try_with(|stack| work(&mut stack.borrow_mut())).ok()
}

impl Stack {
    fn next_label(&mut self, marker: &str, opener: Opener<'_>, suffix: &str) -> Label {
        let (Place { file, line }, counted, origin) = match opener {
            Opener::User(place) => (place, place.file, None),
            Opener::Operator(place @ Place { line: 0, .. }, origin) => (place, marker, origin),
            Opener::Operator(place, origin) => (place, place.file, origin),
            Opener::Loader(step) => (Place { file: "kpack.loader", line: 0 }, step, None),
        };
        let visit = self.visit(counted, line);
        // A slash would read as the start of the next context.
        let file = file.rsplit(['/', '\\']).next().unwrap_or_default();
        let write_context = |text: &mut String| {
            text.push('#');
            text.push_str(itoa::Buffer::new().format(visit));
            text.push('@');
            text.push_str(file);
            text.push(':');
            text.push_str(itoa::Buffer::new().format(line));
        };
        let buffer = self.buffers.pop().unwrap_or_default();
        let bottom = Label::default();
        let outer = self.frames.last().map_or(&bottom, |frame| &frame.label);
        let joined = origin.map(|origin| outer.joined_with(origin));
        joined.as_ref().unwrap_or(outer).with(marker, write_context, suffix, buffer)
    }

    /// No two threads share a number, so that closing on the wrong one ends nothing.
    fn next_number(&mut self) -> u64 {
        const BATCH: u64 = 1 << 16;
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        if self.last_number.is_multiple_of(BATCH) {
            self.last_number = TAKEN.fetch_add(BATCH, Ordering::Relaxed);
        }
        self.last_number += 1;
        self.last_number
    }

    fn visit(&mut self, name: &str, line: u32) -> u64 {
        let found =
            self.visits.binary_search_by_key(&(line, name), |visits| (visits.line, &visits.name));
        let index = found.unwrap_or_else(|index| {
            self.visits.insert(index, Visits { name: name.to_owned(), line, count: 0 });
            index
        });
        self.visits[index].count += 1;
        self.visits[index].count
    }

    /// Removes the top frame, if that one is still on the stack.
    fn pop_down_to(&mut self, number: u64) -> Option<Frame> {
        self.frames.iter().rfind(|frame| frame.number == number)?;
        let mut frame = self.frames.pop()?;
        self.buffers.push(std::mem::take(&mut frame.label).into_buffer());
        Some(frame)
    }
}

impl Frame {
    fn push(&mut self) -> bool {
        let backend = &self.backend;
        let pushed = match &backend.library {
            Some(library) => library.push(&self.label.c_text()),
            None => {
                self.callbacks = backend.recorder.push(|| self.label.text());
                true
            }
        };
        if pushed {
            backend.counters.count_push(self.is_users);
        } else {
            backend.counters.count_error();
        }
        pushed
    }

    fn pop(self) {
        drop(self.logged);
        let backend = &self.backend;
        if backend.library.as_ref().is_none_or(|library| library.pop()) {
            backend.counters.count_pop(self.is_users);
        } else {
            backend.counters.count_error();
        }
        if let Some(callbacks) = self.callbacks {
            (callbacks.pop)();
        }
    }
}

/// Opens a range on this thread, and returns the number that [`close`] takes. It is never 0.
pub(super) fn open(
    backend: &Arc<Backend>,
    marker: &str,
    opener: Opener<'_>,
    suffix: &str,
) -> Option<u64> {
    let (number, label) =
        with_stack(|stack| (stack.next_number(), stack.next_label(marker, opener, suffix)))?;
    let is_users = matches!(opener, Opener::User(_));
    let mut frame =
        Frame { number, label, is_users, backend: backend.clone(), callbacks: None, logged: None };
    // The frame joins the stack last, so a push that fails or panics leaves no trace.
    if !frame.push() {
        return None;
    }
    // A load logs its steps itself.
    if !matches!(opener, Opener::Loader(_)) {
        frame.logged = LoggedScope::start(frame.label.markers(), frame.label.contexts(), suffix);
    }
    with_stack(|stack| stack.frames.push(frame));
    Some(number)
}

/// Ends that range, and any still open inside it.
pub(super) fn close(backend: &Backend, number: u64) {
    while let Some(frame) = with_stack(|stack| stack.pop_down_to(number)).flatten() {
        let is_last = frame.number == number;
        frame.pop();
        if is_last {
            return;
        }
    }
    backend.counters.count_error();
}

/// Shows this thread's stack to `work`, if a range is open.
pub(super) fn with_current(work: impl FnOnce(&Label)) {
    with_stack(|stack| stack.frames.last().map(|frame| work(&frame.label)));
}

impl Scope {
    pub(super) fn open(
        backend: &Arc<Backend>,
        marker: &str,
        opener: Opener<'_>,
        suffix: &str,
    ) -> Self {
        let frame_number = open(backend, marker, opener, suffix);
        Self { backend: backend.clone(), frame_number, _one_thread: PhantomData }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if let Some(number) = self.frame_number {
            close(&self.backend, number);
        }
    }
}

impl Profiler for Backend {
    fn open(self: Arc<Self>, step: &str, text: &str) -> Box<dyn fmt::Debug> {
        Box::new(Scope::open(&self, text, Opener::Loader(step), "kpack"))
    }
}
