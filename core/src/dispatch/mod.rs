//! Launching a kernel: its argument buffer and its AQL packet.
//!
//! Nothing here allocates or panics. The caller owns the queue and the memory.
//!
//! ```
//! use kpack_core::code_object::CodeObject;
//! use kpack_core::dispatch::{self, Launch};
//!
//! # let file = include_bytes!("../../../test_assets/hip/firmware_gfx1100.hsaco");
//! # let (base, values, buffer_address) = (0x10_0000, 0x20_0000_u64, 0x30_0000);
//! let object = CodeObject::parse(file)?;
//! let kernel = object.metadata()?.kernels().find(|it| it.name == "scale").unwrap();
//! let address = base + object.descriptor(kernel.symbol)?.offset;
//!
//! let launch = Launch::new([4, 1, 1], [64, 1, 1]);
//! let arguments = [&values.to_le_bytes()[..], &256_i32.to_le_bytes()];
//! let mut buffer = [0; 512];
//! let packet =
//!     dispatch::prepare(&kernel, address, &launch, arguments, &mut buffer, buffer_address)?;
//!
//! assert_eq!(packet[12..16], 256_u32.to_le_bytes());
//! assert_eq!(buffer[..8], values.to_le_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arguments;
mod error;
mod hidden;
mod launch;
mod packet;

pub use error::{Error, Service};
pub use launch::{Launch, Services};
pub use packet::PACKET_SIZE;

use crate::code_object::Kernel;

const DESCRIPTOR_ALIGNMENT: u64 = 64;
/// HSA asks for this much, whatever the kernel states.
const MIN_BUFFER_ALIGNMENT: u32 = 16;

/// Fills a kernel's argument buffer, and returns the packet that launches it.
///
/// `kernel_object` is the address of the kernel's descriptor on the GPU. `arguments` has the bytes
/// of each argument that is not hidden, in order. For an OpenCL `local` pointer, those are the
/// number of LDS bytes to set aside, as an integer of the pointer's size.
///
/// The GPU sees `buffer` at `buffer_address`, which must be a multiple of 16 and of the kernel's
/// `kernarg_alignment`. Its first `kernarg_size` bytes are written, with zeros between the
/// arguments. After an error they are unspecified.
///
/// The packet waits for those before it, and has system-wide acquire and release fences. Copy its
/// last 60 bytes into the queue first, and then store its first four at once, with release order.
pub fn prepare<'kernel, 'value>(
    kernel: &Kernel<'kernel>,
    kernel_object: u64,
    launch: &Launch,
    arguments: impl IntoIterator<Item = &'value [u8]>,
    buffer: &mut [u8],
    buffer_address: u64,
) -> Result<[u8; PACKET_SIZE], Error<'kernel>> {
    let mut arguments = arguments.into_iter();
    prepare_from(kernel, kernel_object, launch, &mut || arguments.next(), buffer, buffer_address)
}

// One copy for all iterators keeps firmware small.
fn prepare_from<'kernel, 'value>(
    kernel: &Kernel<'kernel>,
    kernel_object: u64,
    launch: &Launch,
    next_value: &mut dyn FnMut() -> Option<&'value [u8]>,
    buffer: &mut [u8],
    buffer_address: u64,
) -> Result<[u8; PACKET_SIZE], Error<'kernel>> {
    if !kernel_object.is_multiple_of(DESCRIPTOR_ALIGNMENT) {
        return Err(Error::MisalignedKernel);
    }
    launch.check_group(kernel)?;
    let grid = launch.work_items(kernel)?;
    let scratch = launch.scratch_size(kernel)?;
    let buffer = usable_part(kernel, buffer, buffer_address)?;
    let lds = arguments::write(kernel, launch, next_value, buffer)?;
    Ok(packet::Fields { launch, grid, scratch, lds, kernel_object, buffer_address }.encode())
}

fn usable_part<'buffer>(
    kernel: &Kernel<'_>,
    buffer: &'buffer mut [u8],
    address: u64,
) -> Result<&'buffer mut [u8], Error<'static>> {
    let alignment = kernel.kernarg_alignment.max(MIN_BUFFER_ALIGNMENT);
    if !alignment.is_power_of_two() {
        return Err(Error::Damaged("argument alignment"));
    }
    if address as u32 & (alignment - 1) != 0 {
        return Err(Error::MisalignedBuffer(alignment));
    }
    let needed = kernel.kernarg_size;
    if address.checked_add(needed.into()).is_none() {
        return Err(Error::BufferTooHigh);
    }
    buffer.get_mut(..needed as usize).ok_or(Error::BufferTooSmall { needed })
}
