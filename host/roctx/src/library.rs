//! Opening a roctx library or a shim, and calling it.

use std::error::Error;
use std::ffi::{CStr, c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use kpack_base::sys;

use super::sources::ABI;

/// Which functions a library has.
#[derive(Clone, Copy, PartialEq)]
enum Interface {
    Roctx,
    Shim,
}

/// A library that stays loaded for good, because roctx registers itself with the profiler.
#[derive(Debug)]
pub(super) struct RoctxLibrary {
    pub path: PathBuf,
    push: unsafe extern "C" fn(*const c_char) -> c_int,
    pop: unsafe extern "C" fn() -> c_int,
}

/// A library that is built from kpack's sources.
pub(super) trait Loadable: Sized {
    /// The error is the cause alone.
    fn open(path: &Path) -> Result<Self, String>;

    fn path_mut(&mut self) -> &mut PathBuf;
}

/// The shim.
impl Loadable for RoctxLibrary {
    fn open(path: &Path) -> Result<Self, String> {
        Self::bind(open_file(path)?, path, Interface::Shim)
    }

    fn path_mut(&mut self) -> &mut PathBuf {
        &mut self.path
    }
}

pub(super) fn open_file(path: &Path) -> Result<libloading::Library, String> {
    // The dynamic linker would search its path for a bare name.
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    check_whole(&path)?;
    dlopen(&path, false)
}

/// # Safety
/// If the library has `function`, that takes nothing and returns an `int`.
pub(super) unsafe fn check_abi(
    library: &libloading::Library,
    function: &str,
    expected: c_int,
) -> Result<(), String> {
    // SAFETY: the caller's promise.
    let abi = unsafe { library.get::<unsafe extern "C" fn() -> c_int>(function).map_err(cause)?() };
    if abi == expected { Ok(()) } else { Err(format!("its ABI version is {abi}, not {expected}")) }
}

impl RoctxLibrary {
    /// Opens a file that is AMD's own library.
    pub fn open_roctx(path: &Path) -> Result<Self, String> {
        Self::bind(open_file(path)?, path, Interface::Roctx)
    }

    /// The roctx of that name on the dynamic linker's path.
    pub fn on_linker_path(name: &str) -> Result<Self, String> {
        Self::bind(dlopen(name.as_ref(), false)?, name.as_ref(), Interface::Roctx)
    }

    /// The roctx of that name that the process has loaded.
    pub fn already_loaded(name: &str) -> Option<Self> {
        Self::bind(dlopen(name.as_ref(), true).ok()?, name.as_ref(), Interface::Roctx).ok()
    }

    fn bind(
        loaded: libloading::Library,
        path: &Path,
        interface: Interface,
    ) -> Result<Self, String> {
        let (push, pop) = match interface {
            Interface::Roctx => ("roctxRangePushA", "roctxRangePop"),
            Interface::Shim => ("kpack_roctx_push", "kpack_roctx_pop"),
        };
        // SAFETY: the types repeat the prototypes in `roctx.h` and the shim, and a library whose
        // pointers are returned is never unloaded.
        unsafe {
            if interface == Interface::Shim {
                check_abi(&loaded, "kpack_roctx_abi", ABI)?;
            }
            let push = *loaded.get(push).map_err(cause)?;
            let pop = *loaded.get(pop).map_err(cause)?;
            let _kept = ManuallyDrop::new(loaded);
            Ok(Self { path: path.into(), push, pop })
        }
    }

    /// Whether the range opened.
    pub fn push(&self, text: &CStr) -> bool {
        // SAFETY: the function reads a C string, from any thread.
        unsafe { (self.push)(text.as_ptr()) >= 0 }
    }

    /// Whether a range was open.
    pub fn pop(&self) -> bool {
        // SAFETY: the function takes nothing, and may be called with no range open.
        unsafe { (self.pop)() >= 0 }
    }
}

#[cfg(unix)]
fn dlopen(name: &Path, only_if_loaded: bool) -> Result<libloading::Library, String> {
    // Bound now, so that a missing symbol is a miss and not a crash in the first range.
    let flags = libc::RTLD_NOW | if only_if_loaded { libc::RTLD_NOLOAD } else { 0 };
    // SAFETY: this runs the library's initializers, and roctx's ask nothing of the caller.
    let loaded = unsafe { libloading::os::unix::Library::open(Some(name), flags) };
    loaded.map(Into::into).map_err(cause)
}

#[cfg(not(unix))]
fn dlopen(_: &Path, _: bool) -> Result<libloading::Library, String> {
    Err("roctx is not available on this system".into())
}

pub(super) fn cause(error: libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

/// The dynamic linker hangs on a FIFO, and dies of `SIGBUS` on a library that was cut short.
fn check_whole(path: &Path) -> Result<(), String> {
    let file = sys::open_without_waiting(path).map_err(|error| error.to_string())?;
    let metadata =
        file.metadata().ok().filter(|metadata| metadata.is_file()).ok_or("it is not a file")?;
    let mut header = [0; 48];
    let is_elf64 =
        sys::read_exact_at(&file, 0, &mut header).is_ok() && header.starts_with(b"\x7fELF\x02\x01");
    // Linkers put the section table after everything that is mapped.
    let section_table = header.last_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
    if is_elf64 && section_table > metadata.len() {
        return Err("it is cut short".into());
    }
    Ok(())
}
