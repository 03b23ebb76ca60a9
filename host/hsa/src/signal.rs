//! The signal through which a GPU says that a kernel has ended.

use std::ptr;
use std::time::Duration;

use kpack_base::Result;

use super::bindings::*;
use super::library::{Library, call};

#[derive(Debug)]
pub(super) struct Signal<'runtime> {
    library: &'runtime Library,
    raw: hsa_signal_t,
    ticks_per_second: u64,
}

impl<'runtime> Signal<'runtime> {
    pub(super) fn new(library: &'runtime Library) -> Result<Self> {
        let mut ticks_per_second = 0_u64;
        let into = (&raw mut ticks_per_second).cast();
        // SAFETY: this attribute is a `uint64_t`.
        unsafe { call!(library, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, into)) }?;
        let mut raw = hsa_signal_t { handle: 0 };
        // SAFETY: with no consumers listed, the list may be null and any agent may wait.
        unsafe { call!(library, hsa_signal_create(0, 0, ptr::null(), &mut raw)) }?;
        Ok(Self { library, raw, ticks_per_second })
    }

    pub(super) fn handle(&self) -> u64 {
        self.raw.handle
    }

    /// Sets it to 1, which the end of a packet takes to 0.
    pub(super) fn arm(&mut self) {
        // SAFETY: the signal is ours.
        unsafe { (self.library.api.hsa_signal_store_screlease)(self.raw, 1) };
    }

    /// Whether it reached 0. The runtime takes the time as a hint, and may return sooner.
    pub(super) fn wait(&self, time: Duration) -> bool {
        let ticks = (time.as_secs_f64() * self.ticks_per_second as f64) as u64;
        let (condition, state) = (HSA_SIGNAL_CONDITION_EQ, HSA_WAIT_STATE_BLOCKED);
        let api = &self.library.api;
        // SAFETY: the signal is ours.
        unsafe { (api.hsa_signal_wait_scacquire)(self.raw, condition, 0, ticks, state) == 0 }
    }
}

impl Drop for Signal<'_> {
    fn drop(&mut self) {
        // SAFETY: the signal is ours, and no unfinished packet names it.
        unsafe { (self.library.api.hsa_signal_destroy)(self.raw) };
    }
}
