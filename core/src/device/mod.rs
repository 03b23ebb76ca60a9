//! Device memory: allocators, MMUs, and the tensors and code objects deployed through them.
//!
//! [`DeviceMemory`] decides where things go, and a [`Device`] maps and copies them.
//! [`SoftwareDevice`] is one that needs no hardware.
//!
//! ```
//! use kpack_core::device::*;
//!
//! let config = AddressConfig::default();
//! let addresses = VirtualAllocator::new(0x1_0000_0000, 64 << 30, 2 << 20)?;
//! let mut memory = DeviceMemory::for_cube(&config, addresses)?;
//! let mut device = SoftwareDevice::new(&config, 4096)?;
//!
//! let tensor = memory.deploy_tensor("W", &[2, 2], DType::U8, &Placement::ColumnWise(2))?;
//! tensor.map(&mut device)?;
//! tensor.upload(&mut device, &[1, 2, 3, 4])?;
//!
//! let mut context = KernelContext::default();
//! context.load(tensor.va_base(), &[4], DType::U8)?;
//! assert_eq!(device.run(PeId::default(), context.commands())?, [[1, 3, 2, 4]]);
//! memory.release_tensor(&mut device, tensor)?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # The machine
//!
//! The machine is a hierarchy. A rack contains systems in package (SIPs), each SIP contains cubes,
//! and each cube contains processing elements (PEs). `AddressConfig` gives their numbers and sizes.
//! A physical address is a PE, one of its memories and an offset.
//!
//! | Memory | A PE owns | By default |
//! |---|---|---|
//! | High-bandwidth memory (HBM) | One slice of its cube's HBM | 6 GiB |
//! | Tightly coupled memory (TCM) | Its own TCM, except for the scheduler's part at the start | 12 MiB |
//! | Static RAM (SRAM) | An equal share of its cube's SRAM | 4 MiB |
//!
//! `DeviceMemory` joins one `VirtualAllocator` with a `PeMemAllocator` for each PE. Both take the
//! lowest free range that fits the size and the alignment. Allocating, freeing, mapping and
//! translating are logarithmic in the number of ranges; only an allocator's first use of each
//! alignment visits them all. A mapping is one entry whatever its size. `cargo xtask bench device`
//! measures both claims.
//!
//! # Tensors
//!
//! 1. `deploy_tensor` takes one virtual range and HBM for each shard (`deploy_tensor_in` takes TCM
//!    or SRAM), and returns a handle that cannot change. It touches no memory management unit (MMU)
//!    and does not clear the memory.
//! 2. `map` sends the handle's `MmuMapMsg`s. Each PE that holds a shard can then reach the whole
//!    tensor.
//! 3. `upload` and `download` copy row-major bytes.
//! 4. `release_tensor` unmaps and frees. Dropping a handle frees nothing.
//!
//! | `Placement` | The virtual range holds |
//! |---|---|
//! | `RowWise(n)` | The row-major tensor, in equal runs of rows |
//! | `ColumnWise(n)` | Equal runs of columns, each packed, one after another |
//! | `Replicate(n)` | The row-major tensor; each PE sees its own copy |
//! | `Shards(list)` | The row-major tensor, in the parts or copies that you list |
//!
//! An uneven split is an error. A failed `deploy_tensor` or `map` changes nothing.
//!
//! # Code objects
//!
//! `deploy_code` reserves a virtual range, backs it on each PE that you name, relocates the image
//! once, maps it, uploads it and invalidates the instruction caches. `CodeHandle::kernel` gives the
//! address that a dispatch names, and `release_code` undoes it all. A failure at any step undoes
//! the earlier ones.
//!
//! Segments keep their permissions, rounded out to the device's pages. A page that segments share
//! gets the permissions of all of them, so pages larger than the linker's (4 KiB) can make code
//! writable. Whole pages between segments stay unmapped. The host needs a buffer the size of the
//! image.
//!
//! # Devices
//!
//! Implement `Device` for your hardware: a page size, map, unmap, read, write and cache
//! invalidation. The host's reads and writes go through a PE's MMU but ignore permissions. `unmap`
//! cannot fail, since the memory is reused afterwards: a driver that cannot reach an MMU must stop
//! or reset that PE.
//!
//! A kernel written against `KernelContext` records DMA commands by virtual address, unchecked.
//! `SoftwareDevice::run` runs them through a PE's MMU and stops at the first fault, which carries
//! the address. It executes no GPU instructions. It stores only the 1 KiB blocks that have held
//! something other than zeros, so a microcontroller can model 48 GiB.
//!
//! Addresses and sizes are 64 bits everywhere. A buffer that the host cannot address or allocate is
//! `Error::HostMemory`. Running out of heap for bookkeeping ends in Rust's allocation error
//! handler.

mod address;
mod allocator;
mod code;
mod context;
mod error;
mod gaps;
mod memory;
mod mmu;
mod names;
mod placement;
mod ranges;
mod sizes;
mod software;
mod tensor;

pub use address::{AddressConfig, PhysicalAddress};
pub use allocator::{PeMemAllocator, VirtualAllocator};
pub use code::{CodeHandle, DeployedKernel};
pub use context::{Command, KernelContext, Tile, run_kernel};
use error::Result;
pub use error::{DeployError, Error};
pub use memory::{DeviceMemory, Shard};
pub use mmu::{Mapping, MmuMapMsg, PeMmu, Permissions};
pub use names::{Access, MemoryKind, PeId};
pub use placement::{DType, Placement, ShardSpec};
use sizes::{power_of_two, zeroed};
pub use software::SoftwareDevice;
pub use tensor::{Tensor, TensorHandle};

/// What deployment needs from an accelerator. A driver reports its own failures as
/// [`Error::Device`].
pub trait Device {
    /// The MMUs' page size, a power of two.
    fn page_size(&self) -> u64;

    /// Adds one mapping to one PE's MMU. A failure must change nothing.
    fn map(&mut self, message: &MmuMapMsg) -> Result<()>;

    /// Removes the mapping that starts at `va`, if there is one.
    ///
    /// This cannot fail, because the memory is reused afterwards: a driver that cannot reach the
    /// MMU must stop or reset that PE.
    fn unmap(&mut self, pe: PeId, va: u64);

    /// Copies from the host through a PE's MMU. Permissions bind kernels, not the host.
    fn write(&mut self, pe: PeId, va: u64, bytes: &[u8]) -> Result<()>;

    /// Copies to the host through a PE's MMU.
    fn read(&mut self, pe: PeId, va: u64, bytes: &mut [u8]) -> Result<()>;

    /// Makes a PE forget the instructions that it has cached. Called after code is uploaded.
    fn invalidate_instruction_cache(&mut self, pe: PeId) -> Result<()>;
}
