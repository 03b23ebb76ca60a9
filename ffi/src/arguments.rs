//! C's pointers as Rust values. A null one is an error that names the argument.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr::NonNull;

use kpack_base::{Error, ErrorKind, Result};

use crate::status::guard;

pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause)
}

pub(crate) fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| invalid(format!("`{name}` is null")))
}

/// A place for a result. It is checked first and set last, so a failure leaves it untouched.
pub(crate) struct Output<T>(NonNull<T>);

impl<T> Output<T> {
    /// # Safety
    /// `pointer` is null, or writable while the result lives.
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        non_null(pointer, name).map(Self)
    }

    pub fn set(self, value: T) {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.write(value) }
    }
}

/// # Safety
/// `pointer` is null, or valid for `'a`.
pub(crate) unsafe fn handle<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    Ok(unsafe { non_null(pointer, name)?.as_ref() })
}

/// # Safety
/// `pointer` is null, or came from `Box::into_raw` and is not used again.
pub(crate) unsafe fn release<T>(pointer: *mut T) {
    guard(|| {
        if !pointer.is_null() {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(pointer) });
        }
        Ok(())
    });
}

/// # Safety
/// `pointer` is null, or a C string that is valid for `'a`.
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(non_null(pointer, name)?.as_ptr()) })
}

/// # Safety
/// As for [`text`].
pub(crate) unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<Cow<'a, Path>> {
    // SAFETY: the caller's promise.
    let text = unsafe { text(pointer, name) }?;
    decode_path(text.to_bytes())
        .ok_or_else(|| invalid(format!("`{name}` is neither UTF-8 nor in the ANSI code page")))
}

#[cfg(unix)]
fn decode_path(bytes: &[u8]) -> Option<Cow<'_, Path>> {
    Some(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes)).into())
}

/// `kpack_discover_binary_path` gives UTF-8, but HIP finds a path itself, in the ANSI code page.
/// Some bytes are sound in both, and are UTF-8 unless only the other reading names a file.
#[cfg(windows)]
fn decode_path(bytes: &[u8]) -> Option<Cow<'_, Path>> {
    let ansi = || kpack_base::sys::path_from_ansi(bytes).map(Cow::<Path>::Owned);
    let Ok(utf8) = str::from_utf8(bytes).map(Path::new) else { return ansi() };
    if bytes.is_ascii() || utf8.exists() {
        return Some(utf8.into());
    }
    ansi().filter(|path| path.exists()).or(Some(utf8.into()))
}
