//! The host addresses whose modules HIP has not been given yet. Every launch asks, with no lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const FIRST_TABLE_BITS: usize = 12;
/// Each table has eight times the slots of the one before, so a search visits few.
const GROWTH_BITS: usize = 3;
const TABLES: usize = 8;

/// A hash set that only grows. A table is never moved or freed, so readers need no lock.
#[derive(Debug)]
pub(crate) struct Waiting([OnceLock<Table>; TABLES]);

#[derive(Debug)]
struct Table {
    slots: Box<[Slot]>,
    used: AtomicUsize,
}

/// A slot keeps its address for good, and 0 marks a free one.
#[derive(Debug, Default)]
struct Slot {
    address: AtomicUsize,
    is_waiting: AtomicBool,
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

impl Waiting {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; TABLES])
    }

    fn find(&self, address: usize) -> Option<&Slot> {
        let slots = self.0.iter().map_while(OnceLock::get).map(|table| table.slot_for(address));
        slots.into_iter().find(|slot| slot.address.load(Ordering::Acquire) == address)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.find(address).is_some_and(|slot| slot.is_waiting.load(Ordering::Acquire))
    }

    pub fn remove(&self, address: usize) {
        if let Some(slot) = self.find(address) {
            slot.is_waiting.store(false, Ordering::Release);
        }
    }

    /// Only one thread may insert at a time.
    pub fn insert(&self, address: usize) {
        if address != 0 {
            let slot = self.find(address).unwrap_or_else(|| self.add_slot(address));
            slot.is_waiting.store(true, Ordering::Release);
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
    use super::Waiting;

    #[test]
    fn addresses_come_and_go_across_several_tables() {
        let waiting = Waiting::new();
        let addresses = || (1..50_000).map(|number| number * 16);
        addresses().for_each(|address| waiting.insert(address));
        addresses().step_by(2).for_each(|address| waiting.remove(address));
        waiting.insert(16);
        for (position, address) in addresses().enumerate() {
            assert_eq!(waiting.contains(address), position % 2 == 1 || address == 16);
            assert!(!waiting.contains(address + 8));
        }
        assert!(!waiting.contains(0));
    }

    #[test]
    fn a_reader_never_loses_an_address_while_the_set_grows() {
        let waiting = Waiting::new();
        waiting.insert(8);
        std::thread::scope(|scope| {
            let writer =
                scope.spawn(|| (1..100_000).for_each(|number| waiting.insert(number * 16)));
            while !writer.is_finished() {
                assert!(waiting.contains(8));
            }
        });
    }
}
