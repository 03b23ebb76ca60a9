//! `cargo xtask firmware`

mod cortex_m;
mod emulator;
mod hosted;
#[path = "../../../tests/firmware/src/request.rs"]
mod request;
mod uefi;

use anyhow::{Context, Result, ensure};
pub use cortex_m::{Image, firmware_cargo};
use emulator::Printed;
use kpack_host::Archive;
use kpack_host::core::archive::checksum;
use kpack_host::core::code_object::CodeObject;
use kpack_host::core::dispatch::{self, Launch};
use kpack_host::core::target::Target;
use kpack_tests::catalog::CORTEX_M;
use kpack_tests::product::{asset, cargo};
use request::{ARGUMENTS, BASE, GPU, GROUP_SIZE, GROUPS, KERNARG_ADDRESS, KERNEL, KEY, resolve};
pub use uefi::uefi_cargo;

use crate::core_library::CORTEX_M4;
use crate::{install, shell};

/// What the images should print: the same request, served by the host with libzstd.
fn on_the_host() -> Result<Printed> {
    // The core's errors borrow from the object.
    let file =
        Archive::open(asset("archives/firmware_zstd.kpack"))?.fetch(KEY, "gfx11-generic")?.leak();
    let object = CodeObject::parse(file)?;
    let mut image = vec![0; usize::try_from(object.image_size())?];
    object.place(&Target::parse(GPU)?, BASE, &mut image, resolve)?;
    let descriptor = object.descriptor(KERNEL)?;
    let kernel = object.metadata()?.kernels().next().context("there is no kernel")?;
    let kernel_object = BASE + descriptor.offset;
    let launch = Launch::new(GROUPS, GROUP_SIZE);
    let mut kernarg = vec![0; kernel.kernarg_size as usize];
    let packet = dispatch::prepare(
        &kernel,
        kernel_object,
        &launch,
        ARGUMENTS,
        &mut kernarg,
        KERNARG_ADDRESS,
    )?;

    let number = |value: u64| format!("{value:#018x}");
    let bytes = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let values = [
        ("object_checksum", number(checksum(file).into())),
        ("image_checksum", number(checksum(&image).into())),
        ("kernel_object", number(kernel_object)),
        ("entry", number(BASE + descriptor.entry)),
        ("group_size", number(descriptor.group_size.into())),
        ("kernarg_size", number(descriptor.kernarg_size.into())),
        ("image", bytes(&image)),
        ("kernarg", bytes(&kernarg)),
        ("packet", bytes(&packet)),
    ];
    Ok(Printed(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()))
}

fn compare(image: &str, printed: &Printed, names: &[&str]) -> Result<()> {
    let expected = on_the_host()?;
    for &name in names {
        let (theirs, ours) = (printed.0.get(name), &expected.0[name]);
        ensure!(theirs == Some(ours), "{image}: {name} is {theirs:?}, but {ours} on the host");
    }
    println!("{image}: agrees with the host");
    Ok(())
}

fn check(name: &str, image: &Image, compared: &[&str]) -> Result<()> {
    let printed = image.boot()?;
    compare(name, &printed, compared)?;
    println!("{name}: {} bytes of code and constants", image.code_size()?);
    if let Ok(stack) = printed.number("stack") {
        println!("{name}: {stack} bytes of stack");
    }
    Ok(())
}

pub fn run() -> Result<()> {
    install::ensure_present(&[CORTEX_M])?;
    for features in ["", "safe-decode", "alloc", "zstd"] {
        let core =
            ["check", "--package", "kpack-core", "--target", CORTEX_M4, "--no-default-features"];
        shell::run(cargo().args(core).args(["--features", features]))?;
    }
    let placed = &["image_checksum", "kernel_object", "entry", "group_size", "kernarg_size"][..];
    let dispatched = &["image_checksum", "kernarg", "packet"][..];
    let no_panic = &["--no-default-features", "--features", "no-panic"];
    let images: [(_, &[_], _); _] = [
        ("dispatch", no_panic, dispatched),
        ("bare", no_panic, placed),
        ("reader", no_panic, &["object_checksum"]),
        ("dispatch", &[], dispatched),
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
    for (name, flags, compared) in images {
        check(name, &Image::build(name, flags)?, compared)?;
    }
    check("C", &Image::build_from_c()?, &["image", "kernarg", "packet"])?;
    hosted::test()?;
    let printed = uefi::boot()?;
    compare("UEFI", &printed, dispatched)?;
    println!("UEFI: the packet is {}", printed.0["packet"]);
    Ok(())
}
