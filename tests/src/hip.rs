//! Building HIP programs and libraries with clang, without ROCm.
//!
//! The sources are in `test_assets/src`. Clang runs there, so no output holds the checkout's path.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::product::asset;
use crate::tools::tool;

/// The translation units. `NAME.hip` holds the kernel `NAME`, which `main.c` launches.
pub const KERNELS: [&str; 3] = ["saxpy", "reduce", "matmul"];

/// The GPU targets of the committed fat binaries.
pub const FIXTURE_TARGETS: [&str; 5] =
    ["gfx900", "gfx90a:xnack-", "gfx90a:xnack+", "gfx1030", "gfx1100"];

/// The GPU targets of the committed DLL.
pub const DLL_TARGETS: [&str; 3] = ["gfx90a:xnack-", "gfx90a:xnack+", "gfx1100"];

/// One run of clang: a compilation or a link.
#[derive(Clone, Debug)]
pub struct Clang {
    arguments: Vec<OsString>,
}

impl Clang {
    /// Compiles one of [`KERNELS`] for these GPU targets.
    pub fn kernel(name: &str, targets: &[&str]) -> Self {
        // The unit's ID would otherwise be a hash of its path and the command line.
        Self::compile_as("hip", format!("{name}.hip"))
            .flags(["-nogpulib", "-nogpuinc", "-fhip-new-launch-api", &format!("-cuid={name}")])
            .flags(targets.iter().map(|target| format!("--offload-arch={target}")))
    }

    /// Compiles a host source file.
    pub fn compile(source: impl AsRef<OsStr>) -> Self {
        Self::compile_as("none", source)
    }

    fn compile_as(language: &str, source: impl AsRef<OsStr>) -> Self {
        Self { arguments: Vec::new() }.flags(["-c", "-O2", "-fPIC", "-x", language]).flags([source])
    }

    /// Links objects: into a PIE, unless a flag such as `-shared` or `-no-pie` follows.
    pub fn link(objects: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { arguments: Vec::new() }.flags(["-Wl,--build-id=sha1"]).flags(objects)
    }

    /// Compresses the bundle.
    #[must_use]
    pub fn compressed(self) -> Self {
        self.flags(["--offload-compress"])
    }

    /// Builds for another host machine, such as `aarch64`.
    #[must_use]
    pub fn machine(self, machine: &str) -> Self {
        self.flags([format!("--target={machine}-linux-gnu")])
    }

    /// Compiles for Windows, to be linked with no C library.
    #[must_use]
    pub fn windows(mut self) -> Self {
        self.arguments.retain(|argument| argument != "-fPIC");
        self.flags(["--target=x86_64-pc-windows-msvc", "-fno-stack-protector"])
    }

    /// Links with `bfd`, `gold` or `lld`.
    #[must_use]
    pub fn linker(self, linker: &str) -> Self {
        self.flags([format!("-fuse-ld={linker}")])
    }

    /// Appends arguments.
    #[must_use]
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.arguments.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Runs clang, and returns the absolute path of `output`.
    pub fn build(&self, output: impl AsRef<Path>) -> Result<PathBuf> {
        let output = std::path::absolute(output)?;
        let mut clang = tool("clang-19");
        clang.current_dir(asset("src")).args(&self.arguments).arg("-o").arg(&output);
        let ended = clang.output().context("cannot run clang-19")?;
        ensure!(ended.status.success(), "{clang:?}\n{}", String::from_utf8_lossy(&ended.stderr));
        Ok(output)
    }
}

/// Compiles all of [`KERNELS`] into `dir`, each as `adjust` says.
pub fn compile_kernels(
    dir: &Path,
    targets: &[&str],
    adjust: impl Fn(Clang) -> Clang,
) -> Result<Vec<PathBuf>> {
    let compile = |name| adjust(Clang::kernel(name, targets)).build(dir.join(format!("{name}.o")));
    KERNELS.into_iter().map(compile).collect()
}

/// Compiles `main.c` and the stand-in HIP runtime into `dir`. With the kernels they make a program.
pub fn compile_program(dir: &Path) -> Result<Vec<PathBuf>> {
    let compile = |name| Clang::compile(format!("{name}.c")).build(dir.join(format!("{name}.o")));
    ["main", "runtime"].into_iter().map(compile).collect()
}

/// A command for a program that holds the stand-in runtime, on a device with these ISAs
/// (separated by commas). Each launched kernel's code object is written to `output/KERNEL`.
pub fn on_device(program: &Path, kpack_library: &Path, isas: &str, output: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("STANDIN_KPACK", kpack_library).env("STANDIN_ISA", isas);
    command.env("STANDIN_OUTPUT", output);
    command
}

/// Builds a DLL with one bundle for each of [`KERNELS`], each for all of [`DLL_TARGETS`], and with
/// a debug directory and a symbol table. `extra_sources` are C files.
pub fn build_dll(output: &Path, extra_sources: &[&Path]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut objects = compile_kernels(scratch.path(), &DLL_TARGETS, Clang::windows)?;
    for (n, source) in [Path::new("dll.c")].iter().chain(extra_sources).enumerate() {
        objects
            .push(Clang::compile(source).windows().build(scratch.path().join(format!("{n}.o")))?);
    }
    let mut link = tool("lld-link");
    link.args(["/dll", "/noentry", "/nodefaultlib", "/noimplib", "/Brepro", "/build-id"]);
    link.arg("/debug:symtab").arg(format!("/out:{}", output.display())).args(objects);
    let ended = link.output().context("cannot run lld-link")?;
    ensure!(ended.status.success(), "{link:?}\n{}", String::from_utf8_lossy(&ended.stderr));
    Ok(())
}

/// Writes the committed fat binaries: `libfat.so`, `libfat_compressed.so` and `fat_app`.
/// Each has one bundle for each of [`KERNELS`], in that order, with all of [`FIXTURE_TARGETS`].
/// `fat.dll` goes into the folder `windows` beside `dir`.
pub fn build_fixtures(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    let scratch = tempfile::tempdir()?;
    let library = |objects: &[PathBuf], name: &str| {
        let flags = ["-shared", &format!("-Wl,-soname,{name}")];
        Clang::link(objects).linker("lld").flags(flags).build(dir.join(name))
    };

    let plain = compile_kernels(scratch.path(), &FIXTURE_TARGETS, |clang| clang)?;
    library(&plain, "libfat.so")?;
    let program = compile_program(scratch.path())?;
    Clang::link(plain.iter().chain(&program)).linker("lld").build(dir.join("fat_app"))?;

    let compressed = compile_kernels(scratch.path(), &FIXTURE_TARGETS, Clang::compressed)?;
    library(&compressed, "libfat_compressed.so")?;

    let windows = dir.with_file_name("windows");
    fs::create_dir_all(&windows)?;
    build_dll(&windows.join("fat.dll"), &[])
}
