//! Calling `librocm_kpack` as a C program does.
//!
//! The library is opened by path, so the same code drives ours and AMD's.
//! Every `Err` is a `kpack_error_t`; [`code`] names them.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{fmt, ptr, slice};

use crate::product::build_dir;

/// The values of `kpack_error_t`.
#[allow(missing_docs)]
pub mod code {
    pub const INVALID_ARGUMENT: i32 = 1;
    pub const FILE_NOT_FOUND: i32 = 2;
    pub const INVALID_FORMAT: i32 = 3;
    pub const UNSUPPORTED_VERSION: i32 = 4;
    pub const KERNEL_NOT_FOUND: i32 = 5;
    pub const DECOMPRESSION_FAILED: i32 = 6;
    pub const OUT_OF_MEMORY: i32 = 7;
    pub const NOT_IMPLEMENTED: i32 = 8;
    pub const IO_ERROR: i32 = 9;
    pub const MSGPACK_PARSE_FAILED: i32 = 10;
    pub const PATH_DISCOVERY_FAILED: i32 = 11;
    pub const INVALID_METADATA: i32 = 12;
    pub const ARCHIVE_NOT_FOUND: i32 = 13;
    pub const ARCH_NOT_FOUND: i32 = 14;
}

type Handle = *mut c_void;
type Text = *const c_char;
type Count = unsafe extern "C" fn(Handle, *mut usize) -> i32;
type Item = unsafe extern "C" fn(Handle, usize, *mut Text) -> i32;
type Release = unsafe extern "C" fn(Handle);
type Load = unsafe extern "C" fn(
    Handle,
    *const u8,
    Text,
    u32,
    *const Text,
    usize,
    *mut Handle,
    *mut usize,
) -> i32;

/// A loaded `librocm_kpack`.
#[derive(Debug)]
pub struct Library {
    open: unsafe extern "C" fn(Text, *mut Handle) -> i32,
    close: Release,
    targets: (Count, Item),
    keys: (Count, Item),
    get_kernel: unsafe extern "C" fn(Handle, Text, Text, *mut Handle, *mut usize) -> i32,
    free_kernel: Release,
    cache_create: unsafe extern "C" fn(*mut Handle) -> i32,
    cache_destroy: Release,
    load_code_object: Load,
    free_code_object: Release,
    last_error: Option<unsafe extern "C" fn() -> Text>,
    _loaded: libloading::Library,
}

impl Library {
    /// The library that this workspace builds.
    pub fn ours() -> &'static Self {
        static OURS: OnceLock<Library> = OnceLock::new();
        OURS.get_or_init(|| {
            Self::load(&build_dir().join("librocm_kpack.so")).expect("our library loads")
        })
    }

    /// Loads the implementation of the C API at `path`.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        // SAFETY: the file implements the C API, whose prototypes the field types repeat.
        // The pointers live no longer than `_loaded`.
        unsafe {
            let lib = libloading::Library::new(path)?;
            Ok(Self {
                open: *lib.get("kpack_open")?,
                close: *lib.get("kpack_close")?,
                targets: (
                    *lib.get("kpack_get_architecture_count")?,
                    *lib.get("kpack_get_architecture")?,
                ),
                keys: (*lib.get("kpack_get_binary_count")?, *lib.get("kpack_get_binary")?),
                get_kernel: *lib.get("kpack_get_kernel")?,
                free_kernel: *lib.get("kpack_free_kernel")?,
                cache_create: *lib.get("kpack_cache_create")?,
                cache_destroy: *lib.get("kpack_cache_destroy")?,
                load_code_object: *lib.get("kpack_load_code_object")?,
                free_code_object: *lib.get("kpack_free_code_object")?,
                last_error: lib.get("kpack_last_error").ok().map(|symbol| *symbol),
                _loaded: lib,
            })
        }
    }

    /// `kpack_open`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Archive<'_>, i32> {
        let mut handle = ptr::null_mut();
        // SAFETY: a C string and a place for the handle.
        check(unsafe { (self.open)(c_path(path.as_ref()).as_ptr(), &mut handle) })?;
        Ok(Archive { library: self, handle })
    }

    /// `kpack_cache_create`, which reads the environment.
    pub fn cache(&self) -> Result<Cache<'_>, i32> {
        let mut handle = ptr::null_mut();
        // SAFETY: a place for the handle.
        check(unsafe { (self.cache_create)(&mut handle) })?;
        Ok(Cache { library: self, handle })
    }

    /// `kpack_last_error`; empty if there is none or the library lacks the function.
    pub fn last_error(&self) -> String {
        // SAFETY: the function takes nothing, and returns null or this thread's C string.
        self.last_error.map_or_else(String::new, |last_error| unsafe { text(last_error()) })
    }
}

/// An open archive, closed on drop.
#[derive(Debug)]
pub struct Archive<'a> {
    library: &'a Library,
    handle: Handle,
}

// SAFETY: the C API allows calls from many threads on one handle.
unsafe impl Sync for Archive<'_> {}

impl<'a> Archive<'a> {
    /// The declared targets, in file order.
    pub fn targets(&self) -> Vec<String> {
        self.list(self.library.targets)
    }

    /// The keys, in byte order.
    pub fn keys(&self) -> Vec<String> {
        self.list(self.library.keys)
    }

    /// `kpack_get_kernel`.
    pub fn get_kernel(&self, key: &str, target: &str) -> Result<Object<'a>, i32> {
        let key = c_text(key);
        let target = c_text(target);
        let get_kernel = self.library.get_kernel;
        // SAFETY: a live handle, two C strings and places for the outputs.
        Object::receive(&self.library.free_kernel, |data, size| unsafe {
            get_kernel(self.handle, key.as_ptr(), target.as_ptr(), data, size)
        })
    }

    fn list(&self, (count, item): (Count, Item)) -> Vec<String> {
        let mut length = 0;
        // SAFETY: a live handle and a place for the count.
        assert_eq!(unsafe { count(self.handle, &mut length) }, 0);
        let nth = |index| {
            let mut name = ptr::null();
            // SAFETY: as above; the string lives until the archive is closed.
            unsafe {
                assert_eq!(item(self.handle, index, &mut name), 0);
                text(name)
            }
        };
        (0..length).map(nth).collect()
    }
}

impl Drop for Archive<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.library.close)(self.handle) }
    }
}

/// A loader cache, destroyed on drop.
#[derive(Debug)]
pub struct Cache<'a> {
    library: &'a Library,
    handle: Handle,
}

// SAFETY: the C API allows calls from many threads on one cache.
unsafe impl Sync for Cache<'_> {}

impl<'a> Cache<'a> {
    /// `kpack_load_code_object`.
    pub fn load_code_object(
        &self,
        marker: &[u8],
        binary: impl AsRef<Path>,
        index: u32,
        targets: &[&str],
    ) -> Result<Object<'a>, i32> {
        self.load(&Request::new(marker, binary.as_ref(), targets), index)
    }

    /// The same with arguments converted beforehand, so that timing it times the library alone.
    pub fn load(&self, request: &Request, index: u32) -> Result<Object<'a>, i32> {
        let Request { marker, binary, targets, .. } = request;
        let marker = marker.as_ptr();
        let binary = binary.as_ptr();
        let load = self.library.load_code_object;
        // SAFETY: a live cache; the request owns the marker and the C strings.
        Object::receive(&self.library.free_code_object, |data, size| unsafe {
            load(self.handle, marker, binary, index, targets.as_ptr(), targets.len(), data, size)
        })
    }
}

impl Drop for Cache<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.library.cache_destroy)(self.handle) }
    }
}

/// The arguments of [`Cache::load`], in C form.
#[derive(Debug)]
pub struct Request {
    marker: Vec<u8>,
    binary: CString,
    targets: Vec<Text>,
    _names: Vec<CString>,
}

impl Request {
    /// Copies the arguments.
    pub fn new(marker: &[u8], binary: &Path, targets: &[&str]) -> Self {
        // A marker comes with no length, so a cut one would be read past its end.
        // No marker may exceed 64 KiB.
        let marker = [marker, &[0; 64 << 10]].concat();
        let names: Vec<CString> = targets.iter().map(|target| c_text(target)).collect();
        let targets = names.iter().map(|name| name.as_ptr()).collect();
        Self { marker, binary: c_path(binary), targets, _names: names }
    }
}

/// A code object in the library's own buffer, freed on drop.
pub struct Object<'a> {
    data: Handle,
    size: usize,
    free: &'a Release,
}

impl<'a> Object<'a> {
    fn receive(
        free: &'a Release,
        call: impl FnOnce(*mut Handle, *mut usize) -> i32,
    ) -> Result<Self, i32> {
        let mut data = ptr::null_mut();
        let mut size = 0;
        check(call(&mut data, &mut size))?;
        Ok(Self { data, size, free })
    }
}

impl Deref for Object<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: the library returned `size` bytes, which are ours until they are freed.
        unsafe { slice::from_raw_parts(self.data.cast(), self.size) }
    }
}

impl AsRef<[u8]> for Object<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Object<'_> {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes from \"{}\"", self.size, self[..self.size.min(32)].escape_ascii())
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: the buffer came from this library, and is not used again.
        unsafe { (self.free)(self.data) }
    }
}

fn check(code: i32) -> Result<(), i32> {
    if code == 0 { Ok(()) } else { Err(code) }
}

fn c_text(text: &str) -> CString {
    CString::new(text).expect("no NUL in the text")
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).expect("no NUL in the path")
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: Text) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
