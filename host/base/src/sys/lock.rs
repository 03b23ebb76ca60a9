//! A mutex that the child of a `fork` never finds locked.

use std::sync::{Mutex, PoisonError, RwLock};

/// Every critical section holds this shared, and `fork` holds it exclusively.
static FORK_GATE: RwLock<()> = RwLock::new(());

/// A mutex for short sections. They must not nest: a waiting `fork` would block the inner one.
#[derive(Debug, Default)]
pub struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Runs `section` under the lock.
    pub fn with<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        #[cfg(unix)]
        fork::watch();
        let _gate = FORK_GATE.read().unwrap_or_else(PoisonError::into_inner);
        section(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(unix)]
mod fork {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::RwLockWriteGuard;
    use std::sync::atomic::{AtomicBool, Ordering};

    type Guard = ManuallyDrop<RwLockWriteGuard<'static, ()>>;

    thread_local! {
        // Without a destructor, so that it works in a thread that is exiting.
        static HELD: Cell<Option<Guard>> = const { Cell::new(None) };
    }

    extern "C" fn close_gate() {
        let guard = HELD.take().or_else(|| super::FORK_GATE.write().ok().map(ManuallyDrop::new));
        HELD.set(guard);
    }

    extern "C" fn open_gate() {
        if let Some(guard) = HELD.take() {
            drop(ManuallyDrop::into_inner(guard));
        }
    }

    /// Racing threads may each register the handlers, which do no harm twice. A `Once` would be
    /// one more lock that a child could inherit.
    pub fn watch() {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handlers only take and release a lock, and do not unwind.
            unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(open_gate)) };
            WATCHING.store(true, Ordering::Release);
        }
    }
}
