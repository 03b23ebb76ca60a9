//! `cargo xtask firmware`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kpack_host::Archive;
use kpack_host::core::archive::checksum;
use kpack_host::core::code_object::CodeObject;
use kpack_host::core::target::Target;
use kpack_tests::catalog::{CORTEX_M, LLVM, QEMU_ARM};
use kpack_tests::product::{asset, cargo, root, target_dir};
use kpack_tests::tools::tool;

use crate::{install, shell};

const TRIPLE: &str = "thumbv7em-none-eabihf";

/// The numbers that an image prints, by name.
pub type Printed = BTreeMap<String, u64>;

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
        Ok(Self(target_dir().join("firmware").join(TRIPLE).join("release").join(name)))
    }

    /// Boots the image. It must both say `done` and exit with success, within a time limit.
    pub fn boot(&self) -> Result<Printed> {
        let mut qemu = tool("timeout");
        qemu.args(["60", "qemu-system-arm", "-M", "mps2-an386", "-nographic", "-monitor", "none"]);
        qemu.args(["-serial", "none", "-nic", "none"]);
        qemu.args(["-semihosting-config", "enable=on,target=native", "-kernel"]).arg(&self.0);
        eprintln!("$ {}", shell::show(&qemu));
        let output = qemu.output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        eprint!("{text}");
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() && text.ends_with("done\n"), "{}: {errors}", output.status);
        let values = text.lines().filter_map(|line| line.split_once("=0x"));
        values.map(|(name, hex)| Ok((name.to_owned(), u64::from_str_radix(hex, 16)?))).collect()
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

/// What the images should print: the same request, served by the host with libzstd.
fn on_the_host() -> Result<Printed> {
    const BASE: u64 = 0x1_0000_0000;
    let archive = Archive::open(asset("archives/firmware_zstd.kpack"))?;
    let file = archive.fetch("firmware#0", "gfx11-generic")?;
    let object = CodeObject::parse(&file)?;
    let mut image = vec![0; usize::try_from(object.image_size())?];
    let resolve = |name: &str| (name == "firmware_gain").then_some(0x2_0000_1000);
    object
        .place(&Target::parse("gfx1152")?, BASE, &mut image, resolve)
        .map_err(kpack_host::Error::from)?;
    let descriptor = object.descriptor("scale")?;
    let values = [
        ("object_checksum", checksum(&file).into()),
        ("image_checksum", checksum(&image).into()),
        ("kernel_object", BASE + descriptor.offset),
        ("entry", BASE + descriptor.entry),
        ("group_size", descriptor.group_size.into()),
        ("kernarg_size", descriptor.kernarg_size.into()),
    ];
    Ok(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

pub fn run() -> Result<()> {
    install::ensure_present(&[CORTEX_M])?;
    for features in ["", "safe-decode", "alloc", "zstd"] {
        let core =
            ["build", "--package", "kpack-core", "--target", TRIPLE, "--no-default-features"];
        shell::run(cargo().args(core).args(["--features", features]))?;
    }
    let placed = &["image_checksum", "kernel_object", "entry", "group_size", "kernarg_size"][..];
    let no_panic = &["--no-default-features", "--features", "no-panic"];
    let images: [(_, &[_], _); 6] = [
        ("bare", no_panic, placed),
        ("reader", no_panic, &["object_checksum"]),
        ("bare", &[], placed),
        ("reader", &[], &["object_checksum"]),
        ("far", &[], &[]),
        ("device", &["--features", "heap"], placed),
    ];
    // The proof is worth something only if a panic path does break the link.
    let control =
        firmware_cargo("build").args(["--bin", "far", "--features", "no-panic"]).output()?;
    let refusal = String::from_utf8_lossy(&control.stderr);
    ensure!(
        refusal.contains("undefined symbol: the_loader_can_panic"),
        "an image that can panic links: {refusal}"
    );
    let expected = on_the_host()?;
    for (name, flags, compared) in images {
        let image = Image::build(name, flags)?;
        let printed = image.boot()?;
        for &value in compared {
            let (theirs, ours) = (printed.get(value), expected[value]);
            ensure!(
                theirs == Some(&ours),
                "{name}: {value} is {theirs:x?}, but {ours:x} on the host"
            );
        }
        println!(
            "{name}: agrees with the host; {} bytes of code and constants",
            image.code_size()?
        );
    }
    Ok(())
}
