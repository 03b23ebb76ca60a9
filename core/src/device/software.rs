//! A device made of the host's heap.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::vec::Vec;

use super::{
    Access, AddressConfig, Command, Device, Error, Mapping, MmuMapMsg, PeId, PeMmu,
    PhysicalAddress, Result, zeroed,
};

/// Memory is kept in pieces of this size, small enough for a microcontroller's heap.
const CHUNK: u64 = 1024;

/// Runs DMA commands through an MMU for each PE. It does not execute instructions.
///
/// Memory starts as zeros, and only what has been set to something else takes heap.
#[derive(Debug)]
pub struct SoftwareDevice {
    config: AddressConfig,
    /// Stands for the MMU of each PE that has never mapped anything.
    blank: PeMmu,
    mmus: BTreeMap<PeId, PeMmu>,
    chunks: BTreeMap<PhysicalAddress, Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Master {
    Host,
    Kernel,
}

impl SoftwareDevice {
    /// A device with nothing mapped, whose MMUs have pages of `page_size`.
    pub fn new(config: &AddressConfig, page_size: u64) -> Result<Self> {
        config.check()?;
        let blank = PeMmu::new(page_size)?;
        Ok(Self { config: *config, blank, mmus: BTreeMap::new(), chunks: BTreeMap::new() })
    }

    /// A PE's MMU.
    pub fn mmu(&self, pe: PeId) -> Result<&PeMmu> {
        self.config.check_pe(pe)?;
        Ok(self.mmus.get(&pe).unwrap_or(&self.blank))
    }

    /// The heap that holds the memories' contents.
    pub fn resident_bytes(&self) -> u64 {
        self.chunks.len() as u64 * CHUNK
    }

    /// Runs a kernel's commands on a PE, and returns the tiles that they loaded.
    ///
    /// The first fault ends the run. The command that faults has no effect; earlier ones stand.
    pub fn run(&mut self, pe: PeId, commands: &[Command]) -> Result<Vec<Vec<u8>>> {
        let mut tiles = Vec::new();
        for command in commands {
            match *command {
                Command::DmaRead { src_addr, nbytes } => {
                    let route = self.route(Master::Kernel, pe, src_addr, nbytes, Access::Read)?;
                    let mut tile = zeroed(nbytes)?;
                    self.fetch(&route, &mut tile);
                    tiles.push(tile);
                }
                Command::DmaWrite { dst_addr, tile } => {
                    let bytes = tiles.get(tile.index).filter(|it| it.len() as u64 == tile.nbytes);
                    let bytes = bytes.ok_or(Error::UnknownTile)?;
                    let route =
                        self.route(Master::Kernel, pe, dst_addr, tile.nbytes, Access::Write)?;
                    self.store(&route, bytes)?;
                }
            }
        }
        Ok(tiles)
    }

    /// Translates a whole transfer, split at the edges of mappings.
    fn route(
        &self,
        master: Master,
        pe: PeId,
        mut va: u64,
        mut size: u64,
        access: Access,
    ) -> Result<Vec<Mapping>> {
        let (mmu, mut route) = (self.mmu(pe)?, Vec::new());
        let is_allowed = |it: &Mapping| master == Master::Host || it.permissions.allow(access);
        while size > 0 {
            let mut leg =
                mmu.rest_from(va).filter(is_allowed).ok_or(Error::Fault { va, access })?;
            leg.size = leg.size.min(size);
            (va, size) = (va + leg.size, size - leg.size);
            route.push(leg);
        }
        Ok(route)
    }

    fn fetch(&self, route: &[Mapping], mut bytes: &mut [u8]) {
        for (chunk, within) in pieces(route) {
            let Some(to) = bytes.split_off_mut(..within.len()) else { return };
            match self.chunks.get(&chunk).and_then(|chunk| chunk.get(within)) {
                Some(from) => to.copy_from_slice(from),
                None => to.fill(0),
            }
        }
    }

    fn store(&mut self, route: &[Mapping], mut bytes: &[u8]) -> Result<()> {
        for (chunk, within) in pieces(route) {
            let Some(from) = bytes.split_off(..within.len()) else { break };
            let chunk = match self.chunks.entry(chunk) {
                Entry::Occupied(chunk) => chunk.into_mut(),
                Entry::Vacant(_) if from.iter().all(|byte| *byte == 0) => continue,
                Entry::Vacant(chunk) => chunk.insert(zeroed(CHUNK)?),
            };
            if let Some(to) = chunk.get_mut(within) {
                to.copy_from_slice(from);
            }
        }
        Ok(())
    }
}

/// Each chunk that a route touches, and which of its bytes.
fn pieces(route: &[Mapping]) -> impl Iterator<Item = (PhysicalAddress, core::ops::Range<usize>)> {
    route.iter().flat_map(|leg| {
        let (start, end) = (leg.pa.offset, leg.pa.offset + leg.size);
        (start / CHUNK..end.div_ceil(CHUNK)).map(move |number| {
            let offset = number * CHUNK;
            let within = start.saturating_sub(offset) as usize..(end - offset).min(CHUNK) as usize;
            (PhysicalAddress { offset, ..leg.pa }, within)
        })
    })
}

impl Device for SoftwareDevice {
    fn page_size(&self) -> u64 {
        self.blank.page_size()
    }

    fn map(&mut self, &MmuMapMsg { pe, mapping }: &MmuMapMsg) -> Result<()> {
        self.config.check_pe(pe)?;
        self.config.check_pe(mapping.pa.pe)?;
        let end = mapping.pa.offset.checked_add(mapping.size).ok_or(Error::Overflow)?;
        if end > self.config.usable(mapping.pa.kind).end {
            return Err(Error::OutsideMemory(mapping.pa.offset));
        }
        self.mmus.entry(pe).or_insert_with(|| self.blank.clone()).map(mapping)
    }

    fn unmap(&mut self, pe: PeId, va: u64) {
        if let Some(mmu) = self.mmus.get_mut(&pe) {
            // What is not mapped needs no unmapping.
            let _ = mmu.unmap(va);
        }
    }

    fn write(&mut self, pe: PeId, va: u64, bytes: &[u8]) -> Result<()> {
        let route = self.route(Master::Host, pe, va, bytes.len() as u64, Access::Write)?;
        self.store(&route, bytes)
    }

    fn read(&mut self, pe: PeId, va: u64, bytes: &mut [u8]) -> Result<()> {
        let route = self.route(Master::Host, pe, va, bytes.len() as u64, Access::Read)?;
        self.fetch(&route, bytes);
        Ok(())
    }

    /// There is no cache, so this only checks the PE.
    fn invalidate_instruction_cache(&mut self, pe: PeId) -> Result<()> {
        self.config.check_pe(pe)
    }
}
