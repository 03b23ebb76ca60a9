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
