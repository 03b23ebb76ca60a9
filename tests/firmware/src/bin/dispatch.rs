//! From a default zstd archive in flash to a dispatch packet. There is no allocator to link against.

#![no_std]
#![no_main]

use core::hint::black_box;

use kpack_core::archive::{Archive, Workspace};
use kpack_core::code_object::CodeObject;
use kpack_core::dispatch::{self, Launch, PACKET_SIZE};
use kpack_core::target::Target;
use kpack_firmware::request::{self, BASE, GPU, KERNEL, KEY, resolve};
use kpack_firmware::{archive, console, stack};

/// All the memory that is lent.
struct Memory {
    workspace: Workspace,
    file: [u8; 16 << 10],
    image: [u8; 32 << 10],
    kernarg: [u8; 12],
}

fn load(memory: &mut Memory) -> Result<[u8; PACKET_SIZE], &'static str> {
    let gpu = Target::parse(black_box(GPU)).map_err(|_| "target")?;
    let file = fetch(&gpu, &mut memory.file, &mut memory.workspace)?;
    launch(file, &gpu, &mut memory.image, &mut memory.kernarg)
}

/// Not inlined, so that the archive's view has left the stack before the object's is made.
#[inline(never)]
fn fetch<'f>(
    gpu: &Target<'_>,
    file: &'f mut [u8],
    workspace: &mut Workspace,
) -> Result<&'f [u8], &'static str> {
    let mut archive =
        Archive::from_slice(archive!("firmware_default.kpack")).map_err(|_| "open")?;
    let entry = archive.best(black_box(KEY), gpu).map_err(|_| "look up")?;
    archive.load_with(&entry, file, workspace).map_err(|_| "decode")
}

#[inline(never)]
fn launch(
    file: &[u8],
    gpu: &Target<'_>,
    image: &mut [u8],
    kernarg: &mut [u8],
) -> Result<[u8; PACKET_SIZE], &'static str> {
    let object = CodeObject::parse(file).map_err(|_| "parse")?;
    let image = object.place(gpu, black_box(BASE), image, resolve).map_err(|_| "place")?;
    console::value("image_checksum", kpack_core::archive::checksum(image).into());
    let metadata = object.metadata().map_err(|_| "metadata")?;
    let kernel = metadata.kernels().find(|kernel| kernel.name == KERNEL).ok_or("kernel")?;
    let descriptor = object.descriptor(kernel.symbol).map_err(|_| "descriptor")?;
    let address = BASE.wrapping_add(descriptor.offset);
    let launch = black_box(Launch::new(request::GROUPS, request::GROUP_SIZE));
    let arguments = black_box(request::ARGUMENTS);
    dispatch::prepare(
        &kernel,
        address,
        &launch,
        arguments,
        kernarg,
        black_box(request::KERNARG_ADDRESS),
    )
    .map_err(|_| "dispatch")
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: Memory =
        Memory { workspace: Workspace::new(), file: [0; _], image: [0; _], kernarg: [0; _] };
    let (packet, stack_bytes) = stack::measure(|| load(MEMORY));
    console::value("stack", stack_bytes as u64);
    console::value("workspace", size_of::<Workspace>() as u64);
    console::bytes("kernarg", &MEMORY.kernarg);
    console::exit(packet.map(|packet| console::bytes("packet", &packet)))
}
