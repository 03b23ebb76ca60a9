//! A process with several HIPs. A shim serves one, so each of the others gets a copy of the shim.

use std::ffi::{CString, c_void};
use std::io;
use std::os::fd::AsRawFd;

use kpack_base::sys::{ForkSafeMutex, binary_containing};

use crate::files;
use crate::image::Image;
use crate::runtime::{self, Library, SERVE};

/// Each other HIP, and its shim.
static TWINS: ForkSafeMutex<Vec<(Library, Library)>> = ForkSafeMutex::new(Vec::new());

/// Binds a binary's wrapped calls to the shim for `hip`, and returns that.
///
/// # Safety
/// The binary's constructor is running.
pub(crate) unsafe fn hand_over(binary: &Image, hip: Library) -> Option<Library> {
    let known = TWINS.with(|twins| twins.iter().find(|twin| twin.0 == hip).map(|twin| twin.1));
    let twin = known.or_else(|| {
        let twin = load_copy().ok()??;
        // SAFETY: this is the type of that export.
        let serve: unsafe extern "C" fn(*mut c_void) =
            unsafe { std::mem::transmute(twin.find(SERVE)?) };
        // SAFETY: the handle is a HIP's, and is never closed.
        unsafe { serve(hip.as_ptr()) };
        TWINS.with(|twins| twins.push((hip, twin)));
        Some(twin)
    })?;
    let in_twin = |name: &[u8], _| {
        let rest = name.strip_prefix(b"__").unwrap_or(name);
        let is_hips = rest.starts_with(b"kpk") || rest.starts_with(b"hip");
        Some(twin.find(&CString::new(name).ok().filter(|_| is_hips)?)?.addr().get())
    };
    // SAFETY: the caller's promise, and the twin has the same functions under the same names.
    unsafe { binary.contents().rebind(in_twin) }.then_some(twin)
}

/// The dynamic linker would not load the same file again.
fn load_copy() -> io::Result<Option<Library>> {
    let (own, _) = binary_containing((&raw const TWINS).addr())
        .or_else(|_| binary_containing(load_copy as *const () as usize))
        .map_err(io::Error::other)?;
    let copy = files::in_memory(&std::fs::read(own)?)?;
    // The dynamic linker caches libraries by name, and a descriptor's number can be reused.
    let distinct = "/".repeat(TWINS.with(|twins| twins.len()));
    let path = CString::new(format!("/proc/self/fd/{distinct}./{}", copy.as_raw_fd()))?;
    Ok(runtime::open(&path, libc::RTLD_NOW))
}
