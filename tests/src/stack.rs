//! A whole install on a made-up machine, and the real programs that use it.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::debian_root::DebianRoot;
use crate::driver::{Gpu, Machine, clients};
use crate::files::names;
use crate::product::scratch;
use crate::real_hip::{DISPATCH_LOG, Dispatch};
use crate::run::Run;
use crate::tools::python;

/// The variable that has HIP take a GPU for another.
pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
/// How the names of Tensile's matrix products begin. They are in a library's database.
const TENSILE_KERNEL: &str = "Cijk_";

/// A program that needs a library's database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// rocBLAS, on one thread.
    Rocblas,
    /// The same on four threads at once, with 64 descriptors.
    RocblasUnderStrain,
    /// hipBLASLt, on two threads, with 64 descriptors.
    Hipblaslt,
    /// MIOpen, which prints what its database says and launches nothing.
    Miopen,
    /// llama.cpp's benchmark.
    Llama,
}

impl Client {
    /// Parts of the names of kernels that it must launch.
    fn kernels(self) -> &'static [&'static str] {
        match self {
            Self::Rocblas | Self::RocblasUnderStrain => &["scal_", TENSILE_KERNEL],
            Self::Hipblaslt => &[TENSILE_KERNEL],
            Self::Miopen => &[],
            Self::Llama => &["rms_norm", TENSILE_KERNEL],
        }
    }
}

/// What a client did.
#[derive(Debug, PartialEq, Eq)]
pub struct Behaviour {
    /// Sorted, if it has several threads.
    pub dispatches: Vec<Dispatch>,
    /// What MIOpen's client printed.
    pub printed: String,
}

/// A machine, and its owner's variables.
#[derive(Debug)]
pub struct Desk {
    machine: Machine,
    /// The variables that programs start with.
    pub variables: Vec<(String, String)>,
    folder: TempDir,
}

impl Desk {
    /// With these GPUs, and no variable.
    pub fn new(gpus: &[Gpu]) -> Self {
        Self { machine: Machine::new(gpus), variables: Vec::new(), folder: scratch() }
    }

    /// With a Radeon RX 7900.
    pub fn gfx1100() -> Self {
        Self::new(&[Gpu::discrete(110000)])
    }

    /// Sets a variable.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// A command that sees the machine and the variables.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.machine.command_preloading(program, []);
        // Cargo's search path holds a shim, which a tree must not need.
        command.env_remove(OVERRIDE).env_remove("LD_LIBRARY_PATH").envs(self.variables.clone());
        command
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("dispatches")
    }

    /// The command of a client in a root, with an empty log of dispatches.
    pub fn client(&self, root: &DebianRoot, client: Client) -> Command {
        let folder = self.folder.path();
        let command = |program: &Path| root.command(|linker| self.command(linker), program, folder);
        let of_library = |name: &str, prefix: &str, limits: &[&str]| {
            let mut command = command(clients());
            command.arg(name).arg(library(root, prefix)).args(limits);
            command
        };
        let mut command = match client {
            Client::Rocblas => of_library("rocblas", "librocblas.so.", &[]),
            Client::RocblasUnderStrain => of_library("rocblas", "librocblas.so.", &["4", "64"]),
            Client::Hipblaslt => of_library("hipblaslt", "libhipblaslt.so.", &["2", "64"]),
            Client::Miopen => {
                let mut miopen = of_library("miopen", "libMIOpen.so.", &[]);
                // Debian's looks for it by an absolute path.
                miopen.env("MIOPEN_SYSTEM_DB_PATH", root.0.join("usr/share/miopen/db"));
                miopen
            }
            Client::Llama => {
                let model = folder.join("tiny.gguf");
                if !model.exists() {
                    python("tiny_llama.py").arg(&model).succeeds();
                }
                let mut llama = command(&root.0.join("usr/bin/llama-bench"));
                llama.arg("-m").arg(model).args(["-p", "128", "-n", "4", "-r", "1", "-t", "1"]);
                // It looks for backends in a folder of the system, and in the working folder.
                let ggml = root.libraries().join("ggml");
                llama.current_dir(ggml.join(name_starting(&ggml, "backends")));
                llama
            }
        };
        std::fs::write(self.log(), "").expect("the log is emptied");
        command.env(DISPATCH_LOG, self.log());
        command
    }

    /// Runs a client. The error is what it printed, if it fails or does not launch what it must.
    pub fn run(&self, root: &DebianRoot, client: Client) -> Result<Behaviour, String> {
        let output = self.client(root, client).output().expect("the client starts");
        let mut dispatches = Dispatch::read_log(&self.log());
        let has = |kernel: &&str| dispatches.iter().any(|it| it.kernel.contains(kernel));
        if !output.status.success() || !client.kernels().iter().all(has) {
            return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)));
        }
        if matches!(client, Client::RocblasUnderStrain | Client::Hipblaslt) {
            dispatches.sort();
        }
        let printed = if client == Client::Miopen { &output.stdout[..] } else { &[] };
        Ok(Behaviour { dispatches, printed: String::from_utf8_lossy(printed).into_owned() })
    }
}

/// The first library of a root with this prefix. The rest is a version, which moves.
pub fn library(root: &DebianRoot, prefix: &str) -> PathBuf {
    root.libraries().join(name_starting(&root.libraries(), prefix))
}

/// The folder of a Tensile library's database, such as `rocblas`.
pub fn database(root: &DebianRoot, name: &str) -> PathBuf {
    let folder = root.libraries().join(name);
    let version = names(&folder).into_iter().find(|it| it != "library").unwrap_or_default();
    folder.join(version).join("library")
}

/// The flags that name llama.cpp's benchmark and its HIP backend, from the top of a root.
pub fn for_llama(root: &DebianRoot) -> [String; 2] {
    let ggml = root.libraries().join("ggml");
    let backend = ggml.join(name_starting(&ggml, "backends")).join("libggml-hip.so");
    let backend = backend.strip_prefix(&root.0).expect("it is in the root");
    ["--for=/usr/bin/llama-bench".to_owned(), format!("--for=/{}", backend.display())]
}

fn name_starting(folder: &Path, prefix: &str) -> String {
    let name = names(folder).into_iter().find(|name| name.starts_with(prefix));
    name.unwrap_or_else(|| panic!("{} has no {prefix}*", folder.display()))
}

/// A copy of a root that shares its files, and so is made at once. Replace a file to change it.
pub fn linked_copy(root: &Path) -> (TempDir, DebianRoot) {
    // Hard links cannot leave the file system.
    let folder = tempfile::tempdir_in(root.with_file_name("")).expect("a temporary folder");
    let copy = folder.path().join("stack");
    Command::new("cp").args(["--archive", "--link"]).args([root, &copy]).succeeds();
    (folder, DebianRoot(copy))
}
