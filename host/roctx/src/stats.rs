//! Counting the calls to a roctx library.

use std::sync::atomic::{AtomicU64, Ordering};

/// Counts of the calls to a roctx library, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Ranges opened, by loads and by [`Roctx::scope`](crate::Roctx::scope).
    pub pushes: u64,
    /// Ranges closed.
    pub pops: u64,
    /// The pushes that came from [`Roctx::scope`](crate::Roctx::scope).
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
    pub fn count_push(&self, is_users: bool) {
        increment(&self.pushes);
        if is_users {
            increment(&self.user_scope_pushes);
        }
    }

    pub fn count_pop(&self, is_users: bool) {
        increment(&self.pops);
        if is_users {
            increment(&self.user_scope_pops);
        }
    }

    pub fn count_error(&self) {
        increment(&self.callback_errors);
    }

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

fn increment(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}
