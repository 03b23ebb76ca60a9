//! Argument buffers and packets, from the core and through the HSA runtime.

mod beside_hip;
mod errors;
mod queues;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use kpack_core::code_object::{CodeObject, Kernel};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::put;
use kpack_tests::packets::{HOLD, PACKET_LOG, Packet, code_object};
use kpack_tests::run::rerun_this_test;

const GFX900: u32 = 90000;

fn kernel<'a>(file: &'a [u8], name: &str) -> Kernel<'a> {
    let metadata = CodeObject::parse(file).unwrap().metadata().unwrap();
    metadata.kernels().find(|kernel| kernel.name == name).unwrap()
}

/// What a test has once it runs on the stand-in driver.
struct StandIn {
    file: Vec<u8>,
    folder: PathBuf,
}

impl StandIn {
    /// Starts the calling test again, through the command that `start` makes for a machine with
    /// two GPUs. Only that second process gets an answer, with `source` as a code object.
    fn enter(
        source: &str,
        version: u8,
        start: impl FnOnce(&Machine, PathBuf) -> Command,
    ) -> Option<Self> {
        if let Some(folder) = env::var_os("STANDIN_TOPOLOGY").map(PathBuf::from) {
            // SAFETY: this only sets a timer, so that a deadlock fails the test.
            unsafe { libc::alarm(120) };
            return Some(Self { file: fs::read(folder.join("input")).unwrap(), folder });
        }
        let machine = Machine::new(&[Gpu::discrete(GFX900); 2]);
        let folder = machine.topology();
        put(folder.join("input"), code_object(source, "gfx900", version));
        put(folder.join("packets"), "");
        let mut command = start(&machine, env::current_exe().unwrap());
        command.env(PACKET_LOG, folder.join("packets")).env(HOLD, folder.join("hold"));
        rerun_this_test(&mut command);
        None
    }

    /// The packets since the last call.
    fn packets(&self) -> Vec<Packet> {
        Packet::take_log(&self.folder.join("packets"))
    }

    fn dispatched(&self) -> Vec<String> {
        self.packets().into_iter().map(|packet| packet.kernel).collect()
    }

    /// Keeps kernels from ending.
    fn hold(&self) {
        put(self.folder.join("hold"), "");
    }

    fn release(&self) {
        fs::remove_file(self.folder.join("hold")).unwrap();
    }
}
