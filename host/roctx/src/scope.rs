//! Each thread's stack of open ranges, and the text that stands for it.

use std::cell::RefCell;
use std::ffi::CString;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Roctx;
use super::recorder::Callbacks;

/// Counts of the calls to a roctx library, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Ranges opened, by loads and by [`Roctx::scope`].
    pub pushes: u64,
    /// Ranges closed.
    pub pops: u64,
    /// The pushes that came from [`Roctx::scope`].
    pub user_scope_pushes: u64,
    /// The pops of those.
    pub user_scope_pops: u64,
    /// Pushes and pops that roctx refused, and guards dropped after the scope around them.
    pub callback_errors: u64,
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    pushes: AtomicU64,
    pops: AtomicU64,
    user_scope_pushes: AtomicU64,
    user_scope_pops: AtomicU64,
    callback_errors: AtomicU64,
}

impl Counters {
    pub fn read(&self) -> Stats {
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        Stats {
            pushes: read(&self.pushes),
            pops: read(&self.pops),
            user_scope_pushes: read(&self.user_scope_pushes),
            user_scope_pops: read(&self.user_scope_pops),
            callback_errors: read(&self.callback_errors),
        }
    }
}

fn count(counter: &AtomicU64, happened: bool) {
    counter.fetch_add(happened.into(), Ordering::Relaxed);
}

/// Who opened a scope.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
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
    /// The range's owner and number, unless it did not open.
    opened: Option<(Roctx, u64)>,
    _one_thread: PhantomData<*const ()>,
}

struct Frame {
    number: u64,
    /// The markers and the contexts from the bottom of the stack up to here.
    markers: String,
    contexts: String,
    is_users: bool,
    roctx: Roctx,
    callbacks: Option<Arc<Callbacks>>,
}

struct Stack {
    frames: Vec<Frame>,
    opened: u64,
    /// How often each line or step has opened a scope. Markers would grow this without bound.
    visits: Vec<(String, u64)>,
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
    fn next_frame(&mut self, roctx: &Roctx, marker: &str, origin: Origin<'_>) -> Frame {
        let mut contexts = match origin {
            Origin::User(at) => {
                let visit = self.visit(format!("{}:{}", at.file(), at.line()));
                // A slash would read as the start of the next context.
                let file = at.file().rsplit(['/', '\\']).next().unwrap_or_default();
                format!("#{visit}@{file}:{}", at.line())
            }
            Origin::Loader(step) => format!("#{}@kpack.loader:0", self.visit(step.into())),
        };
        let mut markers = marker.replace('%', "%25").replace('/', "%2F");
        if let Some(outer) = self.frames.last() {
            markers = format!("{}/{markers}", outer.markers);
            contexts = format!("{}/{contexts}", outer.contexts);
        }
        self.opened += 1;
        let (number, is_users) = (self.opened, matches!(origin, Origin::User(_)));
        Frame { number, markers, contexts, is_users, roctx: roctx.clone(), callbacks: None }
    }

    fn visit(&mut self, place: String) -> u64 {
        let index =
            self.visits.binary_search_by(|(it, _)| it.cmp(&place)).unwrap_or_else(|index| {
                self.visits.insert(index, (place, 0));
                index
            });
        self.visits[index].1 += 1;
        self.visits[index].1
    }

    /// Removes that frame and those above it.
    fn take_from(&mut self, number: u64) -> Vec<Frame> {
        let index = self.frames.iter().rposition(|frame| frame.number == number);
        self.frames.split_off(index.unwrap_or(self.frames.len()))
    }
}

impl Frame {
    fn push(&mut self, backend: &str) -> bool {
        let found = &self.roctx.0;
        let bar = if backend.is_empty() { "" } else { "|" };
        let text = format!("{}:{}{bar}{backend}", self.markers, self.contexts).replace('\0', "%00");
        let Some(library) = &found.library else {
            self.callbacks = found.recorder.push(text);
            return true;
        };
        let pushed = CString::new(text).is_ok_and(|text| library.push(&text));
        count(&found.counters.pushes, pushed);
        count(&found.counters.user_scope_pushes, pushed && self.is_users);
        count(&found.counters.callback_errors, !pushed);
        pushed
    }

    fn pop(self) {
        let found = &self.roctx.0;
        if let Some(library) = &found.library {
            let popped = library.pop();
            count(&found.counters.pops, popped);
            count(&found.counters.user_scope_pops, popped && self.is_users);
            count(&found.counters.callback_errors, !popped);
        } else if let Some(callbacks) = self.callbacks {
            (callbacks.pop)();
        }
    }
}

impl Scope {
    pub(super) fn open(roctx: &Roctx, marker: &str, origin: Origin<'_>, backend: &str) -> Self {
        let frame = with_stack(|stack| stack.next_frame(roctx, marker, origin));
        // The frame joins the stack last, so a push that fails or panics leaves no trace.
        let opened = frame.and_then(|mut frame| {
            let opened = frame.push(backend).then(|| (roctx.clone(), frame.number))?;
            with_stack(|stack| stack.frames.push(frame));
            Some(opened)
        });
        Self { opened, _one_thread: PhantomData }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let Some((roctx, number)) = &self.opened else { return };
        let frames = with_stack(|stack| stack.take_from(*number)).unwrap_or_default();
        count(&roctx.0.counters.callback_errors, frames.is_empty());
        frames.into_iter().rev().for_each(Frame::pop);
    }
}
