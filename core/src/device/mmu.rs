//! One PE's translation from virtual to physical addresses.

use alloc::collections::BTreeMap;

use super::{Access, Error, PeId, PhysicalAddress, Result, power_of_two};

/// The accesses that a mapping allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permissions {
    /// Loads.
    pub read: bool,
    /// Stores.
    pub write: bool,
    /// Instruction fetches.
    pub execute: bool,
}

impl Permissions {
    /// What a tensor gets.
    pub const READ_WRITE: Self = Self { read: true, write: true, execute: false };

    /// Whether this access is among them.
    pub fn allow(self, access: Access) -> bool {
        match access {
            Access::Read => self.read,
            Access::Write => self.write,
            Access::Execute => self.execute,
        }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            read: self.read || other.read,
            write: self.write || other.write,
            execute: self.execute || other.execute,
        }
    }
}

/// A virtual range and the memory behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first virtual address.
    pub va: u64,
    /// Its first physical address, which may belong to another PE.
    pub pa: PhysicalAddress,
    /// Its bytes, which need not be whole pages.
    pub size: u64,
    /// What kernels may do with it.
    pub permissions: Permissions,
}

/// Asks a PE's MMU to add a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MmuMapMsg {
    /// The PE whose MMU receives it.
    pub pe: PeId,
    /// The mapping to add.
    pub mapping: Mapping,
}

/// An MMU that keeps one entry for each mapping, however many pages that covers.
#[derive(Clone, Debug)]
pub struct PeMmu {
    page_size: u64,
    entries: BTreeMap<u64, Mapping>,
}

impl PeMmu {
    /// An MMU with no mappings. `page_size` is a power of two.
    pub fn new(page_size: u64) -> Result<Self> {
        Ok(Self { page_size: power_of_two(page_size)?, entries: BTreeMap::new() })
    }

    /// What the segments of a code object are rounded to.
    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    /// How many mappings it holds.
    pub fn num_entries(&self) -> usize {
        self.entries.len()
    }

    /// Adds a mapping, unless it overlaps another.
    pub fn map(&mut self, mapping: Mapping) -> Result<()> {
        if mapping.size == 0 {
            return Err(Error::ZeroSize);
        }
        mapping.pa.offset.checked_add(mapping.size).ok_or(Error::Overflow)?;
        let end = mapping.va.checked_add(mapping.size).ok_or(Error::Overflow)?;
        let below = self.entries.range(..end).next_back();
        if below.is_some_and(|(va, other)| va + other.size > mapping.va) {
            return Err(Error::Overlap(mapping.va));
        }
        self.entries.insert(mapping.va, mapping);
        Ok(())
    }

    /// Removes the mapping that starts at `va`.
    pub fn unmap(&mut self, va: u64) -> Result<Mapping> {
        self.entries.remove(&va).ok_or(Error::NotMapped(va))
    }

    /// The physical address of `va`, or a fault.
    pub fn translate(&self, va: u64, access: Access) -> Result<PhysicalAddress> {
        let rest = self.rest_from(va).filter(|rest| rest.permissions.allow(access));
        rest.map(|rest| rest.pa).ok_or(Error::Fault { va, access })
    }

    /// The mapping that holds `va`, cut to start there.
    pub(super) fn rest_from(&self, va: u64) -> Option<Mapping> {
        let (start, mapping) = self.entries.range(..=va).next_back()?;
        let skipped = va - start;
        let size = mapping.size.checked_sub(skipped).filter(|size| *size > 0)?;
        Some(Mapping { va, pa: mapping.pa.plus(skipped), size, ..*mapping })
    }
}
