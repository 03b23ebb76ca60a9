//! `cargo xtask lint`

mod cycles;
mod modules;

use anyhow::Result;
use kpack_tests::catalog::{CARGO_DENY, CORTEX_M, CXX, PYTHON_LINTERS, PYTHON_ORACLE, UEFI};
use kpack_tests::product::{cargo, root, target_dir};
use kpack_tests::tools::tool;

use crate::firmware::{firmware_cargo, uefi_cargo};
use crate::{install, shell};

/// Each with the variables that it is built with.
const WORKSPACES: &[(&str, Option<(&str, &str)>)] =
    &[("Cargo.toml", None), ("fuzz/Cargo.toml", Some(("RUSTFLAGS", "--cfg=fuzzing")))];

/// Each is checked alone, because a workspace build unifies features and hides a missing `cfg`.
const FEATURE_SETS: &[(&str, &[&str])] = &[
    ("kpack-core", &["", "safe-decode", "alloc", "zstd"]),
    ("kpack-load", &["", "roctx"]),
    ("kpack-host", &["", "pack", "roctx", "trace", "hsa", "hsa,pack", "cli"]),
];

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

#[derive(clap::Args)]
pub struct Options {
    /// Look only for import cycles between files
    #[arg(long)]
    graph: bool,
}

pub fn run(options: &Options) -> Result<()> {
    cycles::check()?;
    if options.graph {
        return Ok(());
    }
    // libFuzzer is C++, and mypy reads the types of the packages that the scripts import.
    install::ensure_present(&[CARGO_DENY, CXX, CORTEX_M, UEFI, PYTHON_LINTERS, PYTHON_ORACLE])?;
    rust()?;
    shell::run(
        tool("cargo-deny")
            .args(["--locked", "check", "licenses", "bans", "sources"])
            .current_dir(root()),
    )?;
    python()
}

/// The shim's source is checked like any other. Building it to embed would add a minute to each run.
fn cargo_without_shim() -> std::process::Command {
    let mut cargo = cargo();
    cargo.env("KPACK_HIP_SHIM", "");
    cargo
}

fn rust() -> Result<()> {
    for &(manifest, variables) in WORKSPACES {
        shell::run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
        let everything = ["--workspace", "--all-targets", "--locked", "--manifest-path", manifest];
        shell::run(
            cargo_without_shim().arg("clippy").args(everything).args(DENY_WARNINGS).envs(variables),
        )?;
    }
    shell::run(cargo().args([
        "fmt",
        "--all",
        "--check",
        "--manifest-path",
        "tests/firmware/Cargo.toml",
    ]))?;
    shell::run(firmware_cargo("clippy").args(DENY_WARNINGS))?;
    shell::run(uefi_cargo("clippy").args(DENY_WARNINGS))?;
    shell::run(
        firmware_cargo("clippy").args(["--bin=device", "--features=heap"]).args(DENY_WARNINGS),
    )?;
    for (package, sets) in FEATURE_SETS {
        for set in *sets {
            let features = ["--package", package, "--no-default-features", "--features", set];
            shell::run(cargo_without_shim().arg("clippy").args(features).args(DENY_WARNINGS))?;
        }
    }
    let mut doc = cargo_without_shim();
    doc.args(["doc", "--no-deps", "--lib", "--workspace"]);
    doc.args([
        "--exclude=kpack-tests",
        "--exclude=kpack-hip",
        "--exclude=kpack-python",
        "--exclude=xtask",
    ]);
    shell::run(doc.env("RUSTDOCFLAGS", "-D warnings"))
}

fn python() -> Result<()> {
    shell::run(tool("ruff").args(["check", "--no-cache"]).current_dir(root()))?;
    shell::run(tool("ruff").args(["format", "--check", "--no-cache"]).current_dir(root()))?;
    shell::run(tool("mypy").arg("--cache-dir").arg(target_dir().join("mypy")).current_dir(root()))
}
