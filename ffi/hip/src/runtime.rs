//! The functions that the shim passes calls on to.
//!
//! A process keeps its modules in one place, the first shim that was loaded. That one calls HIP.
//! The shim of another tree calls the first, and holds nothing itself.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::image::Image;

const SHIM: &[u8] = b"libkpack_hip";
const SONAME: &CStr = c"libkpack_hip.so";
const HIP: &[u8] = b"libamdhip64";
/// Every HIP runtime has this function, and no shim does.
const ONLY_IN_HIP: &CStr = c"__hipPopCallConfiguration";
/// The name of [`kpack_hip_serve`]. The shim of kpack 0.1.0 lacks it, and is not followed.
pub(crate) const SERVE: &CStr = c"kpack_hip_serve";

/// The library that calls go on to.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static NEXT_IS_A_SHIM: AtomicBool = AtomicBool::new(false);

/// A handle of a library. It is never closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Library(usize);

impl Library {
    pub fn as_ptr(self) -> *mut c_void {
        self.0 as *mut c_void
    }

    pub fn find(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: an open handle or RTLD_DEFAULT, and a C string.
        without_error(unsafe { libc::dlsym(self.as_ptr(), name.as_ptr()) })
    }

    /// The library that has this symbol for it.
    fn holder_of(self, name: &CStr) -> Option<Self> {
        let image = Image::containing(self.find(name)?.addr().get())?;
        keep_loaded(Some(&image.name).filter(|name| !name.is_empty())?)
    }
}

/// Where the shim's own imports are looked up.
pub(crate) const IN_SCOPE: Library = Library(0);

pub(crate) fn open(name: &CStr, flags: c_int) -> Option<Library> {
    // SAFETY: the callers name a library that is loaded already, or a copy of the shim.
    let handle = without_error(unsafe { libc::dlopen(name.as_ptr(), flags) })?;
    Some(Library(handle.as_ptr().expose_provenance()))
}

/// A library that is loaded already. It then stays loaded. The empty name means the program.
pub(crate) fn keep_loaded(name: &CStr) -> Option<Library> {
    open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
}

/// A miss of ours must not show up in the program's next `dlerror`.
fn without_error(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: it takes no argument, and clears this thread's message.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

pub(crate) fn is_this_shim(image: &Image) -> bool {
    image.contains((&raw const NEXT).addr())
}

pub(crate) fn is_a_shim(image: &Image) -> bool {
    is_this_shim(image) || image.file_name().starts_with(SHIM)
}

fn earlier_shim() -> Option<Library> {
    let shims = Image::all().into_iter().take_while(|image| !is_this_shim(image)).filter(is_a_shim);
    // One that was preloaded may have any name.
    let mut shims =
        keep_loaded(SONAME).into_iter().chain(shims.filter_map(|shim| keep_loaded(&shim.name)));
    let (first, serve) = shims.find_map(|shim| Some((shim, shim.find(SERVE)?)))?;
    (!is_this_shim(&Image::containing(serve.addr().get())?)).then_some(first)
}

/// The HIP that a binary would call if it were fat: the program's, or else the one that it needs.
///
/// # Safety
/// The binary stays loaded during the call.
pub(crate) unsafe fn hip_of(binary: &Image) -> Option<Library> {
    keep_loaded(c"").and_then(|program| program.holder_of(ONLY_IN_HIP)).or_else(|| {
        // SAFETY: the caller's promise.
        let mut needed = unsafe { binary.contents() }.needed();
        keep_loaded(&CString::new(needed.find(|name| name.starts_with(HIP))?).ok()?)
    })
}

/// The HIP in the shim's scope. Failing that, as when a preloaded shim serves a library that was
/// opened with `RTLD_LOCAL`, the first one by its file name, which wheels may have lengthened.
pub(crate) fn any_hip() -> Option<Library> {
    IN_SCOPE.holder_of(ONLY_IN_HIP).or_else(|| {
        keep_loaded(&Image::all().iter().find(|image| image.file_name().starts_with(HIP))?.name)
    })
}

/// The library that calls go on to. If none has been chosen, it is an earlier shim, or else `hip`.
pub(crate) fn next_library(hip: impl FnOnce() -> Option<Library>) -> Option<Library> {
    let known = NonNull::new(NEXT.load(Ordering::Acquire));
    known.map(|next| Library(next.as_ptr().expose_provenance())).or_else(|| {
        let shim = earlier_shim();
        NEXT_IS_A_SHIM.store(shim.is_some(), Ordering::Relaxed);
        let next = shim.or_else(hip).or_else(any_hip)?;
        NEXT.store(next.as_ptr(), Ordering::Release);
        Some(next)
    })
}

/// Makes a new copy of the shim serve the HIP with this handle.
#[unsafe(no_mangle)]
extern "C" fn kpack_hip_serve(hip: *mut c_void) {
    NEXT.store(hip, Ordering::Release);
}

/// Whether this shim only passes calls on to an earlier one.
pub(crate) fn is_follower() -> bool {
    NEXT_IS_A_SHIM.load(Ordering::Relaxed)
}

/// The text ends in NUL.
pub(crate) const fn c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name must end in NUL"),
    }
}

/// One of HIP's functions, looked up on first use.
#[derive(Debug)]
pub(crate) struct Function {
    /// HIP's name for it.
    pub name: &'static CStr,
    name_in_shim: &'static CStr,
    address: AtomicPtr<c_void>,
    outer: AtomicPtr<c_void>,
}

impl Function {
    /// Both names end in NUL.
    pub const fn new(name: &'static str, name_in_shim: &'static str) -> Self {
        let (address, outer) = (AtomicPtr::new(ptr::null_mut()), AtomicPtr::new(ptr::null_mut()));
        Self { name: c_string(name), name_in_shim: c_string(name_in_shim), address, outer }
    }

    /// `None` if there is no HIP, or this one lacks the function.
    #[inline]
    pub fn address(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find())
    }

    #[cold]
    fn find(&self) -> Option<NonNull<c_void>> {
        let found = next_library(|| None)?.find(self.name);
        // An older shim may lack a call, which then goes straight to HIP.
        let address = found.or_else(|| any_hip().filter(|_| is_follower())?.find(self.name))?;
        self.address.store(address.as_ptr(), Ordering::Release);
        Some(address)
    }

    /// What must see an attached binary's call before HIP does, if anything must: an earlier shim,
    /// or a library that wraps HIP. It passes the call on under HIP's name.
    #[inline]
    pub fn outer(&self) -> Option<NonNull<c_void>> {
        let outer = NonNull::new(self.outer.load(Ordering::Acquire)).or_else(|| self.find_outer());
        outer.filter(|outer| outer.as_ptr() != self.address.load(Ordering::Relaxed))
    }

    #[cold]
    fn find_outer(&self) -> Option<NonNull<c_void>> {
        let address = self.address()?;
        let is_another = |found: &NonNull<c_void>| {
            Image::containing(found.addr().get())
                .is_some_and(|image| !is_a_shim(&image) && !image.file_name().starts_with(HIP))
        };
        let shim = match is_follower() {
            true => next_library(|| None),
            // The other shim may hold kernels whose addresses this binary is later given.
            false => keep_loaded(SONAME).filter(|first| first.find(SERVE).is_none()),
        };
        let wrapper = || IN_SCOPE.find(self.name).filter(is_another);
        let outer =
            shim.and_then(|shim| shim.find(self.name_in_shim)).or_else(wrapper).unwrap_or(address);
        self.outer.store(outer.as_ptr(), Ordering::Release);
        Some(outer)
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

/// Exports `$body` under both of a call's names, or `$attached` under the shim's.
macro_rules! export {
    ($prefix:literal, $rest:expr, $body:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        export!($prefix, $rest, $body, $body($($argument: $kind),*) -> $result);
    };
    ($prefix:literal, $rest:expr, $body:ident, $attached:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "hip", $rest))]
            unsafe extern "C" fn preloaded($($argument: $kind),*) -> $result {
                // SAFETY: the caller keeps the contract of HIP's function.
                unsafe { $body($($argument),*) }
            }

            #[unsafe(export_name = concat!($prefix, "kpk", $rest))]
            unsafe extern "C" fn attached($($argument: $kind),*) -> $result {
                // SAFETY: the caller keeps the contract of HIP's function.
                unsafe { $attached($($argument),*) }
            }
        };
    };
}
pub(crate) use export;

/// `hipError_t`, in which 0 is success.
pub(crate) type Status = c_int;
