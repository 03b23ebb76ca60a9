//! Turning C's pointers into references.

use core::ffi::{c_char, c_void};
use core::{slice, str};

use kpack_core::target::Target;

use crate::status::Status;

/// `kpack_core_text_t`
#[repr(C)]
pub(crate) struct Text {
    start: *const c_char,
    length: usize,
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { start: text.as_ptr().cast(), length: text.len() }
    }
}

pub(crate) fn required<T>(pointer: Option<T>) -> Result<T, Status> {
    pointer.ok_or(Status::InvalidArgument)
}

/// Fills a result with zeros.
///
/// # Safety
/// `result` is null or writable, and zeros are a valid `T`.
pub(crate) unsafe fn emptied<'a, T>(result: *mut T) -> Result<&'a mut T, Status> {
    if result.is_null() || !result.is_aligned() {
        return Err(Status::InvalidArgument);
    }
    // SAFETY: the caller's promise.
    unsafe {
        result.write_bytes(0, 1);
        Ok(&mut *result)
    }
}

fn is_slice<T>(start: *const T, len: usize) -> bool {
    !start.is_null() && len <= isize::MAX as usize / size_of::<T>()
}

/// # Safety
/// `start` is null, or points to `len` items that stay as they are for `'a`.
pub(crate) unsafe fn items<'a, T>(start: *const T, len: usize) -> Result<&'a [T], Status> {
    if is_slice(start, len) {
        // SAFETY: the caller's promise.
        Ok(unsafe { slice::from_raw_parts(start, len) })
    } else {
        required((len == 0).then_some(&[]))
    }
}

/// # Safety
/// `start` is null, or points to `len` bytes that nothing else uses for `'a`.
pub(crate) unsafe fn buffer<'a>(start: *mut c_void, len: usize) -> Result<&'a mut [u8], Status> {
    if is_slice(start.cast::<u8>(), len) {
        // SAFETY: the caller's promise. The core writes each byte before it reads it.
        Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
    } else {
        required((len == 0).then_some(&mut []))
    }
}

/// # Safety
/// `start` is null, or a C string that stays as it is for `'a`.
pub(crate) unsafe fn string<'a>(start: *const c_char) -> Result<&'a str, Status> {
    let start = required((!start.is_null()).then_some(start.cast::<u8>()))?;
    let mut len = 0;
    // SAFETY: no NUL has come yet. The read is volatile, or the loop would become a call to `strlen`.
    while unsafe { start.add(len).read_volatile() } != 0 {
        len += 1;
    }
    // SAFETY: those bytes have just been read.
    required(str::from_utf8(unsafe { slice::from_raw_parts(start, len) }).ok())
}

/// # Safety
/// As for [`string`].
pub(crate) unsafe fn gpu<'a>(name: *const c_char) -> Result<Target<'a>, Status> {
    // SAFETY: the caller's promise.
    required(Target::parse(unsafe { string(name) }?).ok())
}
