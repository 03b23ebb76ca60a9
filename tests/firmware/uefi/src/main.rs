//! Reads `\gpu.kpack` from the boot partition, and prints its kernel's packet. It has no allocator.

#![no_std]
#![no_main]

#[path = "../../src/request.rs"]
mod request;

use core::fmt::Display;

use kpack_core::Error;
use kpack_core::archive::{Archive, Callback, Workspace, checksum};
use kpack_core::code_object::CodeObject;
use kpack_core::dispatch::{self, Launch};
use kpack_core::target::Target;
use request::{ARGUMENTS, BASE, GPU, GROUP_SIZE, GROUPS, KERNARG_ADDRESS, KERNEL, KEY, resolve};
use uefi::proto::media::file::{File, FileAttribute, FileMode, RegularFile};
use uefi::runtime::{self, ResetType};
use uefi::{Status, boot, cstr16, print, println};

/// An error that has been printed.
struct Failed;

impl<E: Display> From<E> for Failed {
    fn from(error: E) -> Self {
        println!("failed: {error}");
        Self
    }
}

/// The archive, and its size.
fn open_file() -> Result<(RegularFile, u64), Failed> {
    let mut partition = boot::get_image_file_system(boot::image_handle())?.open_volume()?;
    let file = partition.open(cstr16!("gpu.kpack"), FileMode::Read, FileAttribute::empty())?;
    let mut file = file.into_regular_file().ok_or("gpu.kpack is a folder")?;
    file.set_position(RegularFile::END_OF_FILE)?;
    let size = file.get_position()?;
    Ok((file, size))
}

fn print_bytes(name: &str, bytes: &[u8]) {
    print!("{name}=");
    bytes.iter().for_each(|byte| print!("{byte:02x}"));
    println!();
}

fn launch() -> Result<(), Failed> {
    let (mut file, size) = open_file()?;
    let disk = Callback::new(size, |offset, buffer: &mut [u8]| {
        let read = file.set_position(offset).and_then(|()| file.read(buffer));
        if read == Ok(buffer.len()) { Ok(()) } else { Err(Error::Read) }
    });
    let mut toc = [0; 1 << 10];
    let mut archive = Archive::open(disk, &mut toc)?;
    let gpu = Target::parse(GPU)?;
    let entry = archive.best(KEY, &gpu)?;
    let mut decoded = [0; 8 << 10];
    let object =
        CodeObject::parse(archive.load_with(&entry, &mut decoded, &mut Workspace::new())?)?;

    let mut image = [0; 16 << 10];
    println!("image_checksum={:#018x}", checksum(object.place(&gpu, BASE, &mut image, resolve)?));
    let kernel = object.metadata()?.kernels().find(|it| it.name == KERNEL).ok_or("no kernel")?;
    let address = BASE + object.descriptor(kernel.symbol)?.offset;
    let launch = Launch::new(GROUPS, GROUP_SIZE);
    let mut kernarg = [0; 12];
    let packet =
        dispatch::prepare(&kernel, address, &launch, ARGUMENTS, &mut kernarg, KERNARG_ADDRESS)?;
    print_bytes("kernarg", &kernarg);
    print_bytes("packet", &packet);
    Ok(())
}

#[uefi::entry]
fn main() -> Status {
    // The firmware leaves escape codes on the line.
    println!();
    if launch().is_ok() {
        println!("done");
    }
    runtime::reset(ResetType::SHUTDOWN, Status::SUCCESS, None)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    println!("failed: {info}");
    runtime::reset(ResetType::SHUTDOWN, Status::ABORTED, None)
}
