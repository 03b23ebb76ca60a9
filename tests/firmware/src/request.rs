//! The request that every image serves. The UEFI application and the host's check share this file.

/// The archive has code for this GPU only under its generic target.
pub const GPU: &str = "gfx1152";
/// The key of the one object.
pub const KEY: &str = "firmware#0";
/// The kernel in it.
pub const KERNEL: &str = "scale";
/// Above 4 GiB, so that an address cut to 32 bits changes the image.
pub const BASE: u64 = 0x1_0000_0000;
/// The launch's number of groups.
pub const GROUPS: [u32; 3] = [4, 3, 1];
/// The size of each.
pub const GROUP_SIZE: [u32; 3] = [64, 1, 1];
/// The kernel's pointer and count.
pub const ARGUMENTS: [&[u8]; 2] = [&0x3_0000_2000_u64.to_le_bytes(), &256_i32.to_le_bytes()];
/// Where the GPU sees the argument buffer.
pub const KERNARG_ADDRESS: u64 = 0x4_0000_3000;

/// The address of the one variable that the kernel takes from the firmware.
pub fn resolve(name: &str) -> Option<u64> {
    (name == "firmware_gain").then_some(0x2_0000_1000)
}
