//! Handles, placement and mapping. That a base cannot be reassigned is a compile-time test, on
//! `TensorHandle`.

use proptest::prelude::*;

use super::*;

#[test]
fn a_handle_reports_its_base() {
    let a = TensorHandle::new("A", &W, DType::F16, vec![], BASE).unwrap();
    assert_eq!((a.name(), a.shape(), a.itemsize(), a.va_base()), ("A", &W[..], 2, BASE));
}

#[test]
fn a_shard_stores_no_virtual_address() {
    let pa = PhysicalAddress { pe: pe(0), kind: MemoryKind::Hbm, offset: 0x1000 };
    let shard = Shard { pa, nbytes: 4096, offset_bytes: 0 };
    for base in [BASE, 2 * BASE] {
        let handle = TensorHandle::new("A", &[2048], DType::F16, vec![shard], base).unwrap();
        assert!(handle.map_messages().map(|it| (it.mapping.va, it.mapping.pa)).eq([(base, pa)]));
    }
}

#[test]
fn bases_are_the_lowest_free_pages() {
    let (mut memory, _) = machine();
    assert_eq!(deploy_w(&mut memory).va_base(), 0x1_0000_0000);
    assert_eq!(deploy_w(&mut memory).va_base(), 0x1_0020_0000);
}

#[test]
fn shards_tile_one_virtual_range() {
    let w = deploy_w(&mut machine().0);
    let shards = w.shards().iter().map(|it| (it.pa.pe, it.offset_bytes, it.nbytes));
    assert!(shards.eq((0..8).map(|i| (pe(i), u64::from(i) * 131_072, 131_072))));
    assert_eq!(w.nbytes(), 8 * 131_072);
}

#[test]
fn translation_faults_until_the_separate_map_step() {
    let (mut memory, mut device) = machine();
    let (_first, w) = (deploy_w(&mut memory), deploy_w(&mut memory));
    assert_eq!(entries(&device), [0; 8]);
    assert_eq!(load(&mut device, 0, w.va_base(), 1), fault(Access::Read, w.va_base()));
    w.map(&mut device).unwrap();
    for (on, shard) in (0..8).flat_map(|on| w.shards().iter().map(move |it| (on, it))) {
        let va = w.va_base() + shard.offset_bytes + 77;
        let pa = PhysicalAddress { offset: 131_072 + 77, ..shard.pa };
        assert_eq!(device.mmu(pe(on)).unwrap().translate(va, Access::Write), Ok(pa));
    }
    assert_eq!(w.map(&mut device), Err(Error::Overlap(w.va_base())));
    assert_eq!(entries(&device), [8; 8]);
}

#[test]
fn a_tensors_va_is_its_handles_base() {
    let allocator = PeMemAllocator::new(pe(0), &AddressConfig::default()).unwrap();
    let mut memory = DeviceMemory::new(addresses(), vec![allocator]).unwrap();
    let mut tensor = Tensor::new("test", &[2048], DType::F16);
    assert_eq!(tensor.va(), None);
    let one = Placement::Shards(vec![ShardSpec { pe_index: 0, offset_bytes: 0, nbytes: 4096 }]);
    assert_eq!(tensor.deploy(&mut memory, &one).unwrap().va_base(), BASE);
    assert!(tensor.deploy(&mut memory, &one).is_err());
    assert_eq!(tensor.va(), Some(BASE));
}

#[test]
fn copies_share_an_address_and_nothing_else() {
    let (mut memory, mut device) = machine();
    let placement = Placement::Replicate(2);
    let b = memory.deploy_tensor_in(MemoryKind::Tcm, "b", &[2], DType::U8, &placement).unwrap();
    assert!(b.shards().iter().all(|it| (it.pa.kind, it.pa.offset) == (MemoryKind::Tcm, 4 << 20)));
    b.map(&mut device).unwrap();
    b.upload(&mut device, &[1, 2]).unwrap();
    copy(&mut device, 1, BASE, BASE + 1, 1).unwrap();
    assert_eq!(load(&mut device, 0, BASE, 2), Ok(vec![1, 2]));
    assert_eq!(load(&mut device, 1, BASE, 2), Ok(vec![1, 1]));
    assert_eq!(b.upload(&mut device, &[1]), Err(Error::WrongLength(2)));
}

#[test]
fn bad_placements_are_errors_that_take_nothing() {
    let (mut memory, device) = machine();
    let before = state(&memory, &device);
    let mut deploy = |shape: &[u64], it| memory.deploy_tensor("x", shape, DType::U8, &it).err();
    let uneven = |extent, pes| Some(Error::UnevenSplit { extent, pes });
    assert_eq!(deploy(&[8, 9], Placement::ColumnWise(8)), uneven(9, 8));
    assert_eq!(deploy(&[9, 8], Placement::RowWise(8)), uneven(9, 8));
    assert_eq!(deploy(&[8], Placement::RowWise(0)), uneven(8, 0));
    assert_eq!(deploy(&[8, 0], Placement::RowWise(8)), Some(Error::ZeroSize));
    assert_eq!(deploy(&[1 << 32, 1 << 32], Placement::RowWise(8)), Some(Error::Overflow));
    assert_eq!(
        deploy(&[8], Placement::Replicate(u32::MAX)),
        Some(Error::NoAllocator(u32::MAX - 1))
    );
    let spec = |&(offset_bytes, nbytes)| ShardSpec { pe_index: 0, offset_bytes, nbytes };
    for parts in [&[][..], &[(0, 9)], &[(0, 3), (4, 4)], &[(0, 5), (4, 4)], &[(0, 8), (0, 8)]] {
        let error = deploy(&[8], Placement::Shards(parts.iter().map(spec).collect()));
        assert!(matches!(error, Some(Error::Placement(_))), "{parts:?}");
    }
    assert_eq!(state(&memory, &device), before);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_tensor_reads_back_as_written(pes in 1..=8_u32, rows in 1..5_usize, columns in 1..20_usize, salt: usize) {
        let (rows, columns) = (rows * pes as usize, columns * pes as usize);
        let item = |row, column| ((row * columns + column) as u16 ^ salt as u16).to_le_bytes();
        let block = |span: Range<usize>| (0..rows).flat_map(move |row| span.clone().flat_map(move |it| item(row, it)));
        let data: Vec<u8> = block(0..columns).collect();
        let width = columns / pes as usize;
        let by_column: Vec<u8> = (0..columns).step_by(width).flat_map(|it| block(it..it + width)).collect();

        let (mut memory, mut device) = machine();
        let before = state(&memory, &device);
        let mut handles = Vec::new();
        let cases = [(Placement::ColumnWise(pes), &by_column), (Placement::RowWise(pes), &data), (Placement::Replicate(pes), &data)];
        for (placement, _) in &cases {
            let tensor = memory.deploy_tensor("t", &[rows as u64, columns as u64], DType::F16, placement)?;
            tensor.map(&mut device)?;
            tensor.upload(&mut device, &data)?;
            handles.push(tensor);
        }
        for (tensor, (_, laid_out)) in handles.into_iter().zip(cases) {
            let mut back = vec![0xff; data.len()];
            tensor.download(&mut device, &mut back)?;
            prop_assert_eq!(&back, &data);
            for on in 0..pes {
                prop_assert_eq!(&load(&mut device, on, tensor.va_base(), tensor.nbytes())?, laid_out);
            }
            memory.release_tensor(&mut device, tensor)?;
        }
        prop_assert_eq!(state(&memory, &device), before);
    }
}
