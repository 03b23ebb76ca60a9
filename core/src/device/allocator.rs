//! The virtual allocator, and each PE's physical one.

use core::ops::Range;

use super::ranges::Ranges;
use super::{AddressConfig, Error, MemoryKind, PeId, PhysicalAddress, Result, power_of_two};

/// Hands out whole pages of the address space that all PEs share.
///
/// Allocating and freeing are logarithmic in the number of ranges, but for the first use of each
/// alignment, which indexes the free ranges for it.
#[derive(Clone, Debug)]
pub struct VirtualAllocator {
    ranges: Ranges,
    page_size: u64,
}

impl VirtualAllocator {
    /// Manages `size` bytes from `base`. Both are multiples of `page_size`, a power of two.
    pub fn new(base: u64, size: u64, page_size: u64) -> Result<Self> {
        if !(base | size).is_multiple_of(power_of_two(page_size)?) {
            return Err(Error::Config("the virtual range is not whole pages"));
        }
        let end = base.checked_add(size).ok_or(Error::Overflow)?;
        Ok(Self { ranges: Ranges::new(base..end), page_size })
    }

    /// Takes the lowest free pages that hold `size` bytes at a multiple of `alignment`.
    pub fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64> {
        let rounded = size.checked_next_multiple_of(self.page_size).ok_or(Error::Overflow)?;
        let alignment = power_of_two(alignment)?.max(self.page_size);
        self.ranges.allocate(rounded, alignment)?.ok_or(Error::OutOfAddresses(size))
    }

    /// Gives back the allocation that starts at `va`.
    pub fn free(&mut self, va: u64) -> Result<()> {
        self.ranges.free(va)
    }

    /// What is free, in ascending order.
    pub fn free_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges.free_ranges()
    }

    pub(super) fn is_allocated(&self, va: u64) -> bool {
        self.ranges.is_allocated(va)
    }
}

/// Hands out one PE's HBM, TCM and SRAM by the byte, at the cost of a [`VirtualAllocator`].
#[derive(Clone, Debug)]
pub struct PeMemAllocator {
    pe: PeId,
    hbm: Ranges,
    tcm: Ranges,
    sram: Ranges,
}

impl PeMemAllocator {
    /// Manages what [`AddressConfig::usable`] gives this PE.
    pub fn new(pe: PeId, config: &AddressConfig) -> Result<Self> {
        config.check()?;
        config.check_pe(pe)?;
        let [hbm, tcm, sram] = [MemoryKind::Hbm, MemoryKind::Tcm, MemoryKind::Sram]
            .map(|kind| Ranges::new(config.usable(kind)));
        Ok(Self { pe, hbm, tcm, sram })
    }

    /// Whose memory this is.
    pub fn pe(&self) -> PeId {
        self.pe
    }

    /// Takes the lowest free `size` bytes at a multiple of `alignment`.
    pub fn allocate(
        &mut self,
        kind: MemoryKind,
        size: u64,
        alignment: u64,
    ) -> Result<PhysicalAddress> {
        let (pe, offset) = (self.pe, self.ranges_mut(kind).allocate(size, alignment)?);
        let offset = offset.ok_or(Error::OutOfMemory { pe, kind, size })?;
        Ok(PhysicalAddress { pe, kind, offset })
    }

    /// Gives back the allocation that starts at `pa`.
    pub fn free(&mut self, pa: PhysicalAddress) -> Result<()> {
        if pa.pe != self.pe {
            return Err(Error::NotAllocated(pa.offset));
        }
        self.ranges_mut(pa.kind).free(pa.offset)
    }

    /// The free offsets of a memory, in ascending order.
    pub fn free_ranges(&self, kind: MemoryKind) -> impl Iterator<Item = Range<u64>> {
        self.ranges(kind).free_ranges()
    }

    pub(super) fn is_allocated(&self, pa: PhysicalAddress) -> bool {
        self.ranges(pa.kind).is_allocated(pa.offset)
    }

    fn ranges(&self, kind: MemoryKind) -> &Ranges {
        match kind {
            MemoryKind::Hbm => &self.hbm,
            MemoryKind::Tcm => &self.tcm,
            MemoryKind::Sram => &self.sram,
        }
    }

    fn ranges_mut(&mut self, kind: MemoryKind) -> &mut Ranges {
        match kind {
            MemoryKind::Hbm => &mut self.hbm,
            MemoryKind::Tcm => &mut self.tcm,
            MemoryKind::Sram => &mut self.sram,
        }
    }
}
