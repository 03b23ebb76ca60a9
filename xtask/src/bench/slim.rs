//! Slimming, `size`, and how small each real input gets.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kpack_host::scan::Scanner;
use kpack_tests::catalog::{BITSANDBYTES, CUPY, CYLLAMA, JAX, ONNXRUNTIME, ROCRAND, ROCSPARSE};
use kpack_tests::tools::Tool;

use super::context::{Bench, kpack};
use super::harness::{interleave, measure};
use super::report::{Figure, Goal, Report};
use crate::install;

fn slim(input: &Path, gpu: &str, out: &Path) -> Command {
    let mut kpack = kpack();
    kpack.args(["slim", "-j", "2", "--target", gpu]).arg(input).arg("-o").arg(out);
    kpack
}

/// All of an input. A wheel's libraries may lie beside its package.
pub fn files_of(input: &Tool) -> PathBuf {
    let tree = input.dir().join("tree");
    if tree.exists() { tree } else { input.path() }
}

/// The sum of all files.
pub fn bytes_in(path: &Path) -> Result<Figure> {
    let mut bytes = 0;
    Scanner::with_handlers([]).scan(path, |found, _| {
        bytes += found.len;
        anyhow::Ok(())
    })?;
    Ok(Figure::Bytes(bytes as f64))
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let inputs = [ROCSPARSE, ROCRAND, CUPY, JAX, ONNXRUNTIME, CYLLAMA, BITSANDBYTES];
    install::ensure_present(&inputs)?;
    let rounds = bench.rounds.div_ceil(3);
    let out = bench.path("slim");
    let copy = bench.path("copy");
    let ours = || measure(&mut slim(&ROCSPARSE.path(), "gfx1030", &out), &out);
    // It writes and flushes as many bytes as `slim` does.
    let small = bench.path("slimmed once");
    measure(&mut slim(&ROCSPARSE.path(), "gfx1030", &small), &small)?;
    let small = small.join(ROCSPARSE.path().file_name().unwrap_or_default());
    let write = || {
        let files = [format!("if={}", small.display()), format!("of={}", copy.display())];
        measure(Command::new("dd").args(files).args(["bs=1M", "conv=fsync", "status=none"]), &copy)
    };
    let [ours, write] = interleave(rounds, [&ours, &write])?;
    let write = ("copying its result", Some(write.time()));
    report.row("Slim rocSPARSE to one GPU", ours.time(), write, Goal::None);
    report.row("Slim, peak resident", ours.memory(), ("", None), Goal::AtMost(Figure::Bytes(64e6)));
    fs::remove_file(copy)?;

    let size = || measure(kpack().arg("size").arg(ONNXRUNTIME.path()), &out);
    let extract =
        || measure(kpack().arg("extract").arg(ONNXRUNTIME.path()).arg("-o").arg(&out), &out);
    let [size, extract] = interleave(rounds, [&size, &extract])?;
    report.row(
        "`size` of ONNX Runtime",
        size.time(),
        ("`extract`", Some(extract.time())),
        Goal::AtMostTimes(2.0),
    );

    for input in inputs {
        let path = files_of(&input);
        let gpu = if input.name == CYLLAMA.name { "gfx1100" } else { "gfx1030" };
        let original = ("as it was", Some(bytes_in(&path)?));
        for (how, flags) in [
            ("slimmed", &[][..]),
            ("compressed", &["--compress"]),
            ("packed", &["--pack"]),
            ("stripped", &["--pack", "--strip-debug"]),
            ("dense", &["--pack", "--strip-debug", "--compression=dense"]),
        ] {
            measure(slim(&path, gpu, &out).args(flags), &out)?;
            report.row(
                &format!("{} for {gpu}, {how}", input.name),
                bytes_in(&out)?,
                original,
                Goal::None,
            );
        }
    }
    Ok(())
}
