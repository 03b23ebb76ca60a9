//! Running programs on the stand-in for AMD's kernel driver, which is in `tests/driver`.
//!
//! The real HSA and HIP runtimes start on it, load code objects and launch kernels. No GPU code
//! runs.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use tempfile::TempDir;

use crate::catalog::HIP_6;
use crate::product::{root, scratch, target_dir};
use crate::run::Run;

/// Names a `libhsa-runtime64.so.1` to use in place of the system's.
pub const RUNTIME: &str = "KPACK_TEST_HSA_RUNTIME";

const CPU: &str = "cpu_core_id_base 0\nmax_engine_clk_ccompute 2000\n";
// The runtime would take the processor from a `device_id` that it knows.
const GPU: &str = "array_count 1\nsimd_arrays_per_engine 1\nlds_size_in_kb 64\n\
    max_slots_scratch_cu 32\nvendor_id 4098\ndevice_id 1\nnum_sdma_engines 2\n\
    num_sdma_queues_per_engine 2\nnum_cp_queues 8\nmax_engine_clk_fcompute 1000\n\
    fw_version 500\nnum_xcc 1\n";
/// With fewer, llama.cpp divides by zero.
const COMPUTE_UNITS: u32 = 8;
/// The driver's version of gfx1010.
const FIRST_RDNA: u32 = 100100;

const CPU_DATA_CACHE: u32 = 5;
const GPU_DATA_CACHE: u32 = 9;

/// One GPU of a [`Machine`].
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    version: u32,
    is_apu: bool,
    sramecc: bool,
    compute_units: u32,
}

impl Gpu {
    /// A card with its own memory. `version` is the driver's: 90000 for gfx900, 90010 for gfx90a.
    pub fn discrete(version: u32) -> Self {
        Self { version, is_apu: false, sramecc: false, compute_units: COMPUTE_UNITS }
    }

    /// A GPU in the processor's package: its node states a `local_mem_size` of 0.
    pub fn apu(version: u32) -> Self {
        Self { is_apu: true, ..Self::discrete(version) }
    }

    /// Turns sramecc on.
    #[must_use]
    pub fn with_sramecc(self) -> Self {
        Self { sramecc: true, ..self }
    }

    /// Gives it this many compute units, by which MIOpen chooses its database.
    #[must_use]
    pub fn with_compute_units(self, compute_units: u32) -> Self {
        Self { compute_units, ..self }
    }

    fn properties(self, node: usize) -> String {
        let capability = 0x2000 | u32::from(self.sramecc) << 26;
        let memory = if self.is_apu { 0 } else { 4_u64 << 30 };
        let is_rdna = self.version >= FIRST_RDNA;
        let (simds_per_unit, lanes, waves) = if is_rdna { (2, 32, 16) } else { (4, 64, 8) };
        let simds = self.compute_units * simds_per_unit;
        format!(
            "cpu_cores_count 0\nsimd_count {simds}\nsimd_per_cu {simds_per_unit}\n\
             cu_per_simd_array {COMPUTE_UNITS}\nwave_front_size {lanes}\n\
             max_waves_per_simd {waves}\n{GPU}gfx_target_version {}\ndrm_render_minor {}\n\
             capability {capability}\nlocal_mem_size {memory}\n",
            self.version,
            127 + node
        )
    }
}

/// A made-up machine: a CPU as node 0, and then its GPUs. It must outlive its commands.
#[derive(Debug)]
pub struct Machine {
    topology: TempDir,
    /// An HSA runtime to use in place of the system's.
    runtime: Option<PathBuf>,
}

impl Machine {
    /// Writes the topology that the driver would show in sysfs.
    pub fn new(gpus: &[Gpu]) -> Self {
        let machine = Self { topology: scratch(), runtime: other_runtime() };
        machine.write("generation_id", "1\n");
        machine.write("system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n");
        let gpu_nodes: Vec<_> = (1..=gpus.len()).collect();
        machine.write_node(0, &format!("cpu_cores_count 2\nsimd_count 0\n{CPU}"), &gpu_nodes);
        for (gpu, node) in gpus.iter().zip(gpu_nodes) {
            machine.write_node(node, &gpu.properties(node), &[0]);
        }
        machine
    }

    /// Has [`Machine::command`] use the ROCr 6.3.3 that comes with [`HIP_6`].
    #[must_use]
    pub fn with_rocr_6(self) -> Self {
        Self { runtime: Some(HIP_6.dir().join("lib/libhsa-runtime64.so.1")), ..self }
    }

    /// The folder that stands for `/sys/class/kfd/kfd/topology`.
    pub fn topology(&self) -> &Path {
        self.topology.path()
    }

    /// A command that sees this machine, and the runtime that [`RUNTIME`] names if it is set.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.command_preloading(program, self.runtime.clone())
    }

    /// A command that sees this machine, with more libraries preloaded. A preloaded runtime answers
    /// to its soname, for the linker and for `dlopen`.
    pub fn command_preloading(
        &self,
        program: impl AsRef<OsStr>,
        libraries: impl IntoIterator<Item = PathBuf>,
    ) -> Command {
        let preloaded = [library().to_owned()].into_iter().chain(libraries);
        let mut command = Command::new(program);
        command.env("LD_PRELOAD", env::join_paths(preloaded).expect("paths without a colon"));
        command.env("STANDIN_TOPOLOGY", self.topology());
        // HIP 7 would make small copies with a kernel of its own, which the driver does not run.
        command.env("GPU_FORCE_BLIT_COPY_SIZE", "0");
        command
    }

    fn write_node(&self, node: usize, properties: &str, links: &[usize]) {
        let write = |name: &str, text: &str| self.write(&format!("nodes/{node}/{name}"), text);
        let counts = "mem_banks_count 1\ncaches_count 1\np2p_links_count 0\nio_links_count";
        write("gpu_id", &format!("{}\n", node * 1000));
        write("name", "stand-in\n");
        write("properties", &format!("{properties}{counts} {}\n", links.len()));
        // Under HIP 5.2, every node must have a first-level data cache of its own kind.
        let kind = if node == 0 { CPU_DATA_CACHE } else { GPU_DATA_CACHE };
        // The runtime stops reading at `sibling_map`.
        let cache = format!("processor_id_low 0\nlevel 1\nsize 16\ntype {kind}\nsibling_map 1\n");
        write("caches/0/properties", &cache);
        let bank = "size_in_bytes 4294967296\nflags 0\nwidth 64\nmem_clk_max 1000";
        write("mem_banks/0/properties", &format!("heap_type {}\n{bank}\n", node.min(1)));
        for (link, to) in links.iter().enumerate() {
            let text = format!("type 2\nnode_from {node}\nnode_to {to}\nweight 20\nflags 1\n");
            write(&format!("io_links/{link}/properties"), &text);
        }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.topology().join(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("the folder is made");
        fs::write(path, text).expect("the topology is written");
    }
}

fn other_runtime() -> Option<PathBuf> {
    env::var_os(RUNTIME).filter(|path| !path.is_empty()).map(|path| root().join(path))
}

/// The program of `tests/driver/client/dump_image.c`, which needs the HSA runtime to build.
pub fn dump_image() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("tests/driver/client", "dump_image", &["-lhsa-runtime64"]))
}

/// The program of `tests/driver/workload/workload.c`, which makes the driver report events.
pub fn workload() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("tests/driver/workload", "workload", &["-ldl"]))
}

/// The program of `tests/driver/clients`, which calls whichever of ROCm's libraries it is given.
pub fn clients() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("tests/driver/clients", "clients", &["-ldl", "-pthread"]))
}

fn library() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-pthread"];
    BUILT.get_or_init(|| build("tests/driver", "driver.so", &flags))
}

/// Compiles the C files of a folder, unless the target directory has the result for this text.
fn build(folder: &str, name: &str, flags: &[&str]) -> PathBuf {
    let listed = fs::read_dir(root().join(folder)).expect("the sources are there");
    let mut files: Vec<_> = listed.map(|entry| entry.expect("an entry").path()).collect();
    files.retain(|path| path.is_file());
    files.sort();
    let mut hasher = DefaultHasher::new();
    let texts: Vec<_> = files.iter().map(|path| fs::read(path).expect("a source")).collect();
    (texts, flags).hash(&mut hasher);
    let cache = target_dir().join("stand-in");
    let built = cache.join(format!("{:016x}-{name}", hasher.finish()));
    if !built.exists() {
        fs::create_dir_all(&cache).expect("the cache is made");
        // Other suites may be building it too.
        let private = tempfile::tempdir_in(&cache).expect("a temporary folder");
        let output = private.path().join(name);
        files.retain(|path| path.extension().is_some_and(|is| is == "c"));
        // The C library declares paths non-null, yet Rust probes `statx` with a null one.
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-Wall", "-Werror", "-fno-delete-null-pointer-checks", "-o"]);
        cc.arg(&output).arg("-I").arg(root().join(folder)).args(files).args(flags).succeeds();
        fs::rename(output, &built).expect("the result moves into the cache");
    }
    built
}
