//! This machine's `libkpack_core.a`, under a C program that calls every function.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kpack_tests::catalog::{CXX, LLVM, VALGRIND};
use kpack_tests::product::{asset, root};
use kpack_tests::tools::tool;

use crate::{core_library, install, shell};

const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"];

pub fn test() -> Result<()> {
    install::ensure_present(&[CXX, LLVM, VALGRIND])?;
    let library = core_library::build(None)?;
    let header = core_library::include_dir().join("rocm_kpack/kpack_core.h");
    shell::run(tool("g++").args(STRICT).args(["-fsyntax-only", "-xc++"]).arg(header))?;

    let dir = tempfile::tempdir()?;
    fs::write(
        dir.path().join("k.cl"),
        "kernel void unoptimized() { volatile int stack[8]; stack[1] = 1; }",
    )?;
    let mut clang = tool("clang");
    clang.args([
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx1100",
        "-nogpulib",
        "-O0",
        "k.cl",
        "-o",
        "k.hsaco",
    ]);
    shell::run(clang.current_dir(&dir))?;
    check_example(dir.path(), &library)?;
    let mut cc = tool("cc");
    cc.args(["-std=c11", "-g", "-o", "client"])
        .args(STRICT)
        .arg("-I")
        .arg(core_library::include_dir());
    shell::run(cc.arg(root().join("tests/c/core.c")).arg(library).current_dir(&dir))?;
    let mut valgrind = tool("valgrind");
    valgrind.args(["--quiet", "--error-exitcode=1"]).current_dir(asset("archives"));
    shell::run(valgrind.args(["client", "k.hsaco"].map(|name| dir.path().join(name))))
}

/// Runs the C example of the manual.
fn check_example(dir: &Path, library: &Path) -> Result<()> {
    let page = fs::read_to_string(root().join("docs/embedding.md"))?;
    let (example, _) = page
        .split_once("```c\n")
        .and_then(|(_, rest)| rest.split_once("```"))
        .context("no C example")?;
    let main = "#include <stdio.h>
        int main(void) {
            static char flash[1 << 15];
            size_t size = fread(flash, 1, sizeof flash, stdin);
            return prepare(flash, size, 4096, 16, 0, 0) || packet[4] != 64;
        }
    ";
    fs::write(dir.join("example.c"), [example, main].concat())?;
    let mut cc = tool("cc");
    cc.args(["-std=c11", "example.c", "-o", "example"]).args(STRICT).arg(library);
    shell::run(cc.arg("-I").arg(core_library::include_dir()).current_dir(dir))?;
    let archive = fs::File::open(asset("archives/firmware_default.kpack"))?;
    shell::run(std::process::Command::new(dir.join("example")).stdin(archive))
}
