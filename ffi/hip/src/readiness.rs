//! What must happen before a call may name a host address. Every launch asks, with no lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

const FIRST_TABLE_BITS: usize = 12;
/// Each table has eight times the slots of the one before, so a search visits few.
const GROWTH_BITS: usize = 3;
const TABLES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// Nothing: HIP has it, or it is none of the shim's.
    Ready,
    /// Its module must be loaded.
    Waiting,
    /// It is a kernel that HIP has, but without code for some GPU.
    NotOnEveryGpu,
    /// HIP has its module, with the code for the GPUs that it seemed to have before it started.
    Guessed,
}

/// A hash map that only grows. A table is never moved or freed, so readers need no lock.
#[derive(Debug)]
pub(crate) struct ReadinessMap([OnceLock<Table>; TABLES]);

#[derive(Debug)]
struct Table {
    slots: Box<[Slot]>,
    used: AtomicUsize,
}

/// A slot keeps its address for good, and 0 marks a free one.
#[derive(Debug, Default)]
struct Slot {
    address: AtomicUsize,
    readiness: AtomicU8,
}

impl Table {
    fn new(bits: usize) -> Self {
        Self { slots: (0..1 << bits).map(|_| Slot::default()).collect(), used: AtomicUsize::new(0) }
    }

    /// The slot that has this address, or else the free one where it belongs.
    fn slot_for(&self, address: usize) -> &Slot {
        let mut index = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 30;
        loop {
            let slot = &self.slots[index & (self.slots.len() - 1)];
            let held = slot.address.load(Ordering::Acquire);
            if held == address || held == 0 {
                return slot;
            }
            index += 1;
        }
    }

    fn has_room(&self) -> bool {
        self.used.load(Ordering::Relaxed) < self.slots.len() / 2
    }
}

impl ReadinessMap {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; TABLES])
    }

    fn find(&self, address: usize) -> Option<&Slot> {
        let mut slots = self.0.iter().map_while(OnceLock::get).map(|table| table.slot_for(address));
        slots.find(|slot| slot.address.load(Ordering::Acquire) == address)
    }

    pub fn get(&self, address: usize) -> Readiness {
        let stored = self.find(address).map(|slot| slot.readiness.load(Ordering::Acquire));
        [Readiness::Ready, Readiness::Waiting, Readiness::NotOnEveryGpu, Readiness::Guessed]
            [usize::from(stored.unwrap_or(0))]
    }

    /// Changes the readiness of an address that was inserted.
    pub fn set(&self, address: usize, readiness: Readiness) {
        if let Some(slot) = self.find(address) {
            slot.readiness.store(readiness as u8, Ordering::Release);
        }
    }

    /// Marks an address as waiting. Only one thread may do so at a time.
    pub fn insert(&self, address: usize) {
        if address != 0 {
            let slot = self.find(address).unwrap_or_else(|| self.add_slot(address));
            slot.readiness.store(Readiness::Waiting as u8, Ordering::Release);
        }
    }

    fn add_slot(&self, address: usize) -> &Slot {
        let mut tables = self.0.iter().enumerate().map(|(level, table)| {
            table.get_or_init(|| Table::new(FIRST_TABLE_BITS + level * GROWTH_BITS))
        });
        let table = tables.find(|table| table.has_room()).expect("memory runs out first");
        table.used.fetch_add(1, Ordering::Relaxed);
        let slot = table.slot_for(address);
        slot.address.store(address, Ordering::Release);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::Readiness::{NotOnEveryGpu, Ready, Waiting};
    use super::ReadinessMap;

    #[test]
    fn addresses_come_and_go_across_several_tables() {
        let map = ReadinessMap::new();
        let addresses = || (1..50_000).map(|number| number * 16);
        addresses().for_each(|address| map.insert(address));
        addresses().step_by(2).for_each(|address| map.set(address, Ready));
        map.insert(16);
        map.set(32, NotOnEveryGpu);
        for (position, address) in addresses().enumerate() {
            let expected = match address {
                16 => Waiting,
                32 => NotOnEveryGpu,
                _ if position % 2 == 1 => Waiting,
                _ => Ready,
            };
            assert_eq!(map.get(address), expected);
            assert_eq!(map.get(address + 8), Ready);
        }
        assert_eq!(map.get(0), Ready);
    }

    #[test]
    fn a_reader_never_loses_an_address_while_the_set_grows() {
        let map = ReadinessMap::new();
        map.insert(8);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (1..100_000).for_each(|number| map.insert(number * 16)));
            while !writer.is_finished() {
                assert_eq!(map.get(8), Waiting);
            }
        });
    }
}
