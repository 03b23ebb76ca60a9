//! The Python package, from its wheel, beside the command and AMD's Python.
//!
//! The PyTorch operator is `neg` on a tensor of one element that needs a gradient, called 2,000
//! times. Each of 75 samples runs between two loops without labels, and the figure is the median of
//! the differences. Ranges go to a roctx that only returns, as AMD's does with no profiler
//! attached. The work that `torch.profiler` does after the loop is not counted.
//!
//! With parts of the native tier switched off in turn, about a third of its cost is PyTorch's call
//! to any observer, and about 40% is making the text and opening and closing the range. The rest
//! keeps the stack for a backward operator. Half of that rest is the first touch of new memory,
//! because this loop has no backward pass to use the stacks up.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kpack_tests::catalog::{CMAKE, CXX, PYTORCH, ROCSPARSE};
use kpack_tests::product::root;
use kpack_tests::python_package::torch_cache;
use kpack_tests::roctx::{CURRENT, Machine};
use kpack_tests::tools::tool;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave, measure};
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

/// The time that a script of `tests/python` prints.
fn timed(python: &mut Command, script: &str, arguments: &[&Path]) -> Result<Sample> {
    let printed =
        shell::read(python.arg(root().join("tests/python").join(script)).args(arguments))?;
    Ok(Sample { seconds: printed.trim().parse()?, bytes: 0.0 })
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE])?;
    let built = bench.wheels()?;
    let program = |name: &str| Command::new(bench.path("venv/bin").join(name));
    shell::run(tool("python3").args(["-m", "venv"]).arg(bench.path("venv")))?;
    shell::read(program("pip").arg("install").args([&built.kpack, &built.compat]))?;

    let out = bench.path("python");
    let script = "import kpack, sys; kpack.split(*sys.argv[1:], name='bench', jobs=2)";
    let from_python =
        || measure(program("python").args(["-c", script]).arg(ROCSPARSE.path()).arg(&out), &out);
    let command = || measure(&mut bench.split(&ROCSPARSE.path(), &out), &out);
    let [ours, theirs] = interleave(bench.rounds.min(7), [&from_python, &command])?;
    report.row(
        "Split from Python",
        ours.time(),
        ("the command", Some(theirs.time())),
        Goal::AtMostTimes(1.05),
    );

    let archive = archive_in(&out, "gfx1030");
    let fetch = |python: &mut Command, package: &str| {
        timed(python, "time_fetch.py", &[package.as_ref(), &archive])
    };
    let amds = || {
        bench
            .peer
            .as_ref()
            .map_or(Ok(Sample::default()), |peer| fetch(&mut peer.python(), "rocm_kpack"))
    };
    let ours = |package| move || fetch(&mut program("python"), package);
    let [own, compat, amds] =
        interleave(bench.rounds, [&ours("kpack"), &ours("rocm_kpack"), &amds])?;
    let amds = ("AMD", bench.peer.as_ref().map(|_| amds.time()));
    report.row("Open and fetch the median object, in Python", own.time(), amds, Goal::Faster(10.0));
    report.row("The same through our `rocm_kpack`", compat.time(), amds, Goal::None);

    let [version] =
        interleave(bench.rounds, [&|| measure(program("kpack").arg("--version"), &out)])?;
    report.row(
        "`kpack --version` from the wheel",
        version.time(),
        ("", None),
        Goal::AtMost(Figure::Seconds(0.05)),
    );
    Ok(())
}

/// Ranges go to a roctx that only returns, as AMD's does with no profiler attached.
pub fn operators(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[PYTORCH, CMAKE, CXX])?;
    let packages = bench.path("packages");
    shell::run(
        tool("python3")
            .args(["-m", "zipfile", "--extract"])
            .arg(&bench.wheels()?.kpack)
            .arg(&packages),
    )?;
    let machine = Machine::new();
    let source = machine.write(
        "rocm/lib/idle.c",
        "int roctxRangePushA(const char *text) { return 0; } int roctxRangePop(void) { return 0; }",
    );
    shell::run(
        tool("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(source.with_file_name(CURRENT))
            .arg(&source),
    )?;
    let sample = |rounds: usize| -> Result<HashMap<String, f64>> {
        let mut python = Command::new(PYTORCH.dir().join("bin/python"));
        python
            .env("PYTHONPATH", &packages)
            .env("XDG_CACHE_HOME", torch_cache())
            .env("ROCM_PATH", machine.path("rocm"));
        python.arg(root().join("tests/python/time_operators.py")).arg(rounds.to_string());
        Ok(serde_json::from_str(&shell::read(&mut python)?)?)
    };
    // The first run may have to build the extension.
    sample(1)?;
    // A sample takes milliseconds, and the differences are small.
    let seconds = sample(5 * bench.rounds)?;
    let figure = |name: &str| Figure::Seconds(seconds[name]);
    let profiler = ("`torch.profiler`", Some(figure("profiler")));
    report.row(
        "Added to an operator, native tier",
        figure("native"),
        profiler,
        Goal::AtMostTimes(1.0),
    );
    report.row("The same while a trace is recorded", figure("recorded"), profiler, Goal::None);
    report.row("Added to an operator, fallback", figure("fallback"), profiler, Goal::None);
    report.row(
        "A cached `install()`",
        figure("install"),
        ("", None),
        Goal::AtMost(Figure::Seconds(0.1)),
    );
    Ok(())
}
