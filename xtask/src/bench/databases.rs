//! `slim --smallest` on whole stacks: what is left of their databases, and what that costs.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use kpack_tests::catalog::{GGUF, STACK_6_4, STACK_7_2, ZSTD};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::stack::{Client, Desk, database};
use kpack_tests::tools::tool;

use super::context::{Bench, kpack};
use super::harness::{Sample, interleave, measure};
use super::installs;
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

/// The size of the files at some paths.
fn bytes(paths: &[&Path]) -> Result<Figure> {
    let sizes = shell::read(tool("find").args(paths).args(["-type", "f", "-printf", "%s\n"]))?;
    Ok(Figure::Bytes(sizes.lines().map(str::parse::<f64>).sum::<Result<_, _>>()?))
}

fn megabytes(limit: f64) -> Goal {
    Goal::AtMost(Figure::Bytes(limit * 1e6))
}

fn slim(original: &DebianRoot, flags: &str, out: &DebianRoot) -> Result<Sample> {
    let mut slim = kpack();
    slim.args(["slim", "-j", "2"]).args(flags.split(' ')).arg(&original.0).arg("-o").arg(&out.0);
    measure(slim.stderr(Stdio::null()), &out.0)
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[STACK_6_4, STACK_7_2, GGUF, ZSTD])?;
    if !STACK_6_4.is_present() || !STACK_7_2.is_present() {
        eprintln!("Skipped, for want of the stacks: packing databases");
        return Ok(());
    }
    let [old, new] = [STACK_6_4, STACK_7_2].map(|stack| DebianRoot(stack.dir()));
    let [slimmed, packed] = ["slimmed", "packed"].map(|name| DebianRoot(bench.path(name)));
    let folder = |report: &mut Report, work: &str, name: &str, limit: f64| {
        let [ours, plain] = [&packed, &slimmed].map(|root| bytes(&[&database(root, name)]));
        report.row(work, ours?, ("slimmed", Some(plain?)), megabytes(limit));
        anyhow::Ok(())
    };

    let smallest = || slim(&old, "--target gfx1100 --smallest", &packed);
    let [ours, zstd] =
        interleave(bench.rounds.div_ceil(5), [&smallest, &|| installs::tar_zstd(bench, &old.0)])?;
    report.row(
        "`--smallest` on the 6.4 stack",
        ours.time(),
        (installs::TAR_ZSTD, Some(zstd.time())),
        Goal::AtMostTimes(0.5),
    );
    slim(&old, "--target gfx1100", &slimmed)?;
    folder(report, "rocBLAS 6.4's folder, gfx1100", "rocblas", 5.0)?;
    let hidden = shell::read(tool("find").arg(&packed.0).args(["-name", ".kpack"]))?;
    let folders = ["rocblas", "hipblaslt"].map(|name| database(&packed, name));
    let all = Vec::from_iter(hidden.lines().map(Path::new).chain(folders.iter().map(|it| &**it)));
    report.row(
        "All archives, databases and shims of the 6.4 stack, gfx1100",
        bytes(&all)?,
        ("", None),
        megabytes(16.0),
    );
    let desk = Desk::gfx1100();
    for (name, client) in
        [("rocBLAS's first GEMM", Client::Rocblas), ("llama-bench", Client::Llama)]
    {
        let run = |root| {
            measure(desk.client(root, client).stderr(Stdio::null()), &bench.path("no output"))
        };
        let [ours, fat] = interleave(bench.rounds, [&|| run(&packed), &|| run(&old)])?;
        report.row(
            &format!("{name}, at its smallest"),
            ours.time(),
            ("fat", Some(fat.time())),
            Goal::AtMostTimes(1.1),
        );
        report.row(
            "Its memory",
            ours.memory(),
            ("fat", Some(fat.memory())),
            Goal::AtMostTimes(1.0),
        );
    }

    for (gpu, work, name, limit) in [
        ("gfx1100", "rocBLAS 7.2's folder, gfx1100", "rocblas", 6.0),
        ("gfx1201", "hipBLASLt 7.2's folder, gfx1201", "hipblaslt", 26.0),
    ] {
        slim(&new, &format!("--target {gpu}"), &slimmed)?;
        let ours = slim(&new, &format!("--target {gpu} --smallest"), &packed)?;
        folder(report, work, name, limit)?;
        report.row(
            &format!("Peak memory of `--smallest` on all of 7.2, {gpu}"),
            ours.memory(),
            ("", None),
            megabytes(512.0),
        );
    }
    Ok(())
}
