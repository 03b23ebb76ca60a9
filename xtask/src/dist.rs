//! `cargo xtask dist`

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap_complete::Shell;
use kpack_tests::catalog::{WINDOWS_TARGET, WINE};
use kpack_tests::product::{asset, cargo, root, target_dir};
use kpack_tests::tools::{has_rust_target, tool};

use crate::library::Library;
use crate::{core_library, install, notices, shell, wheels};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const WINDOWS: &str = "x86_64-pc-windows-gnu";

#[derive(clap::Args)]
pub struct Options {
    /// The folder to fill [default: target/dist, target/dist-windows or target/dist-TARGET]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Cross-compile for Windows, with MinGW
    #[arg(long)]
    windows: bool,
    /// Build only libkpack_core.a and its header, for a Rust target such as thumbv7em-none-eabihf
    #[arg(long, value_name = "TARGET", conflicts_with = "windows")]
    core: Option<String>,
    /// Build only the two Python wheels, into target/wheels
    #[arg(long, conflicts_with_all = ["prefix", "windows", "core"])]
    wheels: bool,
}

/// An install prefix that is being filled.
struct Prefix<'a>(&'a Path);

impl Prefix<'_> {
    /// Clears the way for a file. An old library is unlinked, as a process may have it mapped.
    fn place(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.0))
            .with_context(|| format!("cannot make {}", path.display()))?;
        let _ = fs::remove_file(&path);
        Ok(path)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.place(name)?, bytes).with_context(|| format!("cannot write {name}"))
    }

    fn copy(&self, from: &Path, name: &str) -> Result<()> {
        self.write(name, fs::read(from).with_context(|| format!("cannot read {}", from.display()))?)
    }

    fn strip(&self, strip: &str, from: &Path, name: &str) -> Result<()> {
        shell::run(tool(strip).arg(from).arg("-o").arg(self.place(name)?))
    }
}

pub fn run(options: &Options) -> Result<()> {
    if options.wheels {
        let built = wheels::build(&target_dir().join("wheels"), "release", &build_dir())?;
        println!("{}\n{}", built.kpack.display(), built.compat.display());
        return Ok(());
    }
    let kind = options.core.as_deref().or(options.windows.then_some("windows"));
    let default = target_dir().join(kind.map_or("dist".into(), |kind| format!("dist-{kind}")));
    let prefix = std::path::absolute(options.prefix.as_ref().unwrap_or(&default))?;
    match &options.core {
        Some(target) => make_for_firmware(&Prefix(&prefix), target),
        None if options.windows => make_for_windows(&Prefix(&prefix)),
        None => make(&prefix, &build("kpack-host", None)?.join("kpack")),
    }?;
    println!("{}", prefix.display());
    Ok(())
}

/// Fills a prefix for this machine, around a command that has been built.
pub fn make(prefix: &Path, command: &Path) -> Result<()> {
    let prefix = &Prefix(prefix);
    linux_binaries(prefix, command)?;
    other_files(prefix, "host-tuple")
}

fn make_for_windows(prefix: &Prefix<'_>) -> Result<()> {
    windows_binaries(prefix)?;
    other_files(prefix, WINDOWS)
}

fn other_files(prefix: &Prefix<'_>, target: &str) -> Result<()> {
    development_files(prefix)?;
    manuals(prefix)?;
    licences(prefix, &["kpack-host", "kpack-ffi"], target)
}

fn licences(prefix: &Prefix<'_>, packages: &[&str], target: &str) -> Result<()> {
    prefix.copy(&root().join("LICENSE"), "share/doc/kpack/LICENSE")?;
    prefix.write("share/doc/kpack/THIRD-PARTY", notices::third_party(packages, target)?)
}

fn make_for_firmware(prefix: &Prefix<'_>, target: &str) -> Result<()> {
    if !has_rust_target(target) {
        shell::run(tool("rustup").args(["target", "add", target]))?;
    }
    write_core_library(prefix, Some(target))?;
    licences(prefix, &["kpack-core-ffi"], target)
}

fn write_core_library(prefix: &Prefix<'_>, target: Option<&str>) -> Result<()> {
    prefix.copy(&core_library::build(target)?, "lib/libkpack_core.a")?;
    let header = "rocm_kpack/kpack_core.h";
    prefix.copy(&core_library::include_dir().join(header), &format!("include/{header}"))
}

/// Cargo's folder for what ships, whose features differ from those of a workspace build.
pub fn build_dir() -> PathBuf {
    target_dir().join("shipped")
}

/// Builds one package alone, so that the command's features stay out of the library. Returns the
/// folder of what it built.
pub fn build(package: &str, target: Option<&str>) -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--package", package]);
    build.arg("--target-dir").arg(build_dir());
    shell::run(build.args(target.map(|triple| format!("--target={triple}"))))?;
    Ok(build_dir().join(target.unwrap_or_default()).join("release"))
}

fn linux_binaries(prefix: &Prefix<'_>, command: &Path) -> Result<()> {
    prefix.strip("strip", command, "bin/kpack")?;
    write_shim(prefix)?;
    write_core_library(prefix, None)?;
    let library = Library::build()?;
    let shared = format!("librocm_kpack.so.{VERSION}");
    prefix.strip("strip", &library.shared, &format!("lib/{shared}"))?;
    symlink(shared, prefix.place("lib/librocm_kpack.so.0")?)?;
    symlink("librocm_kpack.so.0", prefix.place("lib/librocm_kpack.so")?)?;
    shell::run(tool("ar").arg("rcsD").arg(prefix.place("lib/librocm_kpack.a")?).arg(library.object))
}

/// Ships the shim that the command embeds, by having the command write it out.
fn write_shim(prefix: &Prefix<'_>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut split = Command::new(prefix.0.join("bin/kpack"));
    split.args(["split", "--any-hip"]).arg(asset("hip/libfat.so")).arg("-o").arg(scratch.path());
    shell::read(&mut split)?;
    fs::copy(shim_in(scratch.path())?, prefix.place("lib/libkpack_hip.so")?)?;
    Ok(())
}

/// The shim that `kpack split --any-hip` has put in this output folder.
pub fn shim_in(output: &Path) -> Result<PathBuf> {
    let files = shell::files_in(&output.join(".kpack"))?;
    let shim = files.into_iter().find(|file| file.extension().is_some_and(|end| end == "so"));
    shim.with_context(|| format!("there is no shim in {}", output.display()))
}

fn windows_binaries(prefix: &Prefix<'_>) -> Result<()> {
    const STRIP: &str = "x86_64-w64-mingw32-strip";
    install::ensure_present(&[WINE, WINDOWS_TARGET])?;
    prefix.strip(STRIP, &build("kpack-host", Some(WINDOWS))?.join("kpack.exe"), "bin/kpack.exe")?;
    let built = build("kpack-ffi", Some(WINDOWS))?;
    prefix.strip(STRIP, &built.join("rocm_kpack.dll"), "bin/rocm_kpack.dll")?;
    prefix.copy(&built.join("librocm_kpack.dll.a"), "lib/librocm_kpack.dll.a")
}

fn development_files(prefix: &Prefix<'_>) -> Result<()> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    for header in shell::files_in(&root().join("ffi/include/rocm_kpack"))? {
        prefix.copy(&header, &format!("include/rocm_kpack/{}", name_of(&header)))?;
    }
    for template in shell::files_in(&root().join("ffi/package"))? {
        let name = name_of(&template);
        let text = fs::read_to_string(&template)?;
        let folder = if name.ends_with(".pc") { "pkgconfig" } else { "cmake/rocm-kpack" };
        prefix.write(&format!("lib/{folder}/{name}"), text.replace("@VERSION@", VERSION))?;
    }
    Ok(())
}

fn manuals(prefix: &Prefix<'_>) -> Result<()> {
    for (shell, name) in [
        (Shell::Bash, "share/bash-completion/completions/kpack"),
        (Shell::Zsh, "share/zsh/site-functions/_kpack"),
        (Shell::Fish, "share/fish/vendor_completions.d/kpack.fish"),
    ] {
        prefix.write(name, kpack_host::cli::completions(shell))?;
    }
    let mut kpack = kpack_host::cli::definition().disable_help_subcommand(true);
    kpack.build();
    manual_pages(prefix, &kpack)
}

fn manual_pages(prefix: &Prefix<'_>, command: &clap::Command) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone()).source(format!("kpack {VERSION}"));
    let mut text = Vec::new();
    page.render(&mut text)?;
    prefix.write(&format!("share/man/man1/{}", page.get_filename()), text)?;
    command.get_subcommands().try_for_each(|inner| manual_pages(prefix, inner))
}
