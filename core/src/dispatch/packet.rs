//! The bytes of an AQL kernel dispatch packet.

use super::Launch;

/// The size of an AQL packet.
pub const PACKET_SIZE: usize = 64;

const KERNEL_DISPATCH: u32 = 2;
const BARRIER: u32 = 1 << 8;
const ACQUIRE_SYSTEM: u32 = 2 << 9;
const RELEASE_SYSTEM: u32 = 2 << 11;
const HEADER: u32 = KERNEL_DISPATCH | BARRIER | ACQUIRE_SYSTEM | RELEASE_SYSTEM;

/// What a packet states. The launch has been checked, so a group's sizes fit 16 bits.
pub(super) struct Fields<'a> {
    pub launch: &'a Launch,
    pub grid: [u32; 3],
    pub scratch: u32,
    pub lds: u32,
    pub kernel_object: u64,
    pub buffer_address: u64,
}

impl Fields<'_> {
    pub(super) fn encode(&self) -> [u8; PACKET_SIZE] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let [group_x, group_y, group_z] = self.launch.group_size;
        let [grid_x, grid_y, grid_z] = self.grid;
        let quads = [
            pair(HEADER | u32::from(self.launch.dimensions) << 16, group_x | group_y << 16),
            pair(group_z, grid_x),
            pair(grid_y, grid_z),
            pair(self.scratch, self.lds),
            self.kernel_object,
            self.buffer_address,
            0,
            self.launch.completion_signal,
        ];
        let mut packet = [0; PACKET_SIZE];
        for (bytes, quad) in packet.as_chunks_mut().0.iter_mut().zip(&quads) {
            *bytes = quad.to_le_bytes();
        }
        packet
    }
}
