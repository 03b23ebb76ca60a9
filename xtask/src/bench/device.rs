//! Device memory: logarithmic operations, and no cost for each page.

use std::cell::RefCell;
use std::hint::black_box;

use anyhow::Result;
use kpack_core::device::{
    Access, Mapping, MemoryKind, PeId, PeMmu, Permissions, PhysicalAddress, VirtualAllocator,
};

use super::context::Bench;
use super::harness::{Sample, interleave};
use super::probe::timed;
use super::report::{Goal, Report};

const PAGE: u64 = 4096;
/// Operations in one sample.
const BATCH: u64 = 200;
/// A thousand times the ranges doubles a tree's depth and leaves the caches; it would make a scan
/// a thousand times slower.
const LOGARITHMIC: Goal = Goal::AtMostTimes(30.0);

/// An allocator and an MMU in which every even page is taken and every odd one is a hole.
struct Fragmented {
    ranges: u64,
    addresses: VirtualAllocator,
    mmu: PeMmu,
    visited: u64,
}

type Work = fn(&mut Fragmented) -> Result<f64>;

impl Fragmented {
    fn new(ranges: u64) -> Result<Self> {
        let (mut addresses, mut mmu) =
            (VirtualAllocator::new(0, 1 << 48, PAGE)?, PeMmu::new(PAGE)?);
        for _ in 0..ranges {
            mmu.map(mapping(addresses.allocate(PAGE, 2 * PAGE)?, PAGE))?;
        }
        Ok(Self { ranges, addresses, mmu, visited: 0 })
    }

    /// Different taken pages from all over the range, and others on each call.
    fn scattered(&mut self) -> Vec<u64> {
        const PRIME: u64 = 611_953;
        self.visited += BATCH;
        (self.visited..self.visited + BATCH).map(|it| it * PRIME % self.ranges * 2 * PAGE).collect()
    }

    /// The seconds to allocate what fits no hole.
    fn allocate(&mut self, size: u64, alignment: u64) -> Result<f64> {
        let allocate = |_| Ok(self.addresses.allocate(size, alignment)?);
        let (seconds, taken) = timed(|| (0..BATCH).map(allocate).collect::<Result<Vec<_>>>())?;
        taken.into_iter().try_for_each(|va| self.addresses.free(va))?;
        Ok(seconds)
    }

    fn free(&mut self) -> Result<f64> {
        let pages = self.scattered();
        let (seconds, ()) =
            timed(|| pages.iter().try_for_each(|va| Ok(self.addresses.free(*va)?)))?;
        // Only the pages just freed have this alignment.
        pages.iter().try_for_each(|_| self.addresses.allocate(PAGE, 2 * PAGE).map(drop))?;
        Ok(seconds)
    }

    fn map(&mut self) -> Result<f64> {
        let pages = self.scattered();
        let map = |va: &u64| Ok(self.mmu.map(mapping(va + PAGE, PAGE))?);
        let (seconds, ()) = timed(|| pages.iter().try_for_each(map))?;
        pages.iter().try_for_each(|va| self.mmu.unmap(va + PAGE).map(drop))?;
        Ok(seconds)
    }

    fn translate(&mut self) -> Result<f64> {
        let pages = self.scattered();
        let translate = |va: &u64| black_box(self.mmu.translate(va + 8, Access::Read)).map(drop);
        Ok(timed(|| Ok(pages.iter().try_for_each(translate)?))?.0)
    }
}

fn mapping(va: u64, size: u64) -> Mapping {
    let pa = PhysicalAddress { pe: PeId::default(), kind: MemoryKind::Hbm, offset: va };
    Mapping { va, pa, size, permissions: Permissions::READ_WRITE }
}

fn heap_bytes() -> f64 {
    // SAFETY: it takes no arguments and only reads the allocator's counters.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64
}

/// The heap that an MMU takes for one mapping of `size` bytes.
fn mapping_cost(size: u64) -> Result<Sample> {
    const COPIES: usize = 32;
    let mut mmus = vec![PeMmu::new(PAGE)?; 2 * COPIES];
    let (first, second) = mmus.split_at_mut(COPIES);
    let map = |mmus: &mut [PeMmu]| mmus.iter_mut().try_for_each(|it| it.map(mapping(0, size)));
    // The first half drains malloc's cache of freed blocks, which count as in use.
    map(first)?;
    let before = heap_bytes();
    map(black_box(second))?;
    Ok(Sample { seconds: 0.0, bytes: (heap_bytes() - before) / COPIES as f64 })
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let [page, all] =
        interleave(bench.rounds, [&|| mapping_cost(PAGE), &|| mapping_cost(48 << 30)])?;
    let one_page = ("one page", Some(page.memory()));
    report.row("Map 48 GiB, heap", all.memory(), one_page, Goal::AtMostTimes(1.1));

    let few = RefCell::new(Fragmented::new(1000)?);
    let many = RefCell::new(Fragmented::new(1_000_000)?);
    let works: [(&str, Work); 5] = [
        ("Allocate past small holes", |it| it.allocate(2 * PAGE, PAGE)),
        ("Allocate past misaligned holes", |it| it.allocate(PAGE, 2 * PAGE)),
        ("Free", Fragmented::free),
        ("Map", Fragmented::map),
        ("Translate", Fragmented::translate),
    ];
    for (name, work) in works {
        let sample = |case: &RefCell<Fragmented>| {
            Ok(Sample { seconds: work(&mut case.borrow_mut())? / BATCH as f64, bytes: 0.0 })
        };
        let [few, many] = interleave(bench.rounds, [&|| sample(&few), &|| sample(&many)])?;
        let name = format!("{name}, 1,000,000 ranges");
        report.row(&name, many.time(), ("1,000 ranges", Some(few.time())), LOGARITHMIC);
    }
    Ok(())
}
