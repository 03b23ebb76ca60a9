//! The last tier: ranges stay in the process.

use std::sync::Arc;
use std::{fmt, mem};

use kpack_base::sys::ForkSafeMutex;

const CAPACITY: usize = 4096;

type Push = Box<dyn Fn(&str) + Send + Sync>;
type Pop = Box<dyn Fn() + Send + Sync>;

pub(super) struct Callbacks {
    push: Push,
    pub pop: Pop,
}

/// Keeps the texts of ranges, unless it was given callbacks.
#[derive(Default)]
pub(super) struct Recorder {
    callbacks: ForkSafeMutex<Option<Arc<Callbacks>>>,
    texts: ForkSafeMutex<Vec<String>>,
}

impl Recorder {
    pub fn set_callbacks(&self, push: Push, pop: Pop) {
        // The old ones are dropped outside the lock, as they are called: they may use kpack.
        self.callbacks.with(|callbacks| callbacks.replace(Arc::new(Callbacks { push, pop })));
    }

    /// Gives the callbacks that must end this range.
    pub fn push(&self, text: impl FnOnce() -> String) -> Option<Arc<Callbacks>> {
        let callbacks = self.callbacks.with(|callbacks| callbacks.clone());
        match &callbacks {
            Some(callbacks) => (callbacks.push)(&text()),
            None => self.texts.with(|texts| {
                if texts.len() < CAPACITY {
                    texts.push(text());
                }
            }),
        }
        callbacks
    }

    pub fn take(&self) -> Vec<String> {
        self.texts.with(mem::take)
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
