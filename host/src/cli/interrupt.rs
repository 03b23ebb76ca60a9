//! Ctrl-C and SIGTERM: stopping the work, so that it removes its temporary files.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

#[derive(Default)]
struct Caught {
    is_interrupted: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

static CAUGHT: OnceLock<Caught> = OnceLock::new();

/// From now on the first signal only sets this flag. A second one ends the process at once.
pub(super) fn catch() -> Arc<AtomicBool> {
    let caught = CAUGHT.get_or_init(|| {
        let caught = Caught::default();
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal ends the process, and the next run cleans up.
            let _ = flag::register_conditional_default(signal, caught.is_interrupted.clone());
            let _ = flag::register_usize(signal, caught.signal.clone(), signal as usize);
            let _ = flag::register(signal, caught.is_interrupted.clone());
        }
        caught
    });
    caught.is_interrupted.clone()
}

/// Ends the process by the signal that it caught, if any, so that a shell's loop stops too.
pub(super) fn pass_on() {
    if let Some(signal @ 1..) = CAUGHT.get().map(|caught| caught.signal.load(Ordering::SeqCst)) {
        let _ = low_level::emulate_default_handler(signal as i32);
    }
}
