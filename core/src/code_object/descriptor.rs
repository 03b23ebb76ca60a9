//! The 64 bytes that a dispatch names to start a kernel.

use super::elf::quad;

/// A kernel descriptor. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor {
    /// Its own place in the image. The base plus this is the kernel object of a dispatch.
    pub offset: u64,
    /// The place of the kernel's first instruction in the image.
    pub entry: u64,
    /// Fixed LDS per work-group.
    pub group_size: u32,
    /// Fixed scratch per work-item.
    pub private_size: u32,
    /// The size of the arguments. It may be 0 for unstated; the metadata always has it.
    pub kernarg_size: u32,
    /// `compute_pgm_rsrc1`.
    pub rsrc1: u32,
    /// `compute_pgm_rsrc2`.
    pub rsrc2: u32,
    /// `compute_pgm_rsrc3`.
    pub rsrc3: u32,
    /// `kernel_code_properties`. Bits 0 to 6 ask for SGPRs with the private buffer, dispatch
    /// pointer, queue pointer, kernarg pointer, dispatch id, flat scratch and private size.
    pub properties: u16,
    /// How many dwords of the arguments are preloaded into SGPRs.
    pub preload_length: u16,
    /// The first of those dwords.
    pub preload_offset: u16,
}

impl Descriptor {
    pub(super) const SIZE: usize = 64;

    pub(super) fn new(offset: u64, bytes: &[u8; Self::SIZE]) -> Self {
        let word = |at: usize| (quad(bytes, at / 8) >> (at % 8 * 8)) as u32;
        let preload = (word(56) >> 16) as u16;
        Self {
            offset,
            entry: offset.wrapping_add(quad(bytes, 2)),
            group_size: word(0),
            private_size: word(4),
            kernarg_size: word(8),
            rsrc3: word(44),
            rsrc1: word(48),
            rsrc2: word(52),
            properties: word(56) as u16,
            preload_length: preload & 0x7f,
            preload_offset: preload >> 7,
        }
    }

    /// Whether wavefronts have 32 work-items, not 64.
    pub fn is_wave32(&self) -> bool {
        self.properties & 1 << 10 != 0
    }

    /// Whether the kernel needs more scratch than `private_size`.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
