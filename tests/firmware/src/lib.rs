//! What the images share: their request, their archives, and reporting to the host by semihosting.

#![no_std]

pub mod console;
pub mod request;
pub mod stack;

use kpack_core::code_object::Descriptor;

/// A file of `test_assets/archives`, in flash.
#[macro_export]
macro_rules! archive {
    ($name:literal) => {{
        const FILE: &[u8] = include_bytes!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../test_assets/archives/",
            $name
        ));
        // SAFETY: `memory.x` puts this section in flash, and nothing writes to it.
        #[unsafe(link_section = ".archives")]
        static BYTES: [u8; FILE.len()] = *FILE.first_chunk().unwrap();
        // Hidden from the optimizer, which could otherwise do the parsing at compile time.
        core::hint::black_box(&BYTES[..])
    }};
}

/// Prints the kernel's descriptor and the checksum of its image.
pub fn report(base: u64, descriptor: &Descriptor, image: &[u8]) {
    console::value("kernel_object", base.wrapping_add(descriptor.offset));
    console::value("entry", base.wrapping_add(descriptor.entry));
    console::value("group_size", descriptor.group_size.into());
    console::value("private_size", descriptor.private_size.into());
    console::value("kernarg_size", descriptor.kernarg_size.into());
    console::value("rsrc1", descriptor.rsrc1.into());
    console::value("rsrc2", descriptor.rsrc2.into());
    console::value("image_checksum", kpack_core::archive::checksum(image).into());
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(feature = "no-panic")]
    {
        // SAFETY: nothing defines it, so the image links only if this call is optimized away.
        unsafe extern "C" {
            safe fn the_loader_can_panic();
        }
        the_loader_can_panic();
    }
    console::exit(Err("panic"))
}
