//! Host memory from which a GPU reads a kernel's arguments.

use std::{ptr, slice};

use kpack_base::{Refusal, Result};

use super::bindings::*;
use super::library::{Library, call, collect};

/// The runtime hands out whole pages.
const PAGE: usize = 4096;

#[derive(Debug)]
pub(super) struct KernargBuffer<'runtime> {
    library: &'runtime Library,
    start: *mut u8,
    size: usize,
}

// SAFETY: it owns its memory, as a `Vec` does.
unsafe impl Send for KernargBuffer<'_> {}
// SAFETY: a shared reference does not reach the memory.
unsafe impl Sync for KernargBuffer<'_> {}

fn kernarg_region(library: &Library, agent: hsa_agent_t) -> Result<hsa_region_t> {
    let mut regions = Vec::<hsa_region_t>::new();
    let list = (&raw mut regions).cast();
    // SAFETY: the callback gets the list that it expects, and only during the call.
    unsafe { call!(library, hsa_agent_iterate_regions(agent, Some(collect), list)) }?;
    for region in regions {
        let attribute = |attribute| {
            let mut value = 0_u32;
            let into = (&raw mut value).cast();
            // SAFETY: the region is the runtime's, and both attributes below have four bytes.
            unsafe { call!(library, hsa_region_get_info(region, attribute, into)) }.map(|()| value)
        };
        if attribute(HSA_REGION_INFO_SEGMENT)? == HSA_REGION_SEGMENT_GLOBAL
            && attribute(HSA_REGION_INFO_GLOBAL_FLAGS)? & HSA_REGION_GLOBAL_FLAG_KERNARG != 0
        {
            return Ok(region);
        }
    }
    Err(Refusal::Other.because("the HSA runtime has no memory for kernel arguments"))
}

impl<'runtime> KernargBuffer<'runtime> {
    /// A buffer of at least this size.
    pub(super) fn new(library: &'runtime Library, agent: hsa_agent_t, size: usize) -> Result<Self> {
        let region = kernarg_region(library, agent)?;
        let size = size.max(1).next_multiple_of(PAGE);
        let mut start = ptr::null_mut();
        // SAFETY: the region is the runtime's, and the host may write the memory that it gives.
        unsafe {
            call!(library, hsa_memory_allocate(region, size, &mut start))?;
            start.cast::<u8>().write_bytes(0, size);
        }
        Ok(Self { library, start: start.cast(), size })
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Under HSA, the host and the GPU use the same address.
    pub(super) fn address(&self) -> u64 {
        self.start.expose_provenance() as u64
    }

    pub(super) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised, and a GPU only reads it.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }
}

impl Drop for KernargBuffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no unfinished packet names it.
        unsafe { (self.library.api.hsa_memory_free)(self.start.cast()) };
    }
}
