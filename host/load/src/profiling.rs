//! Turning on the timed ranges that the environment asks for.

use std::sync::atomic::{AtomicBool, Ordering};

use kpack_base::{env, ranges};

/// Only the first call in a process looks. A set-uid process sees no variable.
pub fn configure_from_env() {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    if HAS_LOOKED.swap(true, Ordering::AcqRel) {
        return;
    }
    if let Some(path) = env::variable(ranges::LOG_VARIABLE) {
        ranges::log_to(Some(&path));
    }
    #[cfg(feature = "roctx")]
    kpack_roctx::install_if_requested();
}
