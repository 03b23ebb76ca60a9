//! Filling a kernel's argument buffer and its packet.

use core::ffi::c_void;

use kpack_core::dispatch::{self, Error, Launch, PACKET_SIZE};

use crate::object::CKernel;
use crate::pointers::{self, emptied, required};
use crate::status::Status;

/// `KPACK_CORE_NULL_SERVICE`
const NULL_SERVICE: u64 = u64::MAX;

/// `kpack_core_launch_t`
#[repr(C)]
struct CLaunch {
    groups: [u32; 3],
    group_size: [u32; 3],
    dimensions: u32,
    dynamic_lds: u32,
    lds_limit: u32,
    scratch: u32,
    dynamic_stack: u32,
    completion_signal: u64,
    services: [u64; 16],
}

/// `kpack_core_argument_t`
#[repr(C)]
struct CArgument {
    value: *const u8,
    size: usize,
}

#[inline(never)]
fn supplied(address: u64) -> Option<u64> {
    (address != 0).then_some(if address == NULL_SERVICE { 0 } else { address })
}

impl CLaunch {
    fn to_launch(&self) -> Launch {
        let mut launch = Launch::new(self.groups, self.group_size);
        if self.dimensions != 0 {
            launch.dimensions = self.dimensions.try_into().unwrap_or(u8::MAX);
        }
        if self.lds_limit != 0 {
            launch.lds_limit = self.lds_limit;
        }
        launch.dynamic_lds = self.dynamic_lds;
        launch.completion_signal = self.completion_signal;
        let [printf, hostcall, heap, queue, default_queue, action, sync, private, shared, ..] =
            self.services;
        let high_half = |address: u64| (address >> 32) as u32;
        let services = &mut launch.services;
        services.printf = supplied(printf);
        services.hostcall = supplied(hostcall);
        services.heap = supplied(heap);
        services.queue = supplied(queue);
        services.default_queue = supplied(default_queue);
        services.completion_action = supplied(action);
        services.multigrid_sync = supplied(sync).unwrap_or(0);
        services.private_base = supplied(private).map(high_half);
        services.shared_base = supplied(shared).map(high_half);
        services.scratch = self.scratch;
        services.dynamic_stack = self.dynamic_stack;
        launch
    }
}

fn detail_of(error: &Error<'_>) -> u32 {
    match *error {
        Error::ArgumentSize { index, .. } => index,
        Error::ArgumentCount { expected, .. } => expected,
        Error::GroupTooLarge { limit } => limit,
        Error::BufferTooSmall { needed } => needed,
        _ => 0,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_dispatch(
    kernel: Option<&CKernel>,
    base: u64,
    launch: Option<&CLaunch>,
    arguments: *const CArgument,
    count: usize,
    kernarg: *mut c_void,
    capacity: usize,
    kernarg_address: u64,
    packet: *mut [u8; PACKET_SIZE],
    detail: *mut u32,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let (detail, packet, arguments, kernarg) = unsafe {
            let detail = emptied(detail);
            (
                detail,
                emptied(packet)?,
                pointers::items(arguments, count)?,
                pointers::buffer(kernarg, capacity)?,
            )
        };
        // SAFETY: the header's rules.
        let value =
            |argument: &CArgument| unsafe { pointers::items(argument.value, argument.size) };
        arguments.iter().try_for_each(|argument| value(argument).map(drop))?;
        let values = arguments.iter().map(|argument| value(argument).unwrap_or_default());
        let found = required(kernel)?;
        let kernel = found.kernel.get()?;
        let is_aligned = base & found.base_alignment.wrapping_sub(1) == 0;
        let address =
            base.checked_add(found.descriptor).filter(|_| is_aligned).ok_or(Status::BadAddress)?;
        let launch = required(launch)?.to_launch();
        let prepared =
            dispatch::prepare(kernel, address, &launch, values, kernarg, kernarg_address);
        if let (Err(error), Ok(detail)) = (&prepared, detail) {
            *detail = detail_of(error);
        }
        *packet = prepared?;
        Ok(())
    })
}
