//! The shape of the machine, and physical addresses in it.

use core::ops::Range;

use super::{Error, MemoryKind, PeId, Result};

/// How many PEs a rack has, and how much memory. Change the fields of the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddressConfig {
    /// SIPs (packages) in a rack: 2.
    pub sip_count: u32,
    /// Cubes in a SIP: 16.
    pub cubes_per_sip: u32,
    /// PEs in a cube: 8.
    pub pes_per_cube: u32,
    /// A cube's HBM: 48 GiB.
    pub hbm_bytes_per_cube: u64,
    /// Equal slices of that HBM, of which each PE owns one: 8.
    pub hbm_slices_per_cube: u32,
    /// A PE's scratch memory: 16 MiB.
    pub tcm_bytes_per_pe: u64,
    /// The start of the TCM, which is never handed out: 4 MiB.
    pub tcm_scheduler_reserved_bytes: u64,
    /// A cube's SRAM, of which each PE owns an equal share: 32 MiB.
    pub sram_bytes_per_cube: u64,
}

impl Default for AddressConfig {
    fn default() -> Self {
        Self {
            sip_count: 2,
            cubes_per_sip: 16,
            pes_per_cube: 8,
            hbm_bytes_per_cube: 48 << 30,
            hbm_slices_per_cube: 8,
            tcm_bytes_per_pe: 16 << 20,
            tcm_scheduler_reserved_bytes: 4 << 20,
            sram_bytes_per_cube: 32 << 20,
        }
    }
}

impl AddressConfig {
    /// The offsets that one PE may allocate in a memory.
    pub fn usable(&self, kind: MemoryKind) -> Range<u64> {
        let share = |bytes: u64, parts: u32| bytes.checked_div(parts.into()).unwrap_or(0);
        match kind {
            MemoryKind::Hbm => 0..share(self.hbm_bytes_per_cube, self.hbm_slices_per_cube),
            MemoryKind::Tcm => self.tcm_scheduler_reserved_bytes..self.tcm_bytes_per_pe,
            MemoryKind::Sram => 0..share(self.sram_bytes_per_cube, self.pes_per_cube),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if [self.sip_count, self.cubes_per_sip, self.pes_per_cube].contains(&0) {
            Err(Error::Config("there are no PEs"))
        } else if self.hbm_slices_per_cube < self.pes_per_cube {
            Err(Error::Config("there are fewer HBM slices than PEs"))
        } else if self.tcm_scheduler_reserved_bytes > self.tcm_bytes_per_pe {
            Err(Error::Config("more TCM is reserved than there is"))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_pe(&self, id: PeId) -> Result<()> {
        let exists =
            id.sip < self.sip_count && id.cube < self.cubes_per_sip && id.pe < self.pes_per_cube;
        if exists { Ok(()) } else { Err(Error::NoPe(id)) }
    }
}

/// A byte of device memory. How that is spelled on a bus is the driver's business.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PhysicalAddress {
    /// The PE that owns it.
    pub pe: PeId,
    /// Which of that PE's memories.
    pub kind: MemoryKind,
    /// From the start of the PE's part of that memory.
    pub offset: u64,
}

impl PhysicalAddress {
    /// For distances inside a range whose end is known to fit.
    pub(super) fn plus(self, distance: u64) -> Self {
        Self { offset: self.offset + distance, ..self }
    }
}
