//! Turning on the timed ranges that the environment asks for.

use std::ffi::{CStr, c_char};
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};

use kpack_base::{env, ranges, sys};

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

/// What the C libraries export as `kpack_set_trace_log`.
///
/// # Safety
/// `path` is null or a C string.
pub unsafe fn set_trace_log(path: *const c_char) {
    // SAFETY: the caller's promise.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    let _ = panic::catch_unwind(|| {
        ranges::log_to(path.map(|path| sys::path_from_bytes(path.to_bytes())).as_deref());
    });
}
