//! The runtime's ring of AQL packets.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use kpack_base::Result;
use kpack_core::dispatch::PACKET_SIZE;

use super::bindings::*;
use super::library::{Library, call};

/// Where `amd_queue_t`, which starts with the `hsa_queue_t`, has its LDS and scratch apertures.
const APERTURES_OFFSET: usize = 64;

#[derive(Debug)]
pub(super) struct Ring<'runtime> {
    library: &'runtime Library,
    raw: *mut hsa_queue_t,
    /// The status with which the runtime gave the queue up. Its own thread writes it.
    failure: Arc<AtomicU32>,
}

// SAFETY: the runtime ties no queue to a thread.
unsafe impl Send for Ring<'_> {}
// SAFETY: a shared reference only reads fields that never change, and an atomic.
unsafe impl Sync for Ring<'_> {}

/// Without a callback the runtime would abort. `failure` must point at a live `AtomicU32`.
unsafe extern "C" fn note_failure(status: hsa_status_t, _: *mut hsa_queue_t, failure: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { &*failure.cast::<AtomicU32>() }.store(status, Ordering::Relaxed);
}

impl<'runtime> Ring<'runtime> {
    pub(super) fn new(library: &'runtime Library, agent: hsa_agent_t) -> Result<Self> {
        let mut length = 0_u32;
        let into = (&raw mut length).cast();
        // SAFETY: the agent is the runtime's, and this attribute is a `uint32_t`.
        unsafe { call!(library, hsa_agent_get_info(agent, HSA_AGENT_INFO_QUEUE_MIN_SIZE, into)) }?;
        let failure = Arc::new(AtomicU32::new(HSA_STATUS_SUCCESS));
        let data = Arc::as_ptr(&failure).cast_mut().cast();
        let (kind, unknown) = (HSA_QUEUE_TYPE_MULTI, u32::MAX);
        let mut raw = ptr::null_mut();
        // SAFETY: the callback gets the atomic that it expects, which outlives the queue.
        let status = unsafe {
            let callback = Some(note_failure as _);
            let api = &library.api;
            (api.hsa_queue_create)(agent, length, kind, callback, data, unknown, unknown, &mut raw)
        };
        library.check("hsa_queue_create", status)?;
        Ok(Self { library, raw, failure })
    }

    pub(super) fn address(&self) -> u64 {
        self.raw.addr() as u64
    }

    /// The high halves of the LDS and scratch apertures' addresses.
    pub(super) fn aperture_bases(&self) -> [u32; 2] {
        // SAFETY: compiled kernels read these fields at this offset, so the runtime cannot move them.
        unsafe { self.raw.byte_add(APERTURES_OFFSET).cast::<[u32; 2]>().read() }
    }

    /// Fails if the runtime has given the queue up.
    pub(super) fn check(&self) -> Result<()> {
        self.library.check("the queue", self.failure.load(Ordering::Relaxed))
    }

    /// # Safety
    ///
    /// Every earlier packet must be finished, and what this one names must stay valid until it is.
    pub(super) unsafe fn submit(&mut self, packet: &[u8; PACKET_SIZE]) {
        let [a, b, c, d, body @ ..] = *packet;
        let api = &self.library.api;
        // SAFETY: the slot is in the ring, is aligned, and is free because the ring is empty. The
        // GPU ignores it until its first word is stored.
        unsafe {
            let index = (api.hsa_queue_add_write_index_relaxed)(self.raw, 1);
            let position = (index % u64::from((*self.raw).size)) as usize;
            let slot = (*self.raw).base_address.byte_add(position * PACKET_SIZE).cast::<u32>();
            slot.add(1).cast::<[u8; PACKET_SIZE - 4]>().write(body);
            AtomicU32::from_ptr(slot).store(u32::from_ne_bytes([a, b, c, d]), Ordering::Release);
            (api.hsa_signal_store_screlease)((*self.raw).doorbell_signal, index as _);
        }
    }
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and the runtime that we borrow is still up.
        unsafe { (self.library.api.hsa_queue_destroy)(self.raw) };
    }
}
