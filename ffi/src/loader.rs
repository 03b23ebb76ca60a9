//! The functions that HIP calls for a split binary.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::slice;

use kpack_base::sys::binary_containing;
use kpack_base::{Error, Result};
use kpack_core::marker::Marker;
use kpack_load::Loader;

use crate::arguments::{Output, handle, invalid, non_null, path, release};
use crate::memory::hand_over;
use crate::status::{Status, guard};

/// A list of up to this many targets stays on the stack. HIP passes one or two.
const USUAL_TARGETS: usize = 16;

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_cache_create(cache: *mut *mut Loader) -> Status {
    guard(|| {
        // SAFETY: the header's contract.
        let cache = unsafe { Output::new(cache, "cache") }?;
        cache.set(Box::into_raw(Box::new(Loader::from_env())));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_cache_destroy(cache: *mut Loader) {
    // SAFETY: null, or a handle from `kpack_cache_create` that the caller gives up.
    unsafe { release(cache) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_discover_binary_path(
    address: *const c_void,
    buffer: *mut c_char,
    capacity: usize,
    offset: *mut usize,
) -> Status {
    guard(|| {
        let (address, buffer) = (non_null(address, "address")?, non_null(buffer, "buffer")?);
        if capacity == 0 {
            return Err(invalid("`capacity` is 0"));
        }
        let (binary, offset_in_file) = binary_containing(address.addr().get())?;
        let name = [binary.as_os_str().as_encoded_bytes(), b"\0"].concat();
        if name.len() > capacity {
            let cause =
                format!("the path needs {} bytes, and the buffer has {capacity}", name.len());
            return Err(invalid(cause).in_file(binary));
        }
        // SAFETY: the buffer has room for `capacity` bytes, and `offset` is null or writable.
        unsafe {
            buffer.as_ptr().copy_from_nonoverlapping(name.as_ptr().cast(), name.len());
            if !offset.is_null() {
                offset.write(offset_in_file as usize);
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_load_code_object(
    cache: *const Loader,
    marker: *const c_void,
    binary: *const c_char,
    index: u32,
    targets: *const *const c_char,
    count: usize,
    data: *mut *mut c_void,
    size: *mut usize,
) -> Status {
    guard(|| {
        let (marker, targets) = (non_null(marker, "marker")?, non_null(targets, "targets")?);
        if count == 0 {
            return Err(invalid("the list of targets is empty"));
        }
        // SAFETY: the header's contract.
        let (loader, binary, targets, data, size) = unsafe {
            (
                handle(cache, "cache")?,
                path(binary, "binary")?,
                slice::from_raw_parts(targets.as_ptr(), count),
                Output::new(data, "data")?,
                Output::new(size, "size")?,
            )
        };
        // A disabled loader refuses whatever the marker is, so that is not read.
        let marker = if loader.is_disabled() {
            &[]
        } else {
            // SAFETY: the header's contract.
            unsafe { marker_at(marker.cast()) }.map_err(|error| error.in_file(&binary))?
        };
        let load = |targets: &[&str]| {
            loader.load(marker, &binary, index, targets).or_else(|error| {
                match link_to(&binary, marker, &error) {
                    Some(link) => loader.load(marker, &link, index, targets),
                    None => Err(error),
                }
            })
        };
        // SAFETY: the header's contract.
        hand_over(unsafe { with_targets(targets, load) }?, data, size);
        Ok(())
    })
}

/// The symbolic link by which this process opened `binary`, if a load by its real path missed.
///
/// HIP passes the real path. An installer that links each file out of its cache, as uv can, puts
/// a library and its archives side by side only as links.
#[cfg(unix)]
#[cold]
fn link_to(binary: &Path, marker: &[u8], error: &Error) -> Option<PathBuf> {
    use kpack_base::ErrorKind::{ArchiveNotFound, KernelNotFound, TargetNotFound};
    use kpack_base::sys;

    let is_miss = matches!(error.kind(), ArchiveNotFound | TargetNotFound | KernelNotFound);
    // Whoever made the link chooses the code, which a set-uid process must not allow.
    if !is_miss || sys::is_privileged() {
        return None;
    }
    // A relative name may lead elsewhere after `chdir`.
    let link = sys::library_name(marker.as_ptr().addr()).filter(|name| name.is_absolute())?;
    (link != binary && link.is_symlink() && link.canonicalize().ok()? == binary).then_some(link)
}

/// Windows names a module by the path that it was opened by.
#[cfg(windows)]
fn link_to(_: &Path, _: &[u8], _: &Error) -> Option<PathBuf> {
    None
}

/// # Safety
/// The MessagePack value at `start` is readable to its end for `'a`.
unsafe fn marker_at<'a>(start: NonNull<u8>) -> Result<&'a [u8]> {
    // SAFETY: `measure` asks for no byte past the value's end, and returns its length.
    let first = |len| unsafe { slice::from_raw_parts(start.as_ptr().cast_const(), len) };
    Marker::measure(first).map(first).map_err(Error::from)
}

/// Calls `action` with the targets that could match: those that are not null, and are UTF-8.
///
/// # Safety
/// Each item is null or a C string.
unsafe fn with_targets<T>(list: &[*const c_char], action: impl FnOnce(&[&str]) -> T) -> T {
    let present = list.iter().filter(|target| !target.is_null());
    // SAFETY: the caller's promise.
    let names = present.filter_map(|&target| unsafe { CStr::from_ptr(target) }.to_str().ok());
    if list.len() > USUAL_TARGETS {
        return action(&names.collect::<Vec<_>>());
    }
    let (mut usual, mut len) = ([""; USUAL_TARGETS], 0);
    for name in names {
        usual[len] = name;
        len += 1;
    }
    action(&usual[..len])
}

/// Appends the steps of later loads to a trace's log, or stops for null.
///
/// # Safety
/// `path` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_set_trace_log(path: *const std::ffi::c_char) {
    // SAFETY: the caller's promise.
    unsafe { kpack_load::profiling::set_trace_log(path) }
}
