//! The steps that tensors and code objects share: reserve, back, map and give back.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{
    AddressConfig, Device, Error, MemoryKind, MmuMapMsg, PeId, PeMemAllocator, PhysicalAddress,
    Result, ShardSpec, VirtualAllocator,
};

/// The memory behind a part of a virtual range. Its virtual address is its handle's base plus
/// `offset_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Where it lies: rack, SIP, cube, PE, memory and offset.
    pub pa: PhysicalAddress,
    /// Its size.
    pub nbytes: u64,
    /// From the handle's base.
    pub offset_bytes: u64,
}

/// A virtual range with its backing.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub base: u64,
    pub shards: Vec<Shard>,
}

/// What a region needs.
pub(super) struct Request<'a> {
    pub size: u64,
    pub va_alignment: u64,
    pub pa_alignment: u64,
    pub kind: MemoryKind,
    pub shards: &'a [ShardSpec],
}

/// The allocators that tensors and code objects are deployed through.
#[derive(Debug)]
pub struct DeviceMemory {
    addresses: VirtualAllocator,
    allocators: Vec<PeMemAllocator>,
    index_of: BTreeMap<PeId, usize>,
}

impl DeviceMemory {
    /// Joins allocators of different PEs. A PE's index is its position among them.
    pub fn new(addresses: VirtualAllocator, allocators: Vec<PeMemAllocator>) -> Result<Self> {
        let mut index_of = BTreeMap::new();
        for (index, allocator) in allocators.iter().enumerate() {
            if index_of.insert(allocator.pe(), index).is_some() {
                return Err(Error::Config("a PE has two allocators"));
            }
        }
        Ok(Self { addresses, allocators, index_of })
    }

    /// The memory of all PEs in the first cube.
    pub fn for_cube(config: &AddressConfig, addresses: VirtualAllocator) -> Result<Self> {
        config.check()?;
        let allocator = |pe| PeMemAllocator::new(PeId::in_first_cube(pe), config);
        Self::new(addresses, (0..config.pes_per_cube).map(allocator).collect::<Result<_>>()?)
    }

    /// The virtual allocator.
    pub fn addresses(&self) -> &VirtualAllocator {
        &self.addresses
    }

    /// The physical allocators, by PE index.
    pub fn allocators(&self) -> &[PeMemAllocator] {
        &self.allocators
    }

    /// Takes a virtual range and all of its backing, or nothing.
    pub(super) fn reserve(&mut self, request: &Request<'_>) -> Result<Region> {
        let base = self.addresses.allocate(request.size, request.va_alignment)?;
        let mut region = Region { base, shards: Vec::new() };
        for &ShardSpec { pe_index, offset_bytes, nbytes } in request.shards {
            let allocator = self.allocators.get_mut(pe_index as usize);
            let pa = allocator
                .ok_or(Error::NoAllocator(pe_index))
                .and_then(|it| it.allocate(request.kind, nbytes, request.pa_alignment));
            match pa {
                Ok(pa) => region.shards.push(Shard { pa, nbytes, offset_bytes }),
                Err(error) => return self.free(&region).and(Err(error)),
            }
        }
        Ok(region)
    }

    /// Unmaps and then frees a region. One that is not allocated here is left alone.
    pub(super) fn release(
        &mut self,
        device: &mut (impl Device + ?Sized),
        region: &Region,
        messages: impl Iterator<Item = MmuMapMsg>,
    ) -> Result<()> {
        let is_ours = |shard: &Shard| {
            let allocator = self.index_of.get(&shard.pa.pe).and_then(|at| self.allocators.get(*at));
            allocator.is_some_and(|it| it.is_allocated(shard.pa))
        };
        let is_backed = !region.shards.is_empty() && region.shards.iter().all(is_ours);
        if !is_backed || !self.addresses.is_allocated(region.base) {
            return Err(Error::NotAllocated(region.base));
        }
        unmap_all(device, messages);
        self.free(region)
    }

    pub(super) fn free(&mut self, region: &Region) -> Result<()> {
        for Shard { pa, .. } in &region.shards {
            let allocator = self.index_of.get(&pa.pe).and_then(|at| self.allocators.get_mut(*at));
            allocator.ok_or(Error::NoPe(pa.pe))?.free(*pa)?;
        }
        self.addresses.free(region.base)
    }
}

/// Sends every message, or takes back those that were sent.
pub(super) fn map_all(
    device: &mut (impl Device + ?Sized),
    messages: impl Iterator<Item = MmuMapMsg> + Clone,
) -> Result<()> {
    for (sent, message) in messages.clone().enumerate() {
        if let Err(error) = device.map(&message) {
            unmap_all(device, messages.take(sent));
            return Err(error);
        }
    }
    Ok(())
}

pub(super) fn unmap_all(
    device: &mut (impl Device + ?Sized),
    messages: impl Iterator<Item = MmuMapMsg>,
) {
    messages.for_each(|message| device.unmap(message.pe, message.mapping.va));
}
