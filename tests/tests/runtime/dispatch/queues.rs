//! Launches, time limits, and `init` and `fini` kernels, with the real HSA runtime.

use std::thread;
use std::time::{Duration, Instant};

use kpack_host::hsa::{Code, FrozenExecutable, InitOptions, Launch, Queue, Runtime};
use kpack_host::{ErrorKind, Refusal, Result};
use kpack_tests::catalog::{HSA_RUNTIME, LLVM};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::put;
use kpack_tests::packets::{PACKET_LOG, Packet, code_object};
use kpack_tests::product::build_dir;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};

use super::{GFX900, StandIn};

const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(30);

fn enter(source: &str) -> Option<(StandIn, Runtime, Code)> {
    let stand_in = StandIn::enter(source, 5, |machine, test| machine.command(test))?;
    let code = Code::new("code", stand_in.file.clone()).unwrap();
    Some((stand_in, Runtime::start().unwrap(), code))
}

fn start(
    frozen: &FrozenExecutable<'_>,
    queue: &mut Queue<'_>,
    kernel: &str,
    arguments: &[&[u8]],
) -> Result<()> {
    let mut launch = Launch::new([1; 3], [1; 3]);
    if kernel == "work" {
        launch.services = InitOptions::default().services;
    }
    // SAFETY: no GPU code runs.
    unsafe { frozen.launch(queue, kernel, &launch, arguments) }
}

#[test]
fn launches_go_round_the_ring_and_refusals_leave_it_usable() {
    require!(HSA_RUNTIME, LLVM);
    let Some((stand_in, runtime, code)) = enter("shapes.hip") else { return };
    let gpus = runtime.gpus().unwrap();
    let frozen = gpus[1].load(&code).unwrap().freeze().unwrap();
    let mut queue = gpus[1].queue().unwrap();
    for (kernel, arguments, words) in [
        ("tiles", &[][..], "tiles in code: wrong argument count: the kernel takes 1, not 0"),
        ("serviced", &[&[0; 8][..]], "serviced in code: the kernel needs a hostcall buffer"),
        ("absent", &[], "code has no kernel absent"),
    ] {
        let error = start(&frozen, &mut queue, kernel, arguments).unwrap_err();
        assert_mentions(&error.to_string(), &[words]);
    }
    let error = start(&frozen, &mut gpus[0].queue().unwrap(), "nothing", &[]).unwrap_err();
    assert_mentions(&error.to_string(), &["another GPU"]);
    queue.wait(Duration::ZERO).unwrap();

    // The ring has 64 slots.
    let address = frozen.kernel("tiles").unwrap().address;
    for value in (0..70).map(u64::to_le_bytes) {
        start(&frozen, &mut queue, "tiles.kd", &[&value]).unwrap();
        queue.wait(Duration::MAX).unwrap();
        let [packet] = stand_in.packets().try_into().unwrap();
        assert_eq!(packet.bytes[32..40], address.to_le_bytes());
        assert_eq!(packet.arguments[..8], value);
    }
    frozen.unload().unwrap();
}

#[test]
fn a_wait_ends_at_its_limit_and_can_be_resumed() {
    require!(HSA_RUNTIME, LLVM);
    let Some((stand_in, runtime, code)) = enter("shapes.hip") else { return };
    let gpu = &runtime.gpus().unwrap()[0];
    let frozen = gpu.load(&code).unwrap().freeze().unwrap();
    let mut queue = gpu.queue().unwrap();
    stand_in.hold();
    start(&frozen, &mut queue, "tiles", &[&[1; 8]]).unwrap();
    let began = Instant::now();
    let error = queue.wait(SHORT).unwrap_err();
    assert!((SHORT..Duration::from_secs(10)).contains(&began.elapsed()));
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(error.to_string(), "tiles did not end within 30ms");
    let second = start(&frozen, &mut queue, "tiles", &[&[2; 8]]);
    assert_eq!(second.unwrap_err().refusal(), Some(Refusal::Busy));

    stand_in.release();
    queue.wait(LONG).unwrap();
    let [packet] = stand_in.packets().try_into().unwrap();
    assert_eq!(packet.arguments[..8], [1; 8]);
    frozen.unload().unwrap();
}

#[test]
fn nothing_is_freed_under_a_kernel_that_has_not_ended() {
    require!(HSA_RUNTIME, LLVM);
    let Some((stand_in, runtime, code)) = enter("lifetime.ll") else { return };
    {
        let gpu = &runtime.gpus().unwrap()[0];
        let frozen = gpu.load(&code).unwrap().freeze().unwrap();
        let mut queue = gpu.queue().unwrap();
        stand_in.packets();
        stand_in.hold();
        start(&frozen, &mut queue, "work", &[]).unwrap();
        drop(queue);
        assert_mentions(&frozen.unload().unwrap_err().to_string(), &["code stays loaded"]);
    }
    drop((code, runtime));

    // The driver now reads the ring, the code and the arguments, and writes the signal.
    stand_in.release();
    let log = stand_in.folder.join("packets");
    while log.metadata().unwrap().len() == 0 {
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(SHORT);
    assert_eq!(stand_in.dispatched(), ["work"]);
}

#[test]
fn init_kernels_run_in_order_and_fini_kernels_in_reverse() {
    require!(HSA_RUNTIME, LLVM);
    let Some((stand_in, runtime, code)) = enter("lifetime.ll") else { return };
    let gpu = &runtime.gpus().unwrap()[0];
    drop(gpu.load(&code).unwrap());
    assert!(stand_in.dispatched().is_empty());
    for is_dropped in [false, true] {
        let frozen = gpu.load(&code).unwrap().freeze().unwrap();
        assert_eq!(stand_in.dispatched(), ["open_outer", "open_inner"]);
        let mut queue = gpu.queue().unwrap();
        start(&frozen, &mut queue, "work", &[]).unwrap();
        queue.wait(LONG).unwrap();
        if is_dropped {
            drop(frozen)
        } else {
            frozen.unload().unwrap()
        }
        assert_eq!(stand_in.dispatched(), ["work", "close_inner", "close_outer"]);
    }

    let freeze = |options| {
        // SAFETY: no GPU code runs.
        unsafe { gpu.load(&code).unwrap().freeze_with(&options) }.unwrap_err().to_string()
    };
    let mut options = InitOptions::default();
    options.services.heap = None;
    assert_mentions(&freeze(options), &["open_outer", "needs a heap"]);
    assert!(stand_in.dispatched().is_empty());
    options = InitOptions::default();
    options.time_limit = SHORT;
    stand_in.hold();
    assert_eq!(freeze(options), "code: open_outer did not end within 30ms");
}

#[test]
fn load_runs_a_compilers_constructor_and_destructor_as_one_work_item() {
    require!(HSA_RUNTIME, LLVM);
    let machine = Machine::new(&[Gpu::discrete(GFX900)]);
    let (object, log) = (machine.topology().join("object"), machine.topology().join("packets"));
    put(&object, code_object("constructor.hip", "gfx900", 5));
    let mut kpack = machine.command(build_dir().join("kpack"));
    kpack.arg("load").arg(object).env(PACKET_LOG, &log).succeeds();
    let [init, fini] = Packet::take_log(&log).try_into().unwrap();
    assert_eq!([&init.kernel, &fini.kernel], ["amdgcn.device.init", "amdgcn.device.fini"]);
    for packet in [init, fini] {
        assert_eq!(packet.bytes[12..24], *[1_u32; 3].map(u32::to_le_bytes).as_flattened());
    }
}
