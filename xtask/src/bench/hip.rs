//! What the shim of `--any-hip` costs on real HIP runtimes, on the stand-in driver.
//!
//! A library split with `--any-hip` is compared with its fat original on real HIP runtimes, on the
//! stand-in driver. Each start is a new process, and each runtime has Debian's rocSPARSE for it.
//! The library of 1,253 bundles is linked from copies of one module for four targets.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kpack_tests::catalog::{HIP_5, HIP_6, LLVM, ROCSPARSE, ROCSPARSE_7_2};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::hip::Clang;
use kpack_tests::real_hip::{Hip, compile_host, compile_module};
use kpack_tests::tools::tool;

use super::context::Bench;
use super::harness::{Sample, interleave, measure};
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

const GFX1030: u32 = 100300;
const BUNDLES: usize = 1253;
const TARGETS: [&str; 4] = ["gfx900", "gfx90a", "gfx1030", "gfx1100"];

/// The program of `run.c`, on a machine with one GPU.
pub struct Runner {
    program: PathBuf,
    machine: Machine,
    /// Whose dynamic linker starts it, if not the system's.
    root: Option<DebianRoot>,
}

impl Runner {
    pub fn new(bench: &Bench, gpu: u32) -> Result<Self> {
        fs::create_dir_all(bench.path("hip"))?;
        let object = compile_host("run.c").build(bench.path("hip/run.o"))?;
        Ok(Self {
            program: Clang::link([object]).build(bench.path("hip/run"))?,
            machine: Machine::new(&[Gpu::discrete(gpu)]),
            root: None,
        })
    }

    pub fn command(&self, libraries: &[&Path]) -> Command {
        let start = |program: &Path| self.machine.command_preloading(program, []);
        let mut command = match &self.root {
            Some(root) => root.command(start, &self.program, &self.program.with_extension("home")),
            None => start(&self.program),
        };
        for library in libraries {
            command.arg(format!("open={}", library.display()));
        }
        command
    }

    /// The time from opening `libraries` to the end of `step`, and the anonymous memory then.
    pub fn start(&self, libraries: &[&Path], step: &str) -> Result<Sample> {
        let printed = shell::read(self.command(libraries).args([step, "usage"]))?;
        ensure!(result(&printed, step)? == 0.0, "{printed}");
        Ok(Sample {
            seconds: result(&printed, "microseconds")? / 1e6,
            bytes: result(&printed, "anonymous_kib")? * 1024.0,
        })
    }

    fn warm_launch(&self, libraries: &[&Path], threads: u32) -> Result<Sample> {
        let steps = ["create_handle", "use_three_modules", &format!("time_warm_launch={threads}")];
        let printed = shell::read(self.command(libraries).args(steps))?;
        let nanoseconds = result(&printed, "time_warm_launch")?;
        ensure!(nanoseconds > 0.0, "{printed}");
        Ok(Sample { seconds: nanoseconds / 1e9, ..Sample::default() })
    }
}

/// The number on the line that starts with `name`.
fn result(printed: &str, name: &str) -> Result<f64> {
    let number = printed.lines().find_map(|line| line.strip_prefix(name));
    Ok(number.with_context(|| format!("no {name} in {printed}"))?.trim().parse()?)
}

/// Splits a library into `out`, and returns the split one.
fn split(bench: &Bench, fat: &Path, out: &Path) -> Result<PathBuf> {
    measure(bench.split(fat, out).arg("--any-hip"), out)?;
    Ok(out.join(fat.file_name().context("a library has a name")?))
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[LLVM, HIP_5, HIP_6, ROCSPARSE, ROCSPARSE_7_2])?;
    let runner = Runner::new(bench, GFX1030)?;
    rocsparse(bench, report, &runner, "5.2", &ROCSPARSE.path(), &Hip::V5.library())?;
    if ROCSPARSE_7_2.is_present() {
        let root = DebianRoot(ROCSPARSE_7_2.dir());
        let hip = root.libraries().join("libamdhip64.so.7");
        let runner = Runner { root: Some(root), ..Runner::new(bench, GFX1030)? };
        rocsparse(bench, report, &runner, "7.2", &ROCSPARSE_7_2.path(), &hip)?;
    } else {
        eprintln!("Skipped, for want of {}: rocSPARSE on HIP 7.2", ROCSPARSE_7_2.name);
    }
    let mut files = shell::files_in(&bench.path("hip/rocsparse-5.2/.kpack"))?.into_iter();
    let shim = files.find(|file| file.extension().is_some_and(|extension| extension == "so"));
    let size = Figure::Bytes(fs::metadata(shim.context("no shim was written")?)?.len() as f64);
    report.row("The shim's file", size, ("", None), Goal::AtMost(Figure::Bytes(600e3)));
    many_bundles(bench, report, &runner)
}

fn rocsparse(
    bench: &Bench,
    report: &mut Report,
    runner: &Runner,
    version: &str,
    fat: &Path,
    hip: &Path,
) -> Result<()> {
    let split = split(bench, fat, &bench.path(&format!("hip/rocsparse-{version}")))?;
    let object = compile_host("rocsparse.cpp").build(bench.path("hip/calls.o"))?;
    let link = Clang::link([&object, fat, hip]).flags(["-shared"]);
    // Whichever rocSPARSE is opened before it answers to the soname that it needs.
    let calls = link.build(bench.path("hip/calls.so"))?;

    let start = |library| runner.start(&[library, &calls], "create_handle");
    let [ours, theirs] = interleave(bench.rounds, [&|| start(&split), &|| start(fat)])?;
    let work = format!("rocSPARSE on HIP {version}, `dlopen` to first kernel");
    report.row(&work, ours.time(), ("fat", Some(theirs.time())), Goal::AtMostTimes(1.1));
    let goal = Goal::AtMost(Figure::Bytes(theirs.bytes + 20e6));
    report.row("Anonymous memory by then", ours.memory(), ("fat", Some(theirs.memory())), goal);

    // A lock that threads contend for would show in the second row.
    for (work, threads) in [("Warm launch", 1), ("Warm launch, two threads at once", 2)] {
        let launch = |library| runner.warm_launch(&[library, &calls], threads);
        let [ours, theirs] = interleave(bench.rounds, [&|| launch(&split), &|| launch(fat)])?;
        let goal = Goal::AtMostTimes(1.05);
        report.row(work, ours.time(), ("fat", Some(theirs.time())), goal);
    }
    Ok(())
}

/// Links copies of one module, since compiling each would take minutes. All but the first have
/// their symbols made local, so that each registers a bundle and a kernel of its own.
fn library_of_copies(module: &Clang, output: &Path) -> Result<PathBuf> {
    let first = module.build(output.with_extension("first.o"))?;
    let copy = output.with_extension("copy.o");
    shell::read(
        tool("llvm-objcopy").args(["--wildcard", "--localize-symbol=*"]).args([&first, &copy]),
    )?;
    let mut objects = vec![first];
    objects.resize(BUNDLES, copy);
    Hip::V6.link(&objects).linker("lld").flags(["-shared"]).build(output)
}

fn many_bundles(bench: &Bench, report: &mut Report, runner: &Runner) -> Result<()> {
    let module = compile_module("first", &TARGETS);
    let fat = library_of_copies(&module, &bench.path("hip/libmany.so"))?;
    let compressed = library_of_copies(&module.compressed(), &bench.path("hip/libcompressed.so"))?;
    let split = split(bench, &fat, &bench.path("hip/many"))?;

    let start = |library| runner.start(&[library], "launch_first");
    let [ours, fat, compressed] =
        interleave(bench.rounds, [&|| start(&split), &|| start(&fat), &|| start(&compressed)])?;
    for (name, theirs) in [("fat", fat), ("`--offload-compress`", compressed)] {
        let work = "1,253 bundles on HIP 6.3.3, `dlopen` to first kernel";
        report.row(work, ours.time(), (name, Some(theirs.time())), Goal::None);
        let work = "Anonymous memory by then";
        report.row(work, ours.memory(), (name, Some(theirs.memory())), Goal::None);
    }
    Ok(())
}
