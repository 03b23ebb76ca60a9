//! Recording commands, and running them.

use super::*;

#[test]
fn a_load_records_one_untranslated_read() {
    let mut tl = KernelContext::default();
    tl.load(BASE, &[32, 64], DType::F16).unwrap();
    assert_eq!(tl.commands(), [Command::DmaRead { src_addr: BASE, nbytes: 4096 }]);
}

#[test]
fn a_store_records_one_untranslated_write() {
    let mut tl = KernelContext::new(0, 1, 5);
    let tile = tl.load(BASE, &[16, 16], DType::F32).unwrap();
    tl.store(0x2_0000_0000, tile);
    assert_eq!(tl.commands()[1..], [Command::DmaWrite { dst_addr: 0x2_0000_0000, tile }]);
    assert_eq!((tile.nbytes, tl.cycles()), (1024, 10));
}

#[test]
fn a_kernel_finds_its_part_by_program_id() {
    let kernel = |tl: &mut KernelContext, (base, items): (u64, u64)| {
        tl.load(base + u64::from(tl.program_id(0)) * items * 2, &[items], DType::F16).map(drop)
    };
    let mut tl = KernelContext::new(3, 8, 0);
    assert_eq!((tl.program_id(0), tl.num_programs(0)), (3, 8));
    let commands = run_kernel(kernel, &mut tl, (BASE, 1024)).unwrap();
    assert_eq!(commands, [Command::DmaRead { src_addr: 0x1_0000_1800, nbytes: 2048 }]);
}

#[test]
fn transfers_split_at_a_shard_edge_and_fault_at_the_end() {
    let (mut memory, mut device) = machine();
    let w = deploy_w(&mut memory);
    w.map(&mut device).unwrap();
    let (edge, end) = (BASE + 131_072, BASE + w.nbytes());
    device.write(pe(0), BASE, b"left|right").unwrap();
    copy(&mut device, 5, BASE, edge - 5, 10).unwrap();
    assert_eq!(load(&mut device, 0, edge - 5, 10).unwrap(), b"left|right");
    assert_eq!(load(&mut device, 1, edge, 5).unwrap(), b"right");

    assert_eq!(copy(&mut device, 0, BASE, end - 5, 10), fault(Access::Write, end));
    assert_eq!(load(&mut device, 0, end - 5, 5).unwrap(), [0; 5]);
    assert_eq!(load(&mut device, 0, BASE, u64::MAX), fault(Access::Read, end));
    assert_eq!(load(&mut device, 0, u64::MAX, 2), fault(Access::Read, u64::MAX));
}

#[test]
fn a_cubes_whole_hbm_costs_only_what_is_written() {
    let (mut memory, mut device) = machine();
    let all = memory.deploy_tensor("all", &[48 << 30], DType::U8, &Placement::RowWise(8)).unwrap();
    all.map(&mut device).unwrap();
    device.write(pe(0), BASE + (48 << 30) - 3, b"end").unwrap();
    assert_eq!(load(&mut device, 7, BASE + (48 << 30) - 4, 4).unwrap(), b"\0end");
    // Where those bytes would land if offsets were cut to 32 bits.
    assert_eq!(load(&mut device, 7, BASE + (44 << 30) - 4, 4).unwrap(), [0; 4]);
    assert_eq!(device.resident_bytes(), 1024);
}

#[test]
fn a_transfer_too_large_for_the_host_is_an_error() {
    let mut config = AddressConfig::default();
    config.hbm_slices_per_cube = 1;
    (config.pes_per_cube, config.hbm_bytes_per_cube) = (1, 1 << 63);
    let mut device = SoftwareDevice::new(&config, 4096).unwrap();
    let pa = PhysicalAddress { pe: pe(0), kind: MemoryKind::Hbm, offset: 0 };
    let mapping = Mapping { va: 0, pa, size: 1 << 63, permissions: Permissions::READ_WRITE };
    device.map(&MmuMapMsg { pe: pe(0), mapping }).unwrap();
    assert_eq!(load(&mut device, 0, 0, 1 << 63), Err(Error::HostMemory(1 << 63)));
}

#[test]
fn the_device_refuses_what_it_does_not_have() {
    let (_, mut device) = machine();
    let pa = PhysicalAddress { pe: pe(0), kind: MemoryKind::Hbm, offset: 6 << 30 };
    let mapping = Mapping { va: BASE, pa, size: 1, permissions: Permissions::READ_WRITE };
    assert_eq!(device.map(&MmuMapMsg { pe: pe(0), mapping }), Err(Error::OutsideMemory(6 << 30)));
    assert_eq!(device.map(&MmuMapMsg { pe: pe(8), mapping }), Err(Error::NoPe(pe(8))));
    let store = Command::DmaWrite { dst_addr: BASE, tile: Tile { index: 0, nbytes: 1 } };
    assert_eq!(device.run(pe(0), &[store]), Err(Error::UnknownTile));
}
