//! From a result or a panic to a `kpack_error_t` and the thread's last error.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use kpack_base::{Error, ErrorKind, Result};

/// `kpack_error_t`.
pub(crate) type Status = c_int;

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of an exported function. No panic leaves it, and none is printed.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    // Not a `Once`, which the child of a `fork` could find running for ever.
    static IS_SILENT: AtomicBool = AtomicBool::new(false);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        if !IS_SILENT.load(Ordering::Relaxed) && !IS_SILENT.swap(true, Ordering::Relaxed) {
            panic::set_hook(Box::new(|_| {}));
        }
        body()
    }));
    match outcome {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => fail(&error),
        Err(payload) => fail(&from_panic(&*payload)),
    }
}

fn from_panic(payload: &(dyn Any + Send)) -> Error {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Io, format!("a bug in librocm_kpack: {message}"))
}

#[cold]
fn fail(error: &Error) -> Status {
    let text = CString::new(error.to_string()).ok();
    // A thread that is exiting has nowhere to keep the text.
    let _ = LAST_ERROR.try_with(|last| last.replace(text));
    code_of(error.kind())
}

fn code_of(kind: ErrorKind) -> Status {
    match kind {
        ErrorKind::InvalidArgument => 1,
        ErrorKind::FileNotFound => 2,
        ErrorKind::InvalidFormat => 3,
        ErrorKind::UnsupportedVersion => 4,
        ErrorKind::KernelNotFound => 5,
        ErrorKind::DecompressionFailed => 6,
        ErrorKind::OutOfMemory => 7,
        ErrorKind::NotImplemented => 8,
        ErrorKind::MalformedToc => 10,
        ErrorKind::PathDiscoveryFailed => 11,
        ErrorKind::InvalidMarker => 12,
        ErrorKind::ArchiveNotFound => 13,
        ErrorKind::TargetNotFound => 14,
        // `Io`, and whatever has no code of its own.
        _ => 9,
    }
}

#[unsafe(no_mangle)]
extern "C" fn kpack_last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|text| text.as_ptr()));
    text.ok().flatten().unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    #[test]
    fn a_panic_becomes_code_9_and_a_message() {
        assert_eq!(super::guard(|| panic!("lost {}", std::hint::black_box(3))), 9);
        // SAFETY: it is a C string that lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(super::kpack_last_error()) };
        assert_eq!(message, c"a bug in librocm_kpack: lost 3");
        assert_eq!(super::guard(|| Ok(())), 0);
    }
}
