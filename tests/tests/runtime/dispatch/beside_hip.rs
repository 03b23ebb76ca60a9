//! Real HIP and we launch the same kernels, and the stand-in driver's queues get the same bytes.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::time::Duration;

use kpack_core::code_object::Kernel;
use kpack_host::hsa::{Code, Launch, Runtime};
use kpack_tests::catalog::{HIP_5, HIP_6, LLVM};
use kpack_tests::packets::Packet;
use kpack_tests::real_hip::Hip;
use kpack_tests::require;

use super::{StandIn, kernel};

/// Each kernel of `shapes.hip`, with the dynamic LDS that it gets.
const KERNELS: [(&str, u32); 10] = [
    ("nothing", 0),
    ("scalars", 0),
    ("structures", 0),
    ("tiles", 0),
    ("tiles", 1001),
    ("tiles", 65_000),
    ("spills", 0),
    ("recurses", 0),
    ("calls_host", 0),
    ("serviced", 16),
];

/// The number of groups and their size.
const GRIDS: [([u32; 3], [u32; 3]); 5] = [
    ([1, 1, 1], [1, 1, 1]),
    ([70_000, 1, 1], [1024, 1, 1]),
    ([3, 500, 1], [16, 9, 1]),
    ([2, 3, 5], [7, 11, 13]),
    ([1, 1, 9], [1, 1, 64]),
];

/// The hidden arguments that point at what each launcher owns.
const OWN_SERVICES: [&str; 3] = ["hidden_hostcall_buffer", "hidden_heap_v1", "hidden_queue_ptr"];
/// The header's barrier bit and fence scopes.
const ORDERING_BITS: u8 = 0x1f;
/// HIP's `hipLimitStackSize`, until a program sets it.
const HIP_STACK: u32 = 1024;

type Handle = *mut c_void;
type LoadData = unsafe extern "C" fn(*mut Handle, *const u8) -> c_int;
type GetFunction = unsafe extern "C" fn(*mut Handle, Handle, *const c_char) -> c_int;
#[rustfmt::skip]
type LaunchKernel = unsafe extern "C" fn(
    Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const u8, Handle,
) -> c_int;
type Synchronize = unsafe extern "C" fn() -> c_int;

struct HipModule {
    /// Never closed, as HIP's threads outlive the test.
    library: ManuallyDrop<libloading::Library>,
    module: Handle,
}

impl HipModule {
    fn load(hip: Hip, file: &[u8]) -> Self {
        let mut module = null_mut();
        // SAFETY: the library is HIP, the type is its header's, and the file is a code object.
        unsafe {
            let library = ManuallyDrop::new(libloading::Library::new(hip.library()).unwrap());
            let load = library.get::<LoadData>("hipModuleLoadData").unwrap();
            assert_eq!(load(&mut module, file.as_ptr()), 0);
            Self { library, module }
        }
    }

    fn launch(&self, name: &str, launch: &Launch, arguments: &[&[u8]]) {
        let (name, mut function, none) = (CString::new(name).unwrap(), null_mut(), null_mut());
        let pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let ([x, y, z], [width, height, depth]) = (launch.groups, launch.group_size);
        let (lds, values) = (launch.dynamic_lds, pointers.as_ptr());
        // SAFETY: the types are the header's, each argument has its size, and no GPU code runs.
        unsafe {
            let find = self.library.get::<GetFunction>("hipModuleGetFunction").unwrap();
            assert_eq!(find(&mut function, self.module, name.as_ptr()), 0);
            let start = self.library.get::<LaunchKernel>("hipModuleLaunchKernel").unwrap();
            assert_eq!(start(function, x, y, z, width, height, depth, lds, none, values, none), 0);
            assert_eq!(self.library.get::<Synchronize>("hipDeviceSynchronize").unwrap()(), 0);
        }
    }
}

/// A value for each of the caller's arguments. No byte is zero or equals a neighbour.
fn values(kernel: &Kernel<'_>) -> Vec<Vec<u8>> {
    let mut bytes = (1..=u8::MAX).cycle();
    let given = kernel.arguments().filter(|it| !it.value_kind.starts_with("hidden_"));
    given.map(|it| bytes.by_ref().take(it.size as usize).collect()).collect()
}

/// HIP leaves stale bytes of its heap where no argument lies. Ours must be zeros there.
fn with_zero_padding(mut packet: Packet, kernel: &Kernel<'_>) -> Packet {
    let mut padded = vec![0; packet.arguments.len()];
    for argument in kernel.arguments().filter(|it| it.value_kind != "hidden_none") {
        let place = argument.offset as usize..(argument.offset + argument.size) as usize;
        padded[place.clone()].copy_from_slice(&packet.arguments[place]);
    }
    packet.arguments = padded;
    packet
}

/// Clears what two launchers may choose differently.
fn comparable(mut packet: Packet, kernel: &Kernel<'_>) -> Packet {
    assert_eq!(packet.arguments.len(), kernel.kernarg_size as usize);
    packet.bytes[1] &= !ORDERING_BITS;
    // The kernel object and the buffer's address, and then the signal.
    packet.bytes[32..48].fill(0);
    packet.bytes[56..].fill(0);
    for service in kernel.arguments().filter(|it| OWN_SERVICES.contains(&it.value_kind)) {
        packet.arguments[service.offset as usize..][..service.size as usize].fill(0);
    }
    packet
}

fn compare(hip: Hip, version: u8) {
    let entered =
        StandIn::enter("shapes.hip", version, |machine, test| machine.command_preloading(test, []));
    let Some(stand_in) = entered else { return };
    let module = HipModule::load(hip, &stand_in.file);
    // This is the HSA runtime that HIP has loaded.
    let runtime = Runtime::start().unwrap();
    let gpu = &runtime.gpus().unwrap()[0];
    let code = Code::new("shapes", stand_in.file.clone()).unwrap();
    let frozen = gpu.load(&code).unwrap().freeze().unwrap();
    let mut queue = gpu.queue().unwrap();

    for (name, dynamic_lds) in KERNELS {
        // HIP 5.2.3 crashes in its own launch of this kernel, which lists a device queue.
        if (hip, name) == (Hip::V5, "serviced") {
            continue;
        }
        let kernel = kernel(code.bytes(), name);
        let values = values(&kernel);
        let arguments: Vec<_> = values.iter().map(Vec::as_slice).collect();
        for (groups, group_size) in GRIDS {
            let mut launch = Launch::new(groups, group_size);
            launch.dynamic_lds = dynamic_lds;
            launch.services.dynamic_stack = HIP_STACK;
            launch.services.hostcall = Some(0x1000);
            if name == "serviced" {
                launch.services.heap = Some(0x2000);
                launch.services.default_queue = Some(0);
                launch.services.completion_action = Some(0);
            }
            module.launch(name, &launch, &arguments);
            // SAFETY: no GPU code runs.
            unsafe { frozen.launch(&mut queue, name, &launch, &arguments) }.unwrap();
            queue.wait(Duration::from_secs(60)).unwrap();

            let [hips, ours] = stand_in.packets().try_into().unwrap();
            let hips = with_zero_padding(hips, &kernel);
            assert_eq!(ours.kernel, name);
            assert_eq!(comparable(ours, &kernel), comparable(hips, &kernel), "{launch:?}");
        }
    }
}

#[test]
fn version_4_launches_as_on_hip_5() {
    require!(HIP_5, LLVM);
    compare(Hip::V5, 4);
}

#[test]
fn version_5_launches_as_on_hip_6() {
    require!(HIP_6, LLVM);
    compare(Hip::V6, 5);
}

#[test]
fn version_6_launches_as_on_hip_6() {
    require!(HIP_6, LLVM);
    compare(Hip::V6, 6);
}
