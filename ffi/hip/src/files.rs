//! The calls with which a library opens the files of its kernel database.
//!
//! `--any-hip` puts `kpkFile_` before each such import of the library, so no other binary's calls
//! come here. A packed file is decoded into memory, and any other path goes straight on.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use kpack_base::input::Input;
use kpack_base::sys::ForkSafeMutex;
use kpack_base::{InFile, Result, debug_log, env};
use kpack_core::archive::Header;
use kpack_load::packed_file::PackedFile;

use crate::report::{self, guard};
use crate::runtime::{self, IN_SCOPE, Status};

/// How the names of the files that are ever packed end.
const ENDINGS: [&[u8]; 4] = [b".co", b".hsaco", b".dat", b".txt"];
/// `std::ios_base::out` and `app`.
const STREAM_WRITES: c_int = 16 | 1;
/// `hipErrorInvalidImage`.
const INVALID_IMAGE: Status = 200;

/// What a path holds for a library.
enum Contents {
    /// Its own bytes, or nothing that could be opened.
    NotPacked,
    Decoded(Vec<u8>),
    /// The user has been told why.
    Unreadable,
}

fn decode(path: &Path) -> Result<Option<Vec<u8>>> {
    // Opening a FIFO or a device would have effects of its own.
    if !path.is_file() {
        return Ok(None);
    }
    let input = match Input::open(path) {
        Err(error) if !error.is_exhaustion() => return Ok(None),
        input => input?,
    };
    let start = input.read_start(Header::TAGGED_LEN as u64)?;
    // The magic or the tag is enough to mark a packed file, since damage may have hit one.
    if !start.starts_with(Header::MAGIC) && !Header::is_of_packed_file(&start) {
        return Ok(None);
    }
    let bytes = PackedFile::open(input)?.read()?;
    if env::flag("ROCM_KPACK_DEBUG") {
        debug_log::write(
            "kpack",
            &format!("decoded {} bytes from {}", bytes.len(), path.display()),
        );
    }
    Ok(Some(bytes))
}

/// # Safety
/// `path` is null or a C string.
unsafe fn path_at<'a>(path: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    let bytes = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } }.to_bytes();
    Path::new(OsStr::from_bytes(bytes))
}

fn contents_of(path: &Path) -> Contents {
    if !ENDINGS.iter().any(|ending| path.as_os_str().as_bytes().ends_with(ending)) {
        return Contents::NotPacked;
    }
    match guard(|| decode(path).map_err(report::print)) {
        Some(Ok(None)) => Contents::NotPacked,
        Some(Ok(Some(bytes))) => Contents::Decoded(bytes),
        _ => Contents::Unreadable,
    }
}

/// A file that is only in memory, and goes when its last descriptor is closed.
pub(crate) fn in_memory(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: a C string, and flags.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_memfd_create, c"kpack".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and no one else's.
    let mut file = unsafe { File::from_raw_fd(descriptor as i32) };
    file.write_all(bytes).map(|()| file)
}

/// Has `open` open what the library is to read at `path`. For damage that is a path to nothing.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn through<T>(
    path: *const c_char,
    is_read: bool,
    open: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let named = unsafe { path_at(path) };
    let bytes = match if is_read { contents_of(named) } else { Contents::NotPacked } {
        Contents::NotPacked => return open(path),
        Contents::Unreadable => return open(c"".as_ptr()),
        Contents::Decoded(bytes) => bytes,
    };
    let reachable = |file: File| {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        // Print the cause, such as no /proc or no free descriptor, because the library will not.
        File::open(&path)?;
        Ok((CString::new(path)?, file))
    };
    let decoded = in_memory(&bytes).and_then(reachable).in_file(named);
    drop(bytes);
    match decoded {
        Ok((path, _file)) => open(path.as_ptr()),
        Err(error) => {
            report::print(error.about("its decoded form cannot be opened through /proc"));
            open(c"".as_ptr())
        }
    }
}

/// The C library's calls. The mode is read only when the flags say that there is one.
macro_rules! descriptor_calls {
    ($($name:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("kpkFile_", $name))]
            unsafe extern "C-unwind" fn call(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
                // SAFETY: the caller keeps the contract of `open`.
                unsafe { open_descriptor(path, flags, mode) }
            }
        };
    )*};
}
descriptor_calls!("open" "open64" "__open_2" "__open64_2");

unsafe fn open_descriptor(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    let is_read = flags & (libc::O_ACCMODE | libc::O_TRUNC | libc::O_PATH) == libc::O_RDONLY;
    let flags_for = |real| if real == path { flags } else { flags & !libc::O_NOFOLLOW };
    // SAFETY: the caller keeps the contract of `open`.
    unsafe { through(path, is_read, |real| libc::open(real, flags_for(real), mode)) }
}

#[unsafe(export_name = "kpkFile_fopen")]
unsafe extern "C-unwind" fn open_stream(
    path: *const c_char,
    mode: *const c_char,
) -> *mut libc::FILE {
    // SAFETY: the caller keeps the contract of `fopen`.
    unsafe {
        let letters = CStr::from_ptr(mode).to_bytes();
        let is_read = letters.starts_with(b"r") && !letters.contains(&b'+');
        through(path, is_read, |real| libc::fopen(real, mode))
    }
}

#[unsafe(export_name = "kpkFile_fopen64")]
unsafe extern "C-unwind" fn open_stream_64(
    path: *const c_char,
    mode: *const c_char,
) -> *mut libc::FILE {
    // SAFETY: on a 64-bit system both are one function.
    unsafe { open_stream(path, mode) }
}

/// Calls a member of libstdc++ that takes a C string and a mode.
///
/// # Safety
/// The arguments are those of that member.
unsafe fn call_member(
    name: &CStr,
    this: *mut c_void,
    path: *const c_char,
    mode: c_int,
) -> *mut c_void {
    type Member = unsafe extern "C-unwind" fn(*mut c_void, *const c_char, c_int) -> *mut c_void;
    let found = IN_SCOPE.find(name).or_else(|| runtime::keep_loaded(c"libstdc++.so.6")?.find(name));
    let Some(member) = found else {
        report::print(format_args!("no C++ library with {name:?} is loaded"));
        // The dynamic linker would have ended the process for the library's own import too.
        std::process::abort();
    };
    // SAFETY: the caller's promise. Of a member that returns nothing, the result goes unused.
    unsafe {
        let member = std::mem::transmute::<*mut c_void, Member>(member.as_ptr());
        through(path, mode & STREAM_WRITES == 0, |real| member(this, real, mode))
    }
}

/// Each row is a member that takes a C string, and then its twins for a `std::string`. In both
/// of that type's layouts, its first word points at its characters.
macro_rules! members {
    ($($name:literal [$($twin:literal),*];)*) => {$(
        const _: () = {
            const NAME: &CStr = runtime::c_string(concat!($name, "\0"));

            #[unsafe(export_name = concat!("kpkFile_", $name))]
            unsafe extern "C-unwind" fn call(this: *mut c_void, path: *const c_char, mode: c_int) -> *mut c_void {
                // SAFETY: the caller keeps the member's contract.
                unsafe { call_member(NAME, this, path, mode) }
            }
            $(const _: () = {
                #[unsafe(export_name = concat!("kpkFile_", $twin))]
                unsafe extern "C-unwind" fn call(this: *mut c_void, path: *const *const c_char, mode: c_int) -> *mut c_void {
                    // SAFETY: the caller keeps the twin's contract, which does no more than this.
                    unsafe { call_member(NAME, this, *path, mode) }
                }
            };)*
        };
    )*};
}

members! {
    "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1EPKcSt13_Ios_Openmode" [
        "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1ERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode",
        "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1ERKSsSt13_Ios_Openmode"
    ];
    "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" [
        "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode",
        "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openERKSsSt13_Ios_Openmode"
    ];
    "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" [
        "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode",
        "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openERKSsSt13_Ios_Openmode"
    ];
}

/// The code of each module that was loaded from a packed file. HIP may read it until the unload.
static MODULES: ForkSafeMutex<Vec<(usize, Vec<u8>)>> = ForkSafeMutex::new(Vec::new());

/// The function that the library's own import would have been bound to. Each tree has its own
/// shim, so this is its own HIP's also where a process has several.
///
/// # Safety
/// `F` is the function's pointer type.
unsafe fn of_hip<F: Copy>(name: &CStr) -> Option<F> {
    let found = IN_SCOPE.find(name).or_else(|| runtime::any_hip()?.find(name));
    // SAFETY: the caller's promise.
    found.map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// HIP 6 opens a mapped file again by its name, which one in memory lacks. So HIP gets the bytes.
#[unsafe(export_name = "kpkFile_hipModuleLoad")]
unsafe extern "C" fn load_module(module: *mut usize, path: *const c_char) -> Status {
    type Load = unsafe extern "C" fn(*mut usize, *const c_char) -> Status;
    // SAFETY: the caller keeps the contract of `hipModuleLoad`. Both functions have this type, and
    // have set `module` if they succeed.
    unsafe {
        let load =
            |name, source| of_hip::<Load>(name).map_or(INVALID_IMAGE, |load| load(module, source));
        match contents_of(path_at(path)) {
            Contents::NotPacked => load(c"hipModuleLoad", path),
            Contents::Unreadable => INVALID_IMAGE,
            Contents::Decoded(code) => {
                let status = load(c"hipModuleLoadData", code.as_ptr().cast());
                if status == 0 {
                    MODULES.with(|modules| modules.push((ptr::read(module), code)));
                }
                status
            }
        }
    }
}

#[unsafe(export_name = "kpkFile_hipModuleUnload")]
unsafe extern "C" fn unload_module(module: usize) -> Status {
    // Forget the handle before HIP frees it, since another thread's next module may reuse it.
    let entry = MODULES.with(|modules| {
        modules.iter().position(|entry| entry.0 == module).map(|at| modules.swap_remove(at))
    });
    // SAFETY: this is the type in HIP's header, and the caller keeps its contract.
    let status = unsafe {
        let unload = of_hip::<unsafe extern "C" fn(usize) -> Status>(c"hipModuleUnload");
        unload.map_or(INVALID_IMAGE, |unload| unload(module))
    };
    if status != 0 {
        MODULES.with(|modules| modules.extend(entry));
    }
    status
}
