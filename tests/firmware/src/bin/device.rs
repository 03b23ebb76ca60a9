//! From a zstd archive in AMD's layout to a kernel that is mapped on two PEs of the device model.

#![no_std]
#![no_main]

use kpack_core::archive::Registry;
use kpack_core::code_object::CodeObject;
use kpack_core::device::{
    Access, AddressConfig, DType, DeviceMemory, Error, KernelContext, SoftwareDevice,
    VirtualAllocator,
};
use kpack_core::target::Target;
use kpack_firmware::request::{BASE, GPU, KERNEL, KEY, resolve};
use kpack_firmware::{archive, console, report};

const HEAP_BYTES: usize = 256 << 10;

#[global_allocator]
static HEAP: embedded_alloc::LlffHeap = embedded_alloc::LlffHeap::empty();
static ARCHIVES: Registry = Registry::new();

fn deploy() -> Result<(), &'static str> {
    ARCHIVES.add(archive!("firmware_zstd.kpack")).map_err(|_| "open")?;
    let gpu = Target::parse(GPU).map_err(|_| "target")?;
    let file = ARCHIVES.load(KEY, &gpu).map_err(|_| "decode")?;
    let object = CodeObject::parse(&file).map_err(|_| "parse")?;

    let config = AddressConfig::default();
    let addresses = VirtualAllocator::new(BASE, 64 << 30, 2 << 20).map_err(|_| "addresses")?;
    let mut memory = DeviceMemory::for_cube(&config, addresses).map_err(|_| "memory")?;
    let mut device = SoftwareDevice::new(&config, 4096).map_err(|_| "device")?;
    let code =
        memory.deploy_code(&mut device, &object, &gpu, &[0, 5], resolve).map_err(|_| "deploy")?;
    let kernel = code.kernel(KERNEL).ok_or("kernel")?;

    // The image that is reported is what the second PE reads through its MMU.
    let (pe, mut context) = (code.shards().last().ok_or("shards")?.pa.pe, KernelContext::default());
    let tile =
        context.load(code.va_base(), &[object.image_size()], DType::U8).map_err(|_| "load")?;
    let read = device.run(pe, context.commands()).map_err(|_| "read back")?;
    report(code.va_base(), &kernel.descriptor, read.first().ok_or("read back")?);

    context.store(code.va_base(), tile);
    let fault = Error::Fault { va: code.va_base(), access: Access::Write };
    if device.run(pe, context.commands()).err() != Some(fault) {
        return Err("a write to constants must fault");
    }
    memory.release_code(&mut device, code).map_err(|_| "release")
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: [u8; HEAP_BYTES] = [0; HEAP_BYTES];
    // SAFETY: this runs once, before any allocation, and nothing else uses `MEMORY`.
    unsafe { HEAP.init(MEMORY.as_mut_ptr().expose_provenance(), HEAP_BYTES) };
    console::exit(deploy())
}
