//! An install on a made-up machine, and the real programs that use it.

use std::fs;
use std::path::Path;
use std::process::Command;

use kpack_tests::debian_root::DebianRoot;
use kpack_tests::driver::{Gpu, Machine, rocblas_client};
use kpack_tests::files::names;
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::real_hip::{DISPATCH_LOG, Dispatch};
use kpack_tests::run::Run;
use kpack_tests::tools::{Tool, python};
use tempfile::NamedTempFile;

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
/// How the names of Tensile's matrix products begin. They are in rocBLAS's database.
const TENSILE_KERNEL: &str = "Cijk_";

/// A program that launches kernels of both a library and a database.
#[derive(Clone, Copy, Debug)]
pub enum Client {
    Rocblas,
    Llama,
}

impl Client {
    /// Part of the name of a kernel that it launches from a shared library.
    fn library_kernel(self) -> &'static str {
        match self {
            Self::Rocblas => "scal_",
            Self::Llama => "rms_norm",
        }
    }
}

pub struct Stack {
    original: DebianRoot,
    machine: Machine,
    /// The value of [`OVERRIDE`] with which the machine's owner starts programs.
    overridden_as: Option<&'static str>,
}

impl Stack {
    /// On a Radeon RX 7900.
    pub fn on_gfx1100(install: &Tool) -> Self {
        let machine = Machine::new(&[Gpu::discrete(110000)]);
        Self { original: DebianRoot(install.dir()), machine, overridden_as: None }
    }

    /// On a Radeon 780M, whose owner has it pass for a gfx1100.
    pub fn on_overridden_gfx1103(install: &Tool) -> Self {
        let machine = Machine::new(&[Gpu::apu(110003)]);
        Self { original: DebianRoot(install.dir()), machine, overridden_as: Some("11.0.0") }
    }

    /// A command that sees the machine, and its owner's variable.
    fn on_machine(&self, program: &Path) -> Command {
        let mut command = self.machine.command_preloading(program, []);
        match self.overridden_as {
            Some(version) => command.env(OVERRIDE, version),
            None => command.env_remove(OVERRIDE),
        };
        command
    }

    /// `kpack` as the machine's owner runs it.
    pub fn kpack_on_machine(&self) -> Command {
        self.on_machine(&build_dir().join("kpack"))
    }

    /// Slims a copy with `kpack` and `flags`, and checks that each client dispatches the same there.
    #[track_caller]
    pub fn assert_survives_slim(&self, kpack: Command, flags: &str, clients: &[Client]) {
        self.assert_survives(kpack, &format!("slim {flags}"), clients);
    }

    /// The same for any command that writes a smaller copy.
    #[track_caller]
    pub fn assert_survives(&self, mut kpack: Command, line: &str, clients: &[Client]) {
        let folder = scratch();
        let slimmed = DebianRoot(folder.path().join("slimmed"));
        kpack.args(line.split(' ')).arg(&self.original.0).arg("-o").arg(&slimmed.0).succeeds();

        // A plain copy would dispatch the same too.
        let [before, after] = [&self.original, &slimmed]
            .map(|root| fs::metadata(root.libraries().join(rocblas_soname(root))).unwrap().len());
        assert!(after < before / 2, "rocBLAS went from {before} to {after} bytes");
        let library = slimmed.libraries().join(rocblas_soname(&slimmed));
        let needs_shim = memchr::memmem::find(&fs::read(library).unwrap(), b"libkpack_hip");
        assert_eq!(needs_shim.is_some(), line.contains("--pack") || line.contains("--any-hip"));

        for &client in clients {
            let expected = self.dispatches(&self.original, client);
            assert_eq!(self.dispatches(&slimmed, client), expected, "{client:?}");
        }
    }

    /// Runs a client, which must succeed and launch from both a library and the database.
    #[track_caller]
    fn dispatches(&self, root: &DebianRoot, client: Client) -> Vec<Dispatch> {
        let folder = scratch();
        let command =
            |program: &Path| root.command(|linker| self.on_machine(linker), program, folder.path());
        let mut command = match client {
            Client::Rocblas => {
                let mut rocblas = command(rocblas_client());
                rocblas.arg(root.libraries().join(rocblas_soname(root)));
                rocblas
            }
            Client::Llama => {
                let model = folder.path().join("tiny.gguf");
                python("tiny_llama.py").arg(&model).succeeds();
                let mut llama = command(&root.0.join("usr/bin/llama-bench"));
                llama.arg("-m").arg(model).args(["-p", "128", "-n", "4", "-r", "1", "-t", "1"]);
                // It looks for backends in a folder of the system, and in the working folder.
                let ggml = root.libraries().join("ggml");
                llama.current_dir(ggml.join(name_starting(&ggml, "backends")));
                llama
            }
        };
        let log = NamedTempFile::new_in(&folder).unwrap();
        // Cargo's search path holds a shim, which a tree must not need.
        let messages = command.env_remove("LD_LIBRARY_PATH").env(DISPATCH_LOG, log.path()).notes();

        let dispatches = Dispatch::read_log(log.path());
        for kernel in [client.library_kernel(), TENSILE_KERNEL] {
            assert!(
                dispatches.iter().any(|dispatch| dispatch.kernel.contains(kernel)),
                "{client:?} launched no {kernel} in {root:?}: {dispatches:#?}\n{messages}"
            );
        }
        dispatches
    }
}

fn rocblas_soname(root: &DebianRoot) -> String {
    name_starting(&root.libraries(), "librocblas.so.")
}

/// The first name in `folder` with this prefix. The rest is a version, which moves.
fn name_starting(folder: &Path, prefix: &str) -> String {
    let name = names(folder).into_iter().find(|name| name.starts_with(prefix));
    name.unwrap_or_else(|| panic!("{} has no {prefix}*", folder.display()))
}
