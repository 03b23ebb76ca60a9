//! Building, booting and measuring the Cortex-M images.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use kpack_tests::catalog::{CORTEX_M, LLVM, QEMU_ARM};
use kpack_tests::product::{asset, cargo, root, target_dir};
use kpack_tests::tools::tool;

use super::emulator::{Printed, emulator};
use crate::core_library::{self, CORTEX_M4};
use crate::{install, shell};

/// Cargo, for the firmware's own workspace and its target.
pub fn firmware_cargo(verb: &str) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(root().join("tests/firmware")).arg(verb);
    cargo.args(["--release", "--locked", "--target-dir"]).arg(target_dir().join("firmware"));
    cargo
}

/// A built image.
pub struct Image(PathBuf);

impl Image {
    /// Each image is built alone, so that one's features do not reach another.
    pub fn build(name: &str, flags: &[&str]) -> Result<Self> {
        install::ensure_present(&[CORTEX_M, QEMU_ARM, LLVM])?;
        shell::run(firmware_cargo("build").args(["--bin", name]).args(flags))?;
        Ok(Self(target_dir().join("firmware").join(CORTEX_M4).join("release").join(name)))
    }

    /// The image that is written in C, on `libkpack_core.a`.
    pub fn build_from_c() -> Result<Self> {
        install::ensure_present(&[CORTEX_M, QEMU_ARM, LLVM])?;
        let library = core_library::build(Some(CORTEX_M4))?;
        let image = library.with_file_name("image");
        let mut clang = tool("clang");
        clang.current_dir(root().join("tests/firmware/c")).arg(format!("--target={CORTEX_M4}"));
        clang.args(["-mcpu=cortex-m4", "-std=c11", "-Os", "-ffreestanding", "-nostdlib"]);
        clang.args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wl,--gc-sections,-Tlink.ld"]);
        clang.arg("-I").arg(core_library::include_dir()).arg("-I").arg(asset("archives"));
        shell::run(clang.args(["board.c", "launch.c"]).arg(library).arg("-o").arg(&image))?;
        Ok(Self(image))
    }

    pub fn boot(&self) -> Result<Printed> {
        let mut qemu = emulator("qemu-system-arm");
        qemu.args(["-M", "mps2-an386", "-serial", "none"]);
        Printed::by(
            qemu.args(["-semihosting-config", "enable=on,target=native", "-kernel"]).arg(&self.0),
        )
    }

    /// The bytes of code and constants: all of flash but the vector table and the archives.
    pub fn code_size(&self) -> Result<u64> {
        let sections = shell::read(tool("llvm-size").arg("-A").arg(&self.0))?;
        let size = |name: &str| -> Result<u64> {
            let line = sections.lines().find(|line| line.split(' ').next() == Some(name));
            Ok(line
                .and_then(|line| line.split_whitespace().nth(1))
                .context("no section")?
                .parse()?)
        };
        Ok(size(".text")? + size(".rodata")? + size(".data")?)
    }

    /// The part of that which is the compiler's `memcpy`, `memmove`, `memset` and `memcmp`.
    pub fn memory_routines_size(&self) -> Result<u64> {
        let symbols =
            shell::read(tool("llvm-nm").args(["--print-size", "--demangle"]).arg(&self.0))?;
        let mut by_address = BTreeMap::new();
        for line in symbols.lines() {
            let [address, size, _, name] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            if ["compiler_builtins::mem", "__aeabi_mem", "mem"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                by_address.insert(address.to_owned(), u64::from_str_radix(size, 16)?);
            }
        }
        Ok(by_address.values().sum())
    }
}
