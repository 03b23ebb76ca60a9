//! `cargo xtask test-packages`: each way of installing kpack, used from outside the checkout.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use kpack_tests::catalog::{AUDITWHEEL, CMAKE, PKG_CONFIG, TWINE};
use kpack_tests::fixtures::marker;
use kpack_tests::product::{asset, build_dir, cargo, root, target_dir};
use kpack_tests::tools::tool;

use crate::dist::{self, VERSION};
use crate::shell::{files_in, read, run};
use crate::{install, wheels, workspace};

const LARGEST_LIBRARY: u64 = 700_000;
const C_RUNTIME: [&str; 5] = ["libc.", "libm.", "libdl.", "libpthread.", "ld-linux"];

#[derive(clap::Args)]
pub struct Options {
    /// Which to try [default: all]
    packages: Vec<Package>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Package {
    /// The prefix of `cargo xtask dist`, also from CMake and pkg-config
    Prefix,
    /// `cargo install --git`, of the last commit
    Git,
    /// The crates of `cargo package`
    Crates,
    /// The wheels of `cargo xtask dist --wheels`
    Wheel,
}

pub fn test(options: &Options) -> Result<()> {
    let all = Package::value_variants();
    for package in if options.packages.is_empty() { all } else { &options.packages } {
        let scratch = tempfile::tempdir()?;
        let dir = scratch.path();
        let prefix = &scratch.path().join("installed");
        match package {
            Package::Prefix => install_prefix(dir, prefix),
            Package::Git => install_from_git(dir, prefix),
            Package::Crates => install_from_crates(dir, prefix),
            Package::Wheel => install_wheel(dir, prefix),
        }?;
        let object = split(dir, &prefix.join("bin/kpack"))?;
        if matches!(package, Package::Wheel) {
            check_python(dir, prefix)?;
        }
        if matches!(package, Package::Prefix) {
            check_libraries(prefix)?;
            check_shim(dir, prefix)?;
            check_manuals(prefix)?;
            load_from_c(dir, prefix, &object)?;
            run_c_suites(dir, prefix)?;
        }
    }
    Ok(())
}

fn install_prefix(dir: &Path, prefix: &Path) -> Result<()> {
    // The libraries are built as they ship. For the command that would take minutes.
    crate::test::build(&[])?;
    dist::make(&dir.join("before a move"), &build_dir().join("kpack"))?;
    Ok(fs::rename(dir.join("before a move"), prefix)?)
}

/// Unoptimized and without debug information, which is quickest.
fn quick_cargo() -> Command {
    let mut cargo = cargo();
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}

fn cargo_install(dir: &Path, prefix: &Path) -> Command {
    let mut install = quick_cargo();
    install.current_dir(dir).args(["install", "--debug", "--root"]).arg(prefix);
    install.arg("--target-dir").arg(target_dir().join("packages"));
    install
}

fn install_from_git(dir: &Path, prefix: &Path) -> Result<()> {
    let url = format!("file://{}", root().display());
    // It has the workspace's profiles, and so can reuse the dependencies that are built there.
    let mut install = cargo_install(dir, prefix);
    run(install.env("CARGO_BUILD_BUILD_DIR", target_dir()).args([
        "--locked",
        "--git",
        &url,
        "kpack-host",
    ]))
}

fn install_from_crates(dir: &Path, prefix: &Path) -> Result<()> {
    let names = workspace::published_crates()?;
    let mut package = cargo();
    package.args(["package", "--no-verify", "--allow-dirty"]);
    run(package.args(names.iter().map(|name| format!("--package={name}"))))?;
    // These stand in for a registry that has the crates. They go in a file above the crates, so that
    // the Cargo which builds the shim sees them too.
    let mut config = String::from("[patch.crates-io]\n");
    for name in &names {
        let file = target_dir().join(format!("package/{name}-{VERSION}.crate"));
        // The files' dates are fixed, which would pass off an earlier build as fresh.
        run(tool("tar").arg("--touch").arg("-xf").arg(file).current_dir(dir))?;
        fs::rename(dir.join(format!("{name}-{VERSION}")), dir.join(name))?;
        ensure!(dir.join(name).join("LICENSE").exists(), "{name} has no licence");
        writeln!(config, "{name} = {{ path = \"{name}\" }}")?;
    }
    fs::create_dir(dir.join(".cargo"))?;
    fs::write(dir.join(".cargo/config.toml"), config)?;
    run(cargo_install(dir, prefix).args(["--path", "kpack-host"]))?;
    let mut library = quick_cargo();
    library.current_dir(dir).args(["build", "--manifest-path", "kpack-ffi/Cargo.toml"]);

    run(library.arg("--target-dir").arg(target_dir().join("packages")))
}

fn install_wheel(dir: &Path, prefix: &Path) -> Result<()> {
    install::ensure_present(&[AUDITWHEEL, TWINE])?;
    let built = wheels::build(&dir.join("wheels"), "dev", &target_dir().join("packages/wheel"))?;
    run(tool("twine").args(["check", "--strict"]).args([&built.kpack, &built.compat]))?;
    let verdict = read(tool("auditwheel").arg("show").arg(&built.kpack))?.replace('\n', " ");
    let is_2014 = ["manylinux_2_17_", "manylinux2014_"]
        .iter()
        .any(|tag| verdict.contains(&format!("platform tag: \"{tag}")));
    ensure!(is_2014, "the wheel is not manylinux2014: {verdict}");
    run(tool("python3").args(["-m", "venv"]).arg(prefix))?;
    run(Command::new(prefix.join("bin/pip"))
        .args(["install", "--quiet"])
        .args([built.kpack, built.compat]))
}

/// Uses both packages, and looks at what auditwheel cannot see: the shim inside the module.
fn check_python(dir: &Path, prefix: &Path) -> Result<()> {
    let script = "import importlib.metadata, kpack, rocm_kpack
assert kpack.check('out').ok and rocm_kpack.is_fat_binary('libfat.so')
files = {file.name: file for file in importlib.metadata.files('kpack')}
assert {'py.typed', '_native.pyi'} <= set(files) and 'pyo3' in files['THIRD-PARTY'].read_text()
assert 'kpack_tool.py' not in files";
    run(Command::new(prefix.join("bin/python")).args(["-c", script]).current_dir(dir))?;
    let shim = dist::shim_in(&dir.join("any-hip"))?;
    let versions = read(tool("readelf").arg("--version-info").arg(shim))?;
    let minor = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let newest = versions.split("GLIBC_2.").skip(1).filter_map(minor).max();
    ensure!(newest.is_some_and(|minor| minor <= 17), "the shim needs glibc 2.{newest:?}");
    Ok(())
}

/// Does the main job with an installed command. Returns one object of the fat library.
fn split(dir: &Path, kpack: &Path) -> Result<Vec<u8>> {
    fs::copy(asset("hip/libfat.so"), dir.join("libfat.so"))?;
    let command =
        |line: &str| run(Command::new(kpack).env_clear().args(line.split(' ')).current_dir(dir));
    command("split libfat.so -o out")?;
    command("check out")?;
    command("split libfat.so --any-hip -o any-hip")?;
    command("check any-hip")?;
    dist::shim_in(&dir.join("any-hip"))?;
    command("extract libfat.so -o before")?;
    command("extract out/libfat.so -o after")?;
    run(tool("diff").args(["-r", "before", "after"]).current_dir(dir))?;
    Ok(fs::read(dir.join("before/libfat.so#0.gfx1100.hsaco"))?)
}

fn check_shim(dir: &Path, prefix: &Path) -> Result<()> {
    let shipped = fs::read(prefix.join("lib/libkpack_hip.so"))?;
    let embedded = fs::read(dist::shim_in(&dir.join("any-hip"))?)?;
    ensure!(shipped == embedded, "lib/libkpack_hip.so is not the shim that the command embeds");
    Ok(())
}

fn check_libraries(prefix: &Path) -> Result<()> {
    let shared = prefix.join("lib/librocm_kpack.so");
    let size = shared.metadata()?.len();
    println!("librocm_kpack.so: {size} bytes");
    ensure!(size < LARGEST_LIBRARY, "the shared library has grown to {size} bytes");
    let dynamic = read(tool("readelf").arg("--dynamic").arg(&shared))?;
    for line in dynamic.lines().filter(|line| line.contains("(NEEDED)")) {
        ensure!(C_RUNTIME.iter().any(|name| line.contains(name)), "not the C runtime: {line}");
    }
    let names = ["--extern-only", "--defined-only", "--format=just-symbols"];
    let exported = read(tool("nm").args(names).arg("--dynamic").arg(&shared))?;
    let global = read(tool("nm").args(names).arg(prefix.join("lib/librocm_kpack.a")))?;
    ensure!(exported.lines().all(|name| name.starts_with("kpack_")), "exported: {exported}");
    ensure!(global == exported, "the static library has other global symbols: {global}");
    for name in ["lib/libkpack_core.a", "include/rocm_kpack/kpack_core.h"] {
        ensure!(prefix.join(name).exists(), "{name} is missing");
    }
    Ok(())
}

fn check_manuals(prefix: &Path) -> Result<()> {
    let page = fs::read_to_string(prefix.join("share/man/man1/kpack-split.1"))?;
    ensure!(page.contains("compression"), "the manual page lacks a flag: {page}");
    let notices = fs::read_to_string(prefix.join("share/doc/kpack/THIRD-PARTY"))?;
    ensure!(notices.contains("For Zstandard software"), "libzstd's licence is missing");
    let complete =
        ". $0; COMP_WORDS=(kpack spl); COMP_CWORD=1; _kpack kpack spl kpack; echo $COMPREPLY";
    let script = prefix.join("share/bash-completion/completions/kpack");
    let completed = read(tool("bash").args(["-c", complete]).arg(script))?;
    ensure!(completed == "split\n", "bash completes `kpack spl` to {completed:?}");
    Ok(())
}

fn load_from_c(dir: &Path, prefix: &Path, expected: &[u8]) -> Result<()> {
    install::ensure_present(&[CMAKE, PKG_CONFIG])?;
    for file in
        files_in(&root().join("tests/c/consumer"))?.iter().chain([&root().join("tests/c/load.c")])
    {
        fs::copy(file, dir.join(file.file_name().unwrap_or_default()))?;
    }
    run(tool("cmake")
        .args(["-S", ".", "-B", "build"])
        .env("CMAKE_PREFIX_PATH", prefix)
        .current_dir(dir))?;
    run(tool("cmake").args(["--build", "build"]).current_dir(dir))?;
    let compile =
        "cc load.c $(pkg-config --cflags --libs rocm-kpack) -Wl,-rpath,\"$0\"/lib -o build/pc";
    let mut sh = tool("sh");
    sh.args(["-c", compile]).arg(prefix).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    run(sh.current_dir(dir))?;

    fs::write(dir.join("marker"), marker("libfat.so", ".kpack/libfat.so_@GFXARCH@.kpack"))?;
    for program in ["shared", "static", "pc"] {
        let mut load = Command::new(dir.join("build").join(program));
        let output = load
            .env_clear()
            .args(["marker", "out/libfat.so", "gfx1100"])
            .current_dir(dir)
            .output()?;
        ensure!(
            output.status.success() && output.stdout == expected,
            "{program}: {}",
            output.status
        );
    }
    Ok(())
}

/// The shipped library is built and linked in its own way, so it gets the C API's tests again.
fn run_c_suites(dir: &Path, prefix: &Path) -> Result<()> {
    let suites = "cp \"$1\"/test_assets/archives/* . \
        && cc -std=c11 -D_GNU_SOURCE -pthread -I\"$0\"/include \"$1\"/tests/c/api/*.c \
            -L\"$0\"/lib -Wl,-rpath,\"$0\"/lib -lrocm_kpack -o client \
        && env -i ./client open kernels extensions loader environment discovery threads exhaustion survival";
    fs::create_dir(dir.join("suites"))?;
    run(tool("sh").args(["-c", suites]).args([prefix, root()]).current_dir(dir.join("suites")))
}
