//! Recording a kernel's transfers, by virtual address.

use alloc::vec::Vec;

use super::{DType, Result};

/// What a load brought into the PE, for a store to name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// How many loads came before its own.
    pub index: usize,
    /// Its size.
    pub nbytes: u64,
}

/// A transfer, with its address as the kernel gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// From memory into a new tile.
    DmaRead {
        /// The virtual address to read.
        src_addr: u64,
        /// How much.
        nbytes: u64,
    },
    /// From a tile to memory.
    DmaWrite {
        /// The virtual address to write.
        dst_addr: u64,
        /// What to write.
        tile: Tile,
    },
}

/// What a kernel runs against. It neither checks nor translates addresses: the device does.
///
/// The default is program 0 of 1.
#[derive(Clone, Debug)]
pub struct KernelContext {
    pe_id: u32,
    num_programs: u32,
    dispatch_cycles: u64,
    loads: usize,
    commands: Vec<Command>,
}

impl Default for KernelContext {
    fn default() -> Self {
        Self::new(0, 1, 0)
    }
}

impl KernelContext {
    /// For program `pe_id` of `num_programs`, where issuing a command costs `dispatch_cycles`.
    pub fn new(pe_id: u32, num_programs: u32, dispatch_cycles: u64) -> Self {
        Self { pe_id, num_programs, dispatch_cycles, loads: 0, commands: Vec::new() }
    }

    /// This program's position in the grid, which extends along axis 0 only.
    pub fn program_id(&self, axis: u32) -> u32 {
        if axis == 0 { self.pe_id } else { 0 }
    }

    /// The grid's extent.
    pub fn num_programs(&self, axis: u32) -> u32 {
        if axis == 0 { self.num_programs } else { 1 }
    }

    /// Records a read. It fails only if the shape is empty or its size overflows.
    pub fn load(&mut self, va: u64, shape: &[u64], dtype: DType) -> Result<Tile> {
        let tile = Tile { index: self.loads, nbytes: dtype.nbytes(shape)? };
        self.commands.push(Command::DmaRead { src_addr: va, nbytes: tile.nbytes });
        self.loads += 1;
        Ok(tile)
    }

    /// Records a write.
    pub fn store(&mut self, va: u64, tile: Tile) {
        self.commands.push(Command::DmaWrite { dst_addr: va, tile });
    }

    /// What was recorded, in order.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// What issuing those commands costs.
    pub fn cycles(&self) -> u64 {
        self.dispatch_cycles.saturating_mul(self.commands.len() as u64)
    }
}

/// Runs a kernel on `arguments`, and returns the commands in its context.
pub fn run_kernel<A>(
    kernel: impl FnOnce(&mut KernelContext, A) -> Result<()>,
    context: &mut KernelContext,
    arguments: A,
) -> Result<&[Command]> {
    kernel(context, arguments)?;
    Ok(context.commands())
}
