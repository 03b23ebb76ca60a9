//! From an LZ4 archive in flash to a placed kernel. There is no allocator to link against.

#![no_std]
#![no_main]

use core::hint::black_box;

use kpack_core::archive::Archive;
use kpack_core::code_object::{CodeObject, Descriptor};
use kpack_core::target::Target;
use kpack_firmware::request::{BASE, GPU, KERNEL, KEY, resolve};
use kpack_firmware::{archive, console, report, stack};

fn load<'i>(file: &mut [u8], image: &'i mut [u8]) -> Result<(Descriptor, &'i [u8]), &'static str> {
    let gpu = Target::parse(black_box(GPU)).map_err(|_| "target")?;
    let object = CodeObject::parse(fetch(&gpu, file)?).map_err(|_| "parse")?;
    let image = object.place(&gpu, black_box(BASE), image, resolve).map_err(|_| "place")?;
    let metadata = object.metadata().map_err(|_| "metadata")?;
    let kernel = metadata.kernels().find(|kernel| kernel.name == KERNEL).ok_or("kernel")?;
    console::value("arguments", kernel.arguments().count() as u64);
    Ok((object.descriptor(kernel.symbol).map_err(|_| "descriptor")?, image))
}

/// Not inlined, so that the archive's view has left the stack before the object's is made.
#[inline(never)]
fn fetch<'f>(gpu: &Target<'_>, file: &'f mut [u8]) -> Result<&'f [u8], &'static str> {
    let mut archive = Archive::from_slice(archive!("firmware_lz4.kpack")).map_err(|_| "open")?;
    let entry = archive.best(black_box(KEY), gpu).map_err(|_| "look up")?;
    archive.load(&entry, file).map_err(|_| "decode")
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut FILE: [u8; 16 << 10] = [0; 16 << 10];
    static mut IMAGE: [u8; 32 << 10] = [0; 32 << 10];
    let (loaded, stack_bytes) = stack::measure(|| load(FILE, IMAGE));
    console::value("stack", stack_bytes as u64);
    console::exit(loaded.map(|(descriptor, image)| report(BASE, &descriptor, image)))
}
