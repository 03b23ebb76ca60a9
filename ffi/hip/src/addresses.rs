//! Finding the host addresses in a call's arguments. The structs repeat HIP's.

use std::ffi::{c_int, c_uint};

use crate::module::Pointer;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dim3 {
    x: c_uint,
    y: c_uint,
    z: c_uint,
}

/// `hipLaunchParams`.
#[repr(C)]
pub(crate) struct Launch {
    kernel: Pointer,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer,
    shared: usize,
    stream: Pointer,
}

/// An array of launches, and its length.
pub(crate) struct Launches(pub *const Launch, pub c_int);

/// The start of `hipKernelNodeParams`.
#[repr(C)]
pub(crate) struct KernelNode {
    block: Dim3,
    extra: Pointer,
    kernel: Pointer,
}

/// The start of `hipGraphNodeParams`, whose union is a kernel's if its kind says so.
#[repr(C)]
pub(crate) struct GraphNode {
    kind: c_int,
    reserved: [c_int; 3],
    kernel: KernelNode,
}

/// An argument that names kernels or variables.
pub(crate) trait Addresses {
    /// # Safety
    /// A pointer to a struct is null or valid.
    unsafe fn for_each(self, visit: impl FnMut(Pointer));
}

impl Addresses for Pointer {
    #[inline]
    unsafe fn for_each(self, mut visit: impl FnMut(Pointer)) {
        visit(self);
    }
}

impl Addresses for *const KernelNode {
    unsafe fn for_each(self, mut visit: impl FnMut(Pointer)) {
        if !self.is_null() {
            // SAFETY: the caller's promise.
            visit(unsafe { (*self).kernel });
        }
    }
}

impl Addresses for *const GraphNode {
    unsafe fn for_each(self, mut visit: impl FnMut(Pointer)) {
        const KERNEL: c_int = 0;
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_null() && (*self).kind == KERNEL {
                visit((*self).kernel.kernel);
            }
        }
    }
}

impl Addresses for Launches {
    unsafe fn for_each(self, mut visit: impl FnMut(Pointer)) {
        let Self(launches, count) = self;
        if !launches.is_null() {
            // SAFETY: the caller's promise.
            (0..count)
                .for_each(|index| visit(unsafe { (*launches.offset(index as isize)).kernel }));
        }
    }
}
