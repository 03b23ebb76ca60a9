//! The functions that the shim passes calls on to.
//!
//! A process keeps its modules in one place, the first shim that was loaded. That one calls HIP.
//! The shim of another tree calls the first, and holds nothing itself.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::image::Image;

const SONAME: &CStr = c"libkpack_hip.so";
/// Every HIP runtime has this function, and no shim does.
const ONLY_IN_HIP: &CStr = c"__hipPopCallConfiguration";

/// The library that calls go on to. It is never closed.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static NEXT_IS_A_SHIM: AtomicBool = AtomicBool::new(false);

/// A handle of a library that is loaded already. It then stays loaded.
pub(crate) fn keep_loaded(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: with RTLD_NOLOAD this only takes a reference to a library that is there.
    let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    without_error(handle)
}

fn look_up(library: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: an open handle or RTLD_DEFAULT, and a C string.
    without_error(unsafe { libc::dlsym(library, name.as_ptr()) })
}

/// A miss of ours must not show up in the program's next `dlerror`.
fn without_error(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: it takes no argument, and clears this thread's message.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

fn earlier_shim() -> Option<NonNull<c_void>> {
    let first = keep_loaded(SONAME)?;
    let export = look_up(first.as_ptr(), c"kpkLaunchKernel")?;
    let is_this_one = Image::containing(export.addr().get())?.contains((&raw const NEXT).addr());
    (!is_this_one).then_some(first)
}

/// The HIP in the shim's scope. Failing that, as when a preloaded shim serves a library that was
/// opened with `RTLD_LOCAL`, the first one by its file name, which wheels may have lengthened.
fn hip() -> Option<NonNull<c_void>> {
    let in_scope = look_up(libc::RTLD_DEFAULT, ONLY_IN_HIP);
    let is_hip =
        |image: &Image| in_scope.is_some_and(|function| image.contains(function.addr().get()));
    let has_name = |image: &Image| {
        let file_name = image.name.to_bytes().rsplit(|&byte| byte == b'/').next();
        file_name.is_some_and(|name| name.starts_with(b"libamdhip64"))
    };
    let libraries: Vec<_> =
        Image::all().into_iter().filter(|image| !image.name.is_empty()).collect();
    let found = libraries.iter().find(|image| is_hip(image));
    keep_loaded(&found.or_else(|| libraries.iter().find(|image| has_name(image)))?.name)
}

fn next_library() -> Option<NonNull<c_void>> {
    NonNull::new(NEXT.load(Ordering::Acquire)).or_else(|| {
        let shim = earlier_shim();
        NEXT_IS_A_SHIM.store(shim.is_some(), Ordering::Relaxed);
        let next = shim.or_else(hip)?;
        NEXT.store(next.as_ptr(), Ordering::Release);
        Some(next)
    })
}

/// Whether this shim only passes calls on to an earlier one.
pub(crate) fn is_follower() -> bool {
    next_library().is_some() && NEXT_IS_A_SHIM.load(Ordering::Relaxed)
}

/// One of HIP's functions, looked up on first use.
#[derive(Debug)]
pub(crate) struct Function {
    /// HIP's name for it.
    pub name: &'static CStr,
    name_in_shim: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Function {
    /// Both names end in NUL.
    pub const fn new(name: &'static str, name_in_shim: &'static str) -> Self {
        const fn c_string(text: &str) -> &CStr {
            match CStr::from_bytes_with_nul(text.as_bytes()) {
                Ok(name) => name,
                Err(_) => panic!("a name must end in NUL"),
            }
        }
        let address = AtomicPtr::new(ptr::null_mut());
        Self { name: c_string(name), name_in_shim: c_string(name_in_shim), address }
    }

    /// `None` if there is no HIP, or this one lacks the function.
    #[inline]
    pub fn address(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find())
    }

    #[cold]
    fn find(&self) -> Option<NonNull<c_void>> {
        let library = next_library()?.as_ptr();
        let address = if is_follower() {
            // An older shim may lack a call, which then goes straight to HIP.
            look_up(library, self.name_in_shim).or_else(|| look_up(hip()?.as_ptr(), self.name))
        } else {
            look_up(library, self.name)
        }?;
        self.address.store(address.as_ptr(), Ordering::Release);
        Some(address)
    }

    /// # Safety
    /// `F` is the function's pointer type.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> Option<F> {
        // SAFETY: the caller's promise.
        self.address().map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The [`Function`] whose name is the prefix, `hip`, and the rest.
macro_rules! function {
    ($prefix:literal, $rest:expr) => {
        $crate::runtime::Function::new(
            concat!($prefix, "hip", $rest, "\0"),
            concat!($prefix, "kpk", $rest, "\0"),
        )
    };
}
pub(crate) use function;

/// Exports `$body` under both of a call's names.
macro_rules! export {
    ($prefix:literal, $rest:expr, $body:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "hip", $rest))]
            unsafe extern "C" fn preloaded($($argument: $kind),*) -> $result {
                // SAFETY: the caller keeps the contract of HIP's function.
                unsafe { $body($($argument),*) }
            }

            #[unsafe(export_name = concat!($prefix, "kpk", $rest))]
            unsafe extern "C" fn attached($($argument: $kind),*) -> $result {
                // SAFETY: the caller keeps the contract of HIP's function.
                unsafe { $body($($argument),*) }
            }
        };
    };
}
pub(crate) use export;

/// `hipError_t`, in which 0 is success.
pub(crate) type Status = c_int;
