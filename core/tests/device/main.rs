//! Device memory, from the allocators to a deployed kernel.

mod allocators;
mod code;
mod dma;
mod failures;
mod tensors;

use std::ops::Range;

use kpack_core::device::*;
use proptest::test_runner::{Config, RngSeed};

const BASE: u64 = 0x1_0000_0000;
const VA_PAGE: u64 = 2 << 20;
const W: [u64; 2] = [1024, 512];
const KINDS: [MemoryKind; 3] = [MemoryKind::Hbm, MemoryKind::Tcm, MemoryKind::Sram];

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn pe(number: u32) -> PeId {
    PeId::in_first_cube(number)
}

fn addresses() -> VirtualAllocator {
    VirtualAllocator::new(BASE, 64 << 30, VA_PAGE).unwrap()
}

fn machine() -> (DeviceMemory, SoftwareDevice) {
    let config = AddressConfig::default();
    let memory = DeviceMemory::for_cube(&config, addresses()).unwrap();
    (memory, SoftwareDevice::new(&config, 4096).unwrap())
}

fn deploy_w(memory: &mut DeviceMemory) -> TensorHandle {
    memory.deploy_tensor("W", &W, DType::F16, &Placement::ColumnWise(8)).unwrap()
}

fn entries(device: &SoftwareDevice) -> Vec<usize> {
    (0..8).map(|number| device.mmu(pe(number)).unwrap().num_entries()).collect()
}

/// Every allocator's free ranges, and every MMU's size.
fn state(memory: &DeviceMemory, device: &SoftwareDevice) -> (Vec<Range<u64>>, Vec<usize>) {
    let physical = memory.allocators().iter().flat_map(|it| KINDS.map(|kind| it.free_ranges(kind)));
    (memory.addresses().free_ranges().chain(physical.flatten()).collect(), entries(device))
}

/// What a kernel on this PE reads.
fn load(device: &mut SoftwareDevice, on: u32, va: u64, size: u64) -> Result<Vec<u8>, Error> {
    let mut tl = KernelContext::default();
    tl.load(va, &[size], DType::U8)?;
    Ok(device.run(pe(on), tl.commands())?.remove(0))
}

/// A kernel on this PE that copies.
fn copy(device: &mut SoftwareDevice, on: u32, from: u64, to: u64, size: u64) -> Result<(), Error> {
    let mut tl = KernelContext::default();
    let tile = tl.load(from, &[size], DType::U8)?;
    tl.store(to, tile);
    device.run(pe(on), tl.commands()).map(drop)
}

fn fault<T>(access: Access, va: u64) -> Result<T, Error> {
    Err(Error::Fault { va, access })
}
