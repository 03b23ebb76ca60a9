//! Each thread's stack of open ranges, and the text that stands for it.

use std::cell::RefCell;
use std::ffi::CString;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use kpack_base::ranges::Profiler;

use super::backend::Backend;
use super::recorder::Callbacks;

/// Who opened a scope.
#[derive(Clone, Copy)]
pub(super) enum Opener<'a> {
    User(&'a Location<'a>),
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
    /// The markers and the contexts from the bottom of the stack up to here.
    markers: String,
    contexts: String,
    is_users: bool,
    backend: Arc<Backend>,
    callbacks: Option<Arc<Callbacks>>,
}

struct Stack {
    frames: Vec<Frame>,
    opened: u64,
    /// How often each line or step has opened a scope. Markers would grow this without bound.
    visits: Vec<Visits>,
}

struct Visits {
    place: String,
    count: u64,
}

thread_local! {
    static STACK: RefCell<Stack> =
        const { RefCell::new(Stack { frames: Vec::new(), opened: 0, visits: Vec::new() }) };
}

/// Gives nothing in a thread that is exiting. `work` must not call roctx or a callback.
fn with_stack<T>(work: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    STACK.try_with(|stack| work(&mut stack.borrow_mut())).ok()
}

impl Stack {
    fn next_frame(&mut self, backend: &Arc<Backend>, marker: &str, opener: Opener<'_>) -> Frame {
        let mut contexts = match opener {
            Opener::User(at) => {
                let visit = self.visit(format!("{}:{}", at.file(), at.line()));
                // A slash would read as the start of the next context.
                let file = at.file().rsplit(['/', '\\']).next().unwrap_or_default();
                format!("#{visit}@{file}:{}", at.line())
            }
            Opener::Loader(step) => format!("#{}@kpack.loader:0", self.visit(step.into())),
        };
        let mut markers = marker.replace('%', "%25").replace('/', "%2F");
        if let Some(outer) = self.frames.last() {
            markers = format!("{}/{markers}", outer.markers);
            contexts = format!("{}/{contexts}", outer.contexts);
        }
        self.opened += 1;
        let number = self.opened;
        let is_users = matches!(opener, Opener::User(_));
        Frame { number, markers, contexts, is_users, backend: backend.clone(), callbacks: None }
    }

    fn visit(&mut self, place: String) -> u64 {
        let index = self.visits.binary_search_by(|visits| visits.place.cmp(&place)).unwrap_or_else(
            |index| {
                self.visits.insert(index, Visits { place, count: 0 });
                index
            },
        );
        self.visits[index].count += 1;
        self.visits[index].count
    }

    /// Removes that frame and those above it.
    fn take_from(&mut self, number: u64) -> Vec<Frame> {
        let index = self.frames.iter().rposition(|frame| frame.number == number);
        self.frames.split_off(index.unwrap_or(self.frames.len()))
    }
}

impl Frame {
    fn push(&mut self, suffix: &str) -> bool {
        let backend = &self.backend;
        let bar = if suffix.is_empty() { "" } else { "|" };
        let text = format!("{}:{}{bar}{suffix}", self.markers, self.contexts).replace('\0', "%00");
        let Some(library) = &backend.library else {
            self.callbacks = backend.recorder.push(text);
            return true;
        };
        let pushed = CString::new(text).is_ok_and(|text| library.push(&text));
        if pushed {
            backend.counters.count_push(self.is_users);
        } else {
            backend.counters.count_error();
        }
        pushed
    }

    fn pop(self) {
        let backend = &self.backend;
        if let Some(library) = &backend.library {
            if library.pop() {
                backend.counters.count_pop(self.is_users);
            } else {
                backend.counters.count_error();
            }
        } else if let Some(callbacks) = self.callbacks {
            (callbacks.pop)();
        }
    }
}

impl Scope {
    pub(super) fn open(
        backend: &Arc<Backend>,
        marker: &str,
        opener: Opener<'_>,
        suffix: &str,
    ) -> Self {
        let mut scope =
            Self { backend: backend.clone(), frame_number: None, _one_thread: PhantomData };
        // The frame joins the stack last, so a push that fails or panics leaves no trace.
        if let Some(mut frame) = with_stack(|stack| stack.next_frame(backend, marker, opener))
            && frame.push(suffix)
        {
            scope.frame_number = Some(frame.number);
            with_stack(|stack| stack.frames.push(frame));
        }
        scope
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let Some(number) = self.frame_number else { return };
        let frames = with_stack(|stack| stack.take_from(number)).unwrap_or_default();
        if frames.is_empty() {
            self.backend.counters.count_error();
        }
        frames.into_iter().rev().for_each(Frame::pop);
    }
}

impl Profiler for Backend {
    fn open(self: Arc<Self>, step: &str, text: &str) -> Box<dyn fmt::Debug> {
        Box::new(Scope::open(&self, text, Opener::Loader(step), "kpack"))
    }
}
