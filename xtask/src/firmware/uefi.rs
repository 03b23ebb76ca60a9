//! Building the UEFI application, and booting it from a partition that holds an archive.

use std::fs;
use std::process::Command;

use anyhow::Result;
use kpack_tests::catalog::{OVMF, QEMU_X86, UEFI};
use kpack_tests::product::{asset, root, target_dir};

use super::cortex_m::firmware_cargo;
use super::emulator::{Printed, emulator};
use crate::{install, shell};

/// Cargo, for the application and its target.
pub fn uefi_cargo(verb: &str) -> Command {
    let mut cargo = firmware_cargo(verb);
    cargo.current_dir(root().join("tests/firmware/uefi"));
    cargo
}

pub fn boot() -> Result<Printed> {
    install::ensure_present(&[UEFI, QEMU_X86, OVMF])?;
    shell::run(&mut uefi_cargo("build"))?;
    let partition = tempfile::tempdir()?;
    let application = target_dir().join("firmware/x86_64-unknown-uefi/release/kpack-uefi.efi");
    fs::create_dir_all(partition.path().join("EFI/BOOT"))?;
    fs::copy(application, partition.path().join("EFI/BOOT/BOOTX64.EFI"))?;
    fs::copy(asset("archives/firmware_default.kpack"), partition.path().join("gpu.kpack"))?;
    let mut qemu = emulator("qemu-system-x86_64");
    qemu.current_dir(&partition).args([
        "-M",
        "q35",
        "-vga",
        "none",
        "-serial",
        "stdio",
        "-no-reboot",
    ]);
    qemu.args(["-drive", "if=virtio,format=raw,readonly=on,file=fat:."]);
    Printed::by(qemu.arg("-bios").arg(OVMF.path()))
}
