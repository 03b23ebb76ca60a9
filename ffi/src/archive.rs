//! The functions on one archive.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::slice;
use std::sync::OnceLock;

use kpack_base::{Error, ErrorKind, Result};
use kpack_load::Archive;

use crate::arguments::{self, Output, handle, invalid, non_null, release, text};
use crate::memory::hand_over;
use crate::status::{Status, guard};

/// `struct kpack_archive`. The lists are made on first use, because most callers only fetch.
struct Handle {
    archive: Archive,
    targets: OnceLock<Names>,
    keys: OnceLock<Names>,
}

impl Handle {
    fn targets(&self) -> &Names {
        self.targets.get_or_init(|| Names::new(self.archive.targets()))
    }

    fn keys(&self) -> &Names {
        self.keys.get_or_init(|| Names::new(self.archive.keys()))
    }
}

/// Strings that each end in NUL.
struct Names(Vec<String>);

impl Names {
    fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(|name| [name, "\0"].concat()).collect())
    }

    fn get(&self, index: usize) -> Result<*const c_char> {
        let out_of_range = || invalid(format!("index {index} is not below {}", self.0.len()));
        Ok(self.0.get(index).ok_or_else(out_of_range)?.as_ptr().cast())
    }
}

/// The arguments that name an entry. An archive's names are UTF-8, so other bytes match nothing.
///
/// # Safety
/// Each pointer is null, or valid for `'a`.
unsafe fn entry<'a>(
    archive: *const Handle,
    key: *const c_char,
    target: *const c_char,
) -> Result<(&'a Archive, &'a str, &'a str)> {
    // SAFETY: the caller's promise.
    let (Handle { archive, .. }, key, target) =
        unsafe { (handle(archive, "archive")?, text(key, "key")?, text(target, "target")?) };
    let (Ok(key), Ok(target)) = (key.to_str(), target.to_str()) else {
        let cause = format!("{key:?} for {target:?}: no such entry");
        return Err(Error::new(ErrorKind::KernelNotFound, cause).in_file(archive.path()));
    };
    Ok((archive, key, target))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_open(path: *const c_char, archive: *mut *mut Handle) -> Status {
    guard(|| {
        // SAFETY: the header's contract.
        let (path, output) =
            unsafe { (arguments::path(path, "path")?, Output::new(archive, "archive")?) };
        let archive = Archive::open(path)?;
        let opened = Handle { archive, targets: OnceLock::new(), keys: OnceLock::new() };
        output.set(Box::into_raw(Box::new(opened)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_close(archive: *mut Handle) {
    // SAFETY: null, or a handle from `kpack_open` that the caller gives up.
    unsafe { release(archive) }
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn count_of(
    list: fn(&Handle) -> &Names,
    archive: *const Handle,
    count: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller's promise.
        let (archive, count) =
            unsafe { (handle(archive, "archive")?, Output::new(count, "count")?) };
        count.set(list(archive).0.len());
        Ok(())
    })
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn item_of(
    list: fn(&Handle) -> &Names,
    archive: *const Handle,
    index: usize,
    name: *mut *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: the caller's promise.
        let (archive, name) = unsafe { (handle(archive, "archive")?, Output::new(name, "name")?) };
        name.set(list(archive).get(index)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_architecture_count(
    archive: *const Handle,
    count: *mut usize,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { count_of(Handle::targets, archive, count) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_architecture(
    archive: *const Handle,
    index: usize,
    name: *mut *const c_char,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { item_of(Handle::targets, archive, index, name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_binary_count(archive: *const Handle, count: *mut usize) -> Status {
    // SAFETY: the header's contract.
    unsafe { count_of(Handle::keys, archive, count) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_binary(
    archive: *const Handle,
    index: usize,
    name: *mut *const c_char,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { item_of(Handle::keys, archive, index, name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_kernel(
    archive: *const Handle,
    key: *const c_char,
    target: *const c_char,
    data: *mut *mut c_void,
    size: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the header's contract.
        let (data, size, (archive, key, target)) = unsafe {
            (Output::new(data, "data")?, Output::new(size, "size")?, entry(archive, key, target)?)
        };
        hand_over(archive.fetch(key, target)?, data, size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_get_kernel_size(
    archive: *const Handle,
    key: *const c_char,
    target: *const c_char,
    size: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the header's contract.
        let (size, (archive, key, target)) =
            unsafe { (Output::new(size, "size")?, entry(archive, key, target)?) };
        let too_large = |_| {
            let cause = format!("{key} for {target} is larger than the address space");
            Error::new(ErrorKind::OutOfMemory, cause).in_file(archive.path())
        };
        size.set(archive.object_size(key, target)?.try_into().map_err(too_large)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_read_kernel(
    archive: *const Handle,
    key: *const c_char,
    target: *const c_char,
    buffer: *mut c_void,
    capacity: usize,
    size: *mut usize,
) -> Status {
    guard(|| {
        let buffer = non_null(buffer.cast::<MaybeUninit<u8>>(), "buffer")?.as_ptr();
        // SAFETY: the header's contract, by which the buffer has room for `capacity` bytes.
        let (buffer, size, (archive, key, target)) = unsafe {
            let buffer = slice::from_raw_parts_mut(buffer, capacity);
            (buffer, Output::new(size, "size")?, entry(archive, key, target)?)
        };
        size.set(archive.fetch_into_uninit(key, target, buffer)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_enumerate_architectures(
    path: *const c_char,
    callback: Option<unsafe extern "C" fn(*const c_char, *mut c_void) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        let callback = callback.ok_or_else(|| invalid("`callback` is null"))?;
        // SAFETY: the header's contract.
        let path = unsafe { arguments::path(path, "path") }?;
        for target in Names::new(Archive::open(path)?.targets()).0 {
            // SAFETY: the caller's function gets a C string and its own context.
            if !unsafe { callback(target.as_ptr().cast(), context) } {
                break;
            }
        }
        Ok(())
    })
}
