//! Finding and opening the HSA runtime's library, and the meaning of its statuses.

use std::error::Error as _;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::{fmt, ptr};

use kpack_base::{Error, ErrorKind, Result, rocm, sys};

use super::bindings::*;

const SONAME: &str = "libhsa-runtime64.so.1";

/// What to do when [`Library::find`] finds nothing.
pub const INSTALL_HINT: &str =
    "install ROCm's HSA runtime (hsa-rocr; in Debian, libhsa-runtime64-1), or set ROCM_PATH";

/// The runtime's library, opened but not started.
pub struct Library {
    /// Never closed: the runtime's threads and exit handlers may outlive `hsa_shut_down`.
    pub(super) api: ManuallyDrop<Api>,
    /// Its file.
    pub path: PathBuf,
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Two copies of the runtime cannot share the driver, so one that the process has comes first.
#[cfg(unix)]
fn already_loaded() -> Option<libloading::Library> {
    use libloading::os::unix::{Library, RTLD_LAZY};
    // SAFETY: this only takes a reference to a library that is initialised.
    unsafe { Library::open(Some(SONAME), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok().map(Into::into)
}

#[cfg(not(unix))]
fn already_loaded() -> Option<libloading::Library> {
    None
}

/// `ROCM_PATH` if it is set, the linker's path, and then the places that ROCm installs to.
fn candidates() -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        rocm::rocm_library_folders().iter().map(|folder| folder.join(SONAME)).collect();
    let linker_position = if kpack_base::env::variable("ROCM_PATH").is_some() { 1 } else { 0 };
    paths.insert(linker_position, SONAME.into());
    paths
}

/// The system's own words, without the file's name in front.
fn reason(error: &libloading::Error, path: &Path) -> String {
    let text = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    text.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&text).to_owned()
}

impl Library {
    /// Opens the first library that has every function, and adds a line for each place tried.
    pub fn find(tried: &mut Vec<String>) -> Option<Self> {
        if let Some(library) = already_loaded().and_then(|loaded| Self::bind(loaded).ok()) {
            tried.push(format!("{}: already in this process", library.path.display()));
            return Some(library);
        }
        candidates().into_iter().find_map(|path| {
            let opened = if path.is_absolute() && !path.exists() {
                Err("not found".to_owned())
            } else {
                // SAFETY: opening the runtime runs its initialisers, which ask nothing of us.
                let library = unsafe { libloading::Library::new(&path) };
                library.and_then(Self::bind).map_err(|error| reason(&error, &path))
            };
            let place = if path.is_absolute() { "" } else { " on the linker's path" };
            let outcome = opened.as_ref().map_or_else(String::as_str, |_| "opened");
            tried.push(format!("{}{place}: {outcome}", path.display()));
            opened.ok()
        })
    }

    fn bind(library: libloading::Library) -> Result<Self, libloading::Error> {
        // SAFETY: a library with this soname has the types of the headers that were bound.
        let api = ManuallyDrop::new(unsafe { Api::from_library(library) }?);
        let mapped = sys::binary_containing(api.hsa_init as usize);
        Ok(Self { api, path: mapped.map_or_else(|_| SONAME.into(), |(path, _)| path) })
    }

    /// Adds a user that never leaves, since shutting down would free what a kernel still uses.
    pub(super) fn keep_started(&self) {
        // SAFETY: it has no preconditions, and only counts once the runtime is up.
        unsafe { (self.api.hsa_init)() };
    }

    /// Turns what `function` returned into a result.
    pub(super) fn check(&self, function: &str, status: hsa_status_t) -> Result<()> {
        let kind = match status {
            HSA_STATUS_SUCCESS => return Ok(()),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES => ErrorKind::OutOfMemory,
            HSA_STATUS_ERROR_INVALID_SYMBOL_NAME => ErrorKind::KernelNotFound,
            _ => ErrorKind::Refused,
        };
        let mut text = ptr::null();
        // SAFETY: this works before `hsa_init` too, and gives a static C string or nothing.
        let text = unsafe {
            let is_known = (self.api.hsa_status_string)(status, &mut text) == HSA_STATUS_SUCCESS;
            (is_known && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        let text = text.as_deref().map_or("an unknown status", |text| text.trim_end_matches('.'));
        Err(Error::new(kind, format!("{function} returned {status:#x}, {text}")))
    }
}

/// An iteration's callback. `list` must point at a `Vec<T>` that nothing else is using.
pub(super) unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller's promise.
    unsafe { (*list.cast::<Vec<T>>()).push(item) };
    HSA_STATUS_SUCCESS
}

/// Calls a function of the runtime, and names it in the error. Its caller supplies the `unsafe`.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($function), ($library.api.$function)($($argument),*))
    };
}
pub(super) use call;
