//! The allocators and the MMU, against models that keep one entry for each address.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const SPAN: Range<u64> = 3..400;

fn lowest_fit(taken: &[bool], size: u64, alignment: u64) -> Option<u64> {
    let is_free = |at| SPAN.contains(&at) && !taken[at as usize];
    (0..SPAN.end)
        .find(|&start| start.is_multiple_of(alignment) && (start..start + size).all(is_free))
}

fn hbm(offset: u64) -> PhysicalAddress {
    PhysicalAddress { pe: pe(0), kind: MemoryKind::Hbm, offset }
}

fn mapping(va: u64, offset: u64, size: u64) -> Mapping {
    Mapping { va, pa: hbm(offset), size, permissions: Permissions::READ_WRITE }
}

proptest! {
    #![proptest_config(seeded())]

    /// The model hands out only free addresses, so agreeing with it also rules out overlap.
    #[test]
    fn allocation_is_lowest_fit_and_freeing_everything_leaves_one_range(
        steps in prop::collection::vec((1..9_u64, 0..5_u32, prop::option::weighted(0.35, any::<Index>())), 0..250),
        order in prop::collection::vec(any::<Index>(), 250),
    ) {
        let mut config = AddressConfig::default();
        (config.tcm_scheduler_reserved_bytes, config.tcm_bytes_per_pe) = (SPAN.start, SPAN.end);
        let mut physical = PeMemAllocator::new(pe(0), &config).unwrap();
        let mut pages = VirtualAllocator::new(SPAN.start << 12, (SPAN.end - SPAN.start) << 12, 4096).unwrap();
        let tcm = |offset| PhysicalAddress { kind: MemoryKind::Tcm, ..hbm(offset) };
        let (mut taken, mut live) = ([false; SPAN.end as usize], Vec::<(u64, u64)>::new());
        for (size, shift, victim) in steps {
            if let Some(victim) = victim.filter(|_| !live.is_empty()) {
                let (start, size) = live.swap_remove(victim.index(live.len()));
                taken[start as usize..][..size as usize].fill(false);
                prop_assert_eq!((physical.free(tcm(start)), pages.free(start << 12)), (Ok(()), Ok(())));
                continue;
            }
            let expected = lowest_fit(&taken, size, 1 << shift);
            prop_assert_eq!(physical.allocate(MemoryKind::Tcm, size, 1 << shift).ok(), expected.map(tcm));
            prop_assert_eq!(pages.allocate((size << 12) - 7, 4096 << shift).ok(), expected.map(|it| it << 12));
            if let Some(start) = expected {
                taken[start as usize..][..size as usize].fill(true);
                live.push((start, size));
            }
        }
        for victim in order.iter().take(live.len()) {
            let (start, _) = live.swap_remove(victim.index(live.len()));
            prop_assert_eq!((physical.free(tcm(start)), pages.free(start << 12)), (Ok(()), Ok(())));
        }
        prop_assert!(physical.free_ranges(MemoryKind::Tcm).eq(Some(SPAN)));
        prop_assert!(pages.free_ranges().eq(Some(SPAN.start << 12..SPAN.end << 12)));
        prop_assert_eq!(physical.allocate(MemoryKind::Tcm, SPAN.end - SPAN.start, 1), Ok(tcm(SPAN.start)));
        prop_assert_eq!(pages.allocate((SPAN.end - SPAN.start) << 12, 1), Ok(SPAN.start << 12));
    }

    #[test]
    fn an_mmu_translates_like_a_table_of_bytes(
        requests in prop::collection::vec((0..100_u64, 0..1000_u64, 1..12_u64), 0..30),
    ) {
        let (mut mmu, mut table) = (PeMmu::new(4096).unwrap(), [None; 120]);
        for (va, offset, size) in requests {
            let slots = &mut table[va as usize..][..size as usize];
            if slots.iter().any(Option::is_some) {
                prop_assert_eq!(mmu.map(mapping(va, offset, size)), Err(Error::Overlap(va)));
            } else {
                prop_assert_eq!(mmu.map(mapping(va, offset, size)), Ok(()));
                slots.iter_mut().zip(offset..).for_each(|(slot, at)| *slot = Some(hbm(at)));
            }
        }
        for (va, expected) in (0..).zip(table) {
            prop_assert_eq!(mmu.translate(va, Access::Read), expected.map_or(fault(Access::Read, va), Ok));
        }
    }
}

#[test]
fn bad_virtual_requests_are_errors() {
    assert_eq!(VirtualAllocator::new(0, 3000, 3000).err(), Some(Error::NotAPowerOfTwo(3000)));
    assert_eq!(VirtualAllocator::new(1 << 63, 1 << 63, 4096).err(), Some(Error::Overflow));
    assert!(matches!(VirtualAllocator::new(1, 4096, 4096), Err(Error::Config(_))));
    let mut addresses = addresses();
    assert_eq!(addresses.allocate(0, 1), Err(Error::ZeroSize));
    assert_eq!(addresses.allocate(1, 0), Err(Error::NotAPowerOfTwo(0)));
    assert_eq!(addresses.allocate(u64::MAX, 1), Err(Error::Overflow));
    assert_eq!(addresses.allocate(65 << 30, 1), Err(Error::OutOfAddresses(65 << 30)));
    assert_eq!(addresses.allocate(1, 1 << 63), Err(Error::OutOfAddresses(1)));
    assert_eq!(addresses.allocate(1, 1), Ok(BASE));
    assert_eq!(addresses.free(BASE + 1), Err(Error::NotAllocated(BASE + 1)));
    assert_eq!(addresses.free(BASE), Ok(()));
    assert_eq!(addresses.free(BASE), Err(Error::NotAllocated(BASE)));
}

#[test]
fn a_pe_owns_its_slice_its_unreserved_tcm_and_its_share_of_sram() {
    let mut allocator = PeMemAllocator::new(pe(7), &AddressConfig::default()).unwrap();
    for (kind, owned) in KINDS.into_iter().zip([0..6 << 30, 4 << 20..16 << 20, 0..4 << 20]) {
        let pa = allocator.allocate(kind, owned.end - owned.start, 1).unwrap();
        assert_eq!(pa, PhysicalAddress { pe: pe(7), kind, offset: owned.start });
        let full = Error::OutOfMemory { pe: pe(7), kind, size: 1 };
        assert_eq!(allocator.allocate(kind, 1, 1), Err(full));
    }
    assert_eq!(allocator.free(hbm(0)), Err(Error::NotAllocated(0)));
}

#[test]
fn a_configuration_that_would_hand_memory_out_twice_is_refused() {
    let mut config = AddressConfig::default();
    assert_eq!(PeMemAllocator::new(pe(8), &config).err(), Some(Error::NoPe(pe(8))));
    let twice = vec![PeMemAllocator::new(pe(0), &config).unwrap(); 2];
    assert!(matches!(DeviceMemory::new(addresses(), twice), Err(Error::Config(_))));
    config.hbm_slices_per_cube = 4;
    assert!(matches!(PeMemAllocator::new(pe(0), &config), Err(Error::Config(_))));
}

/// Holes made in ascending order would turn an unbalanced tree into a list, and overflow the stack.
#[test]
fn many_misaligned_holes_are_skipped() {
    let mut addresses = VirtualAllocator::new(0, 1 << 40, 1).unwrap();
    (0..200_000).for_each(|va| assert_eq!(addresses.allocate(1, 1), Ok(va)));
    (1..200_000).step_by(2).for_each(|va| addresses.free(va).unwrap());
    assert_eq!(addresses.allocate(1, 2), Ok(200_000));
    assert_eq!(addresses.allocate(1, 1), Ok(1));
}

#[test]
fn one_entry_maps_48_gib() {
    let (mut mmu, size) = (PeMmu::new(4096).unwrap(), 48 << 30);
    assert_eq!(mmu.map(mapping(u64::MAX, 0, 2)), Err(Error::Overflow));
    assert_eq!(mmu.map(mapping(BASE, 0, 0)), Err(Error::ZeroSize));
    mmu.map(mapping(BASE, 0, size)).unwrap();
    assert_eq!(mmu.num_entries(), 1);
    assert_eq!(mmu.translate(BASE + size - 1, Access::Write), Ok(hbm(size - 1)));
    assert_eq!(mmu.translate(BASE, Access::Execute), fault(Access::Execute, BASE));
    assert_eq!(mmu.unmap(BASE + 1), Err(Error::NotMapped(BASE + 1)));
    assert_eq!(mmu.unmap(BASE), Ok(mapping(BASE, 0, size)));
    assert_eq!(mmu.translate(BASE, Access::Read), fault(Access::Read, BASE));
}
