//! Keeping calls out of HIP while the shim registers a module.
//!
//! After 6.3, HIP looks a kernel up with no lock, in a table that registering may move. A fat binary
//! registers before any of its threads launches, but the shim does so in the middle of their work.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::time::{Duration, Instant};

const LANES: usize = 16;
/// A call looks its kernel up first. One that lasts this long has done so, and may be waiting for the
/// GPU, which may in turn wait for the very launch that needs the registration.
const PATIENCE: Duration = Duration::from_secs(1);

/// The calls of some threads. Each has a cache line, so that threads do not slow each other.
#[repr(align(128))]
struct Lane(AtomicUsize);

static CALLS: [Lane; LANES] = [const { Lane(AtomicUsize::new(0)) }; LANES];
static REGISTRATIONS: AtomicUsize = AtomicUsize::new(0);

/// Makes a call while nothing is being registered.
#[inline]
pub(crate) fn pass<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: takes no argument, and cannot fail.
    let thread = unsafe { libc::pthread_self() } as usize;
    let lane = &CALLS[(thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % LANES].0;
    lane.fetch_add(1, SeqCst);
    if REGISTRATIONS.load(SeqCst) != 0 {
        step_back(lane);
    }
    let result = call();
    lane.fetch_sub(1, Release);
    result
}

#[cold]
fn step_back(lane: &AtomicUsize) {
    let start = Instant::now();
    // The limit is for the child of a fork, in which a registration never ends.
    while REGISTRATIONS.load(SeqCst) != 0 && start.elapsed() < 10 * PATIENCE {
        lane.fetch_sub(1, SeqCst);
        pause();
        lane.fetch_add(1, SeqCst);
    }
}

/// Registers while no call is looking a kernel up.
pub(crate) fn close(register: impl FnOnce()) {
    struct Closed;
    impl Drop for Closed {
        fn drop(&mut self) {
            REGISTRATIONS.fetch_sub(1, SeqCst);
        }
    }
    REGISTRATIONS.fetch_add(1, SeqCst);
    let _closed = Closed;
    let start = Instant::now();
    for lane in &CALLS {
        while lane.0.load(SeqCst) != 0 && start.elapsed() < PATIENCE {
            pause();
        }
    }
    register();
}

fn pause() {
    std::thread::sleep(Duration::from_micros(20));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_overlaps_a_registration() {
        let (inside, overlaps) = (AtomicUsize::new(0), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            let registering = scope.spawn(|| {
                for _ in 0..200 {
                    close(|| {
                        inside.store(1, SeqCst);
                        pause();
                        inside.store(0, SeqCst);
                    });
                    pause();
                }
            });
            while !registering.is_finished() {
                pass(|| overlaps.fetch_add(inside.load(SeqCst), SeqCst));
            }
        });
        assert_eq!(overlaps.load(SeqCst), 0);
    }
}
