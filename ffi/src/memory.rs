//! Buffers that C may `free`. Rust allocates with `malloc`, so a decoded object needs no copy.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;

use crate::arguments::Output;

/// The alignment that `malloc` gives any block at least this large.
const MALLOC_ALIGNMENT: usize = 2 * size_of::<usize>();

/// `System` does not promise to be `malloc`, and on Windows it is not.
struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

fn suits_malloc(layout: Layout) -> bool {
    layout.align() <= MALLOC_ALIGNMENT
}

// SAFETY: a block's alignment never changes and alone picks the allocator, so each block returns
// to the one that made it. `malloc` is never asked for fewer bytes than the alignment.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !suits_malloc(layout) {
            // SAFETY: the caller's promise about the layout.
            return unsafe { System.alloc(layout) };
        }
        // SAFETY: any size is allowed.
        unsafe { libc::malloc(layout.size().max(layout.align())).cast() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if !suits_malloc(layout) {
            // SAFETY: the caller's promise about the layout.
            return unsafe { System.alloc_zeroed(layout) };
        }
        // SAFETY: any size is allowed.
        unsafe { libc::calloc(layout.size().max(layout.align()), 1).cast() }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !suits_malloc(layout) {
            // SAFETY: a block with this layout came from `System`.
            return unsafe { System.realloc(block, layout, size) };
        }
        // SAFETY: a block with this layout came from `malloc`.
        unsafe { libc::realloc(block.cast(), size.max(layout.align())).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !suits_malloc(layout) {
            // SAFETY: a block with this layout came from `System`.
            return unsafe { System.dealloc(block, layout) };
        }
        // SAFETY: a block with this layout came from `malloc`.
        unsafe { libc::free(block.cast()) }
    }
}

/// Gives an object to the C caller, who frees it.
pub(crate) fn hand_over(object: Vec<u8>, data: Output<*mut c_void>, size: Output<usize>) {
    assert!(object.capacity() > 0, "an object always has a buffer");
    let mut object = std::mem::ManuallyDrop::new(object);
    size.set(object.len());
    data.set(object.as_mut_ptr().cast());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_free_kernel(data: *mut c_void) {
    // SAFETY: null, or a buffer from `hand_over`.
    unsafe { libc::free(data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_free_code_object(data: *mut c_void) {
    // SAFETY: null, or a buffer from `hand_over`.
    unsafe { libc::free(data) }
}
