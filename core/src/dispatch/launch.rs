//! What the caller chooses about a launch, and whether it suits a kernel.

use super::{Error, Service};
use crate::code_object::Kernel;

/// No AMD GPU runs a larger group.
const MAX_GROUP_SIZE: u32 = 1024;

/// A grid of whole groups, and what its kernel may use.
///
/// ```
/// let mut launch = kpack_core::dispatch::Launch::new([16, 16, 1], [8, 8, 1]);
/// launch.dynamic_lds = 1024;
/// launch.services.heap = Some(0x4000_0000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The number of groups along x, y and z: HIP's `gridDim`.
    pub groups: [u32; 3],
    /// The work-items of a group along x, y and z: HIP's `blockDim`.
    pub group_size: [u32; 3],
    /// What OpenCL's `get_work_dim` returns. It starts as 3, which HIP states for every grid.
    pub dimensions: u8,
    /// The LDS bytes that each group gets after the kernel's fixed ones. It starts as 0.
    pub dynamic_lds: u32,
    /// The LDS bytes that the GPU can give a group. It starts as 64 KiB.
    pub lds_limit: u32,
    /// The handle of the signal that is decremented at the end. It starts as 0, for none.
    pub completion_signal: u64,
    /// What the launcher supplies. It starts empty.
    pub services: Services,
}

/// What a launcher supplies to the kernels that need it. Addresses are the GPU's.
///
/// A compiler lists a hidden pointer whenever it cannot prove it unused, as at `-O0`. `Some(0)`
/// launches such a kernel with a null pointer.
///
/// ```
/// let mut services = kpack_core::dispatch::Services::default();
/// services.scratch = 4096;
/// services.hostcall = Some(0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Services {
    /// For `hidden_printf_buffer`.
    pub printf: Option<u64>,
    /// For `hidden_hostcall_buffer`, through which HIP's `printf` and `assert` work.
    pub hostcall: Option<u64>,
    /// For `hidden_heap_v1`.
    pub heap: Option<u64>,
    /// For `hidden_queue_ptr`: the `hsa_queue_t` that gets the packet.
    pub queue: Option<u64>,
    /// For `hidden_default_queue`.
    pub default_queue: Option<u64>,
    /// For `hidden_completion_action`.
    pub completion_action: Option<u64>,
    /// For `hidden_multigrid_sync_arg`. Null tells a kernel that its launch is not cooperative.
    pub multigrid_sync: u64,
    /// For `hidden_private_base` on gfx8: the high half of the scratch aperture's address.
    pub private_base: Option<u32>,
    /// For `hidden_shared_base` on gfx8: the high half of the LDS aperture's address.
    pub shared_base: Option<u32>,
    /// The most scratch bytes that the queue can give each work-item, or 0 if it has none.
    pub scratch: u32,
    /// The scratch bytes for each work-item of a kernel with a dynamic stack, or 0 to refuse such
    /// kernels. As in HIP, this includes the fixed part, and is raised to it.
    pub dynamic_stack: u32,
}

impl Launch {
    /// This many groups of this size. An unused dimension is 1 in both.
    pub fn new(groups: [u32; 3], group_size: [u32; 3]) -> Self {
        Self {
            groups,
            group_size,
            dimensions: 3,
            dynamic_lds: 0,
            lds_limit: 64 << 10,
            completion_signal: 0,
            services: Services::default(),
        }
    }

    pub(super) fn check_group(&self, kernel: &Kernel<'_>) -> Result<(), Error<'static>> {
        // In the metadata, zeros stand for no constraint.
        if let Some(required @ [1..=u32::MAX, _, _]) = kernel.required_workgroup_size
            && required != self.group_size
        {
            return Err(Error::RequiredGroupSize(required));
        }
        let limit = match kernel.max_workgroup_size {
            stated @ 1..MAX_GROUP_SIZE => stated,
            _ => MAX_GROUP_SIZE,
        };
        let [x, y, z] = self.group_size;
        if x.saturating_mul(y).saturating_mul(z) > limit {
            return Err(Error::GroupTooLarge { limit });
        }
        Ok(())
    }

    /// The grid's size as a packet states it.
    pub(super) fn work_items(&self, kernel: &Kernel<'_>) -> Result<[u32; 3], Error<'static>> {
        if kernel.has_short_grid && self.groups[1].max(self.groups[2]) > 1 << 16 {
            return Err(Error::GridTooLarge);
        }
        let mut grid = self.groups;
        for (items, size) in grid.iter_mut().zip(&self.group_size) {
            *items = items.checked_mul(*size).ok_or(Error::GridTooLarge)?;
            if *items == 0 {
                return Err(Error::EmptyGrid);
            }
        }
        match (self.dimensions, grid) {
            (1, [_, 1, 1]) | (2, [_, _, 1]) | (3, _) => Ok(grid),
            _ => Err(Error::Dimensions(self.dimensions)),
        }
    }

    /// The scratch bytes of each work-item.
    pub(super) fn scratch_size(&self, kernel: &Kernel<'_>) -> Result<u32, Error<'static>> {
        let needed = match (kernel.uses_dynamic_stack, self.services.dynamic_stack) {
            (false, _) => kernel.private_size,
            (true, 0) => return Err(Error::MissingService(Service::DynamicStack)),
            (true, stack) => kernel.private_size.max(stack),
        };
        match self.services.scratch {
            supplied if needed <= supplied => Ok(needed),
            0 => Err(Error::MissingService(Service::Scratch)),
            _ => Err(Error::ScratchTooSmall { needed }),
        }
    }
}
