//! Builds the shim with a Cargo of its own: stable Cargo cannot hand one crate another's library.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Names a shim that is built already. If it is empty, the command has none.
const PREBUILT: &str = "KPACK_HIP_SHIM";

/// The shim's profile. It is given here, since a published crate has no workspace to hold it.
/// Whatever the command's own profile is, the shim sits in every launch, so it is optimized.
const PROFILE: [&str; 14] = [
    "inherits='release'",
    "opt-level='z'",
    "lto='fat'",
    "codegen-units=1",
    "panic='unwind'",
    "strip=true",
    "build-override.opt-level=0",
    "package.xxhash-rust.opt-level=3",
    "package.kpack-base.opt-level='z'",
    "package.kpack-core.opt-level='s'",
    "package.kpack-load.opt-level='z'",
    "package.lz4_flex.opt-level='s'",
    "package.sha2.opt-level='z'",
    "package.zstd-sys.opt-level='s'",
];

/// The shim only decodes, and these compressors are most of the time that libzstd takes to build.
const UNUSED_COMPRESSORS: [&str; 7] =
    ["DFAST", "GREEDY", "LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA"];

/// libzstd has two variants of each of these decoders, and either reads every frame.
const ONE_DECODER: &str = " -DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let bytes = match (env::var_os(PREBUILT), env::var_os("DEP_KPACK_HIP_MANIFEST_DIR")) {
        (Some(path), _) if !path.is_empty() => {
            println!("cargo::rerun-if-changed={}", path.display());
            fs::read(&path).map_err(|error| format!("{PREBUILT}={}: {error}", path.display()))?
        }
        (None, Some(sources)) => fs::read(build(sources.as_ref(), &out)?)?,
        _ => Vec::new(),
    };
    Ok(fs::write(out.join("libkpack_hip.so"), bytes)?)
}

fn build(sources: &Path, out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(sources).args(["rustc", "--crate-type=cdylib", "--profile=shim"]);
    cargo.args(PROFILE.map(|setting| format!("--config=profile.shim.{setting}")));
    cargo.args(["--target", &target, "--target-dir"]).arg(out.join("target"));
    let exclusions =
        UNUSED_COMPRESSORS.map(|name| format!(" -DZSTD_EXCLUDE_{name}_BLOCK_COMPRESSOR"));
    cargo
        .env("CFLAGS", env::var("CFLAGS").unwrap_or_default() + &exclusions.concat() + ONE_DECODER);
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        let variable =
            format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace(['-', '.'], "_"));
        cargo.env(variable, linker);
    }
    // Clippy, coverage and sanitizers are for the outer build, and would change or break the shim.
    for variable in
        ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(variable);
    }
    if !cargo.status()?.success() {
        return Err(format!("cannot build the shim; set {PREBUILT} to one that is built").into());
    }
    let built = out.join("target").join(target).join("shim/libkpack_hip.so");
    watch_sources(&fs::read_to_string(built.with_extension("d"))?);
    Ok(built)
}

/// Cargo lists the shim's source files as a Makefile rule, in which a space has a backslash.
fn watch_sources(rule: &str) {
    let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    for source in sources.split_whitespace() {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
}
