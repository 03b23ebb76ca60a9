//! HIP's errors carry no text, so the shim explains itself on standard error.

#![expect(clippy::disallowed_methods, reason = "HIP's error codes cannot say why")]

use std::fmt::Display;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};

use kpack_base::text::printable;

pub(crate) fn print(message: impl Display) {
    let text = format!("kpack: {}\n", printable(&message.to_string()));
    // A closed standard error must not fail the call.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Runs the shim's part of a call. After a panic the call goes on to HIP, which then refuses it.
pub(crate) fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Appends the steps of later loads to a trace's log, or stops for null.
///
/// # Safety
/// `path` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_set_trace_log(path: *const std::ffi::c_char) {
    // SAFETY: the caller's promise.
    unsafe { kpack_load::profiling::set_trace_log(path) }
}
