//! Each way to shrink one modern library: its size, and its time to a first kernel on real HIP.
//!
//! A size includes the host code, and the shim where there is one. The time runs from `dlopen` to
//! the first kernel, in a new process, with HIP 6.3.3 on the stand-in driver. The BLAS libraries
//! that it links are empty stubs, and the benchmark checks that every form dispatches what the fat
//! one does. The `--offload-compress` row is in clang's format but is written by `slim --compress`
//! for all three GPUs, so that every row has the same code.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpack_tests::catalog::{CYLLAMA, HIP_6, LLVM};
use kpack_tests::real_hip::{DISPATCH_LOG, Dispatch, Hip, compile_host};
use kpack_tests::tools::tool;

use super::context::{Bench, kpack};
use super::harness::{interleave, measure};
use super::hip::Runner;
use super::slim::bytes_in;
use crate::{install, shell};

const GFX1100: u32 = 110000;
const WAYS: [(&str, &str); 8] = [
    ("fat", ""),
    ("`--offload-compress`", "--target gfx90a,gfx942,gfx1100 --compress"),
    ("slim", "--target gfx1100"),
    ("compressed", "--target gfx1100 --compress"),
    ("packed", "--target gfx1100 --pack"),
    ("stripped", "--target gfx1100 --pack --strip-debug"),
    ("dense", "--target gfx1100 --pack --compression dense"),
    ("dense, level 19", "--target gfx1100 --pack --compression dense --level 19"),
];

fn library(prefix: &str) -> Result<PathBuf> {
    let files = shell::files_in(&CYLLAMA.dir().join("tree/cyllama_rocm.libs"))?;
    let is_it = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
    };
    files.into_iter().find(is_it).with_context(|| format!("cyllama has no {prefix}"))
}

/// Prints a table of its own, as there is no goal to meet.
pub fn run(bench: &Bench) -> Result<()> {
    install::ensure_present(&[LLVM, HIP_6, CYLLAMA])?;
    let runner = Runner::new(bench, GFX1100)?;
    let (fat, base) = (library("libggml-hip")?, library("libggml-base")?);
    // What is opened first answers to a soname. The BLAS libraries are needed, but never called.
    let mut needed = vec![Hip::V6.library(), base.clone()];
    for name in ["libhipblas.so.2", "librocblas.so.4"] {
        let empty = bench.path(name);
        shell::read(
            tool("cc")
                .args(["-shared", "-xc", "/dev/null", &format!("-Wl,-soname,{name}"), "-o"])
                .arg(&empty),
        )?;
        needed.push(empty);
    }
    let object = compile_host("ggml.cpp").build(bench.path("hip/ggml.o"))?;
    let calls = Hip::V6
        .link(&[object, fat.clone(), base])
        .flags(["-shared"])
        .build(bench.path("hip/ggml.so"))?;

    let mut forms = Vec::new();
    for (number, (_, flags)) in WAYS.iter().enumerate() {
        let out = bench.path(&format!("choice-{number}"));
        let form = out.join(fat.file_name().context("a library has a name")?);
        if flags.is_empty() {
            fs::create_dir(&out)?;
            fs::copy(&fat, &form)?;
        } else {
            measure(
                kpack().arg("slim").args(flags.split(' ')).arg(&fat).arg("-o").arg(&out),
                &out,
            )?;
        }
        forms.push((bytes_in(&out)?, [&needed[..], &[form, calls.clone()]].concat()));
    }
    let opened = |way: usize| Vec::from_iter(forms[way].1.iter().map(PathBuf::as_path));
    let expected = dispatched(bench, &runner, &opened(0))?;
    for (way, (name, _)) in WAYS.iter().enumerate() {
        let same = !expected.is_empty() && dispatched(bench, &runner, &opened(way))? == expected;
        ensure!(same, "{name} does not launch what the fat library does");
    }
    let starts: [_; WAYS.len()] = std::array::from_fn(|way| {
        let (runner, opened) = (&runner, opened(way));
        move || runner.start(&opened, "square")
    });
    let starts = interleave(bench.rounds, starts.each_ref().map(|it| it as _))?;
    println!("\n| Form | Size | First kernel | Anonymous memory |\n|---|---|---|---|");
    for (((name, _), (size, _)), start) in WAYS.iter().zip(&forms).zip(starts) {
        println!("| {name} | {size} | {} | {} |", start.time(), start.memory());
    }
    Ok(())
}

fn dispatched(bench: &Bench, runner: &Runner, libraries: &[&Path]) -> Result<Vec<Dispatch>> {
    let log = bench.path("hip/dispatches");
    fs::write(&log, "")?;
    shell::read(runner.command(libraries).arg("square").env(DISPATCH_LOG, &log))?;
    Ok(Dispatch::read_log(&log))
}
