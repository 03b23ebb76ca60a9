//! `libkpack_core.a` as it ships: one object, which needs only the memory routines.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kpack_tests::product::{cargo, root, target_dir};
use kpack_tests::tools::tool;

use crate::shell;

/// The bare-metal target that the tests use.
pub const CORTEX_M4: &str = "thumbv7em-none-eabihf";
const MEMORY_ROUTINES: [&str; 5] = ["memcpy", "memmove", "memset", "memcmp", "bcmp"];

/// The folder that holds `rocm_kpack/kpack_core.h`.
pub fn include_dir() -> PathBuf {
    root().join("ffi/core/include")
}

/// Builds the library for a Rust target, or for this machine.
pub fn build(target: Option<&str>) -> Result<PathBuf> {
    let dir = target_dir().join(target.unwrap_or_default()).join("freestanding");
    let object = dir.join("kpack_core.o");
    let mut rustc = cargo();
    rustc.args(["rustc", "--profile=freestanding", "--locked", "--package=kpack-core-ffi"]);
    rustc.args(target.map(|triple| format!("--target={triple}")));
    // Cargo's archive would also hold Rust's runtime. After link-time optimization, this is all of ours.
    rustc.args(["--crate-type=staticlib", "--", "--cfg=sealed"]);
    shell::run(rustc.arg(format!("--emit=obj={}", object.display())))?;

    let needed = symbols(&object, "--undefined-only")?;
    ensure!(!needed.contains("kpack_core_can_panic"), "the library has a path to a panic");
    let others: Vec<_> = needed.lines().filter(|name| !MEMORY_ROUTINES.contains(name)).collect();
    if !others.is_empty() {
        ensure!(target.is_some_and(|triple| triple != CORTEX_M4), "the library needs {others:?}");
        println!(
            "This processor lacks some instructions. Link libgcc too, for {}.",
            others.join(", ")
        );
    }
    let defined = symbols(&object, "--defined-only")?;
    ensure!(defined.lines().all(|name| name.starts_with("kpack_core_")), "it defines {defined}");

    let library = dir.join("libkpack_core.a");
    let _ = fs::remove_file(&library);
    shell::run(tool("ar").arg("rcsD").arg(&library).arg(&object))?;
    Ok(library)
}

fn symbols(object: &Path, which: &str) -> Result<String> {
    shell::read(tool("nm").args(["--extern-only", "--format=just-symbols", which]).arg(object))
}
