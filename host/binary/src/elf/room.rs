//! Making room for one more program header, without moving the table.

use std::ops::Range;

use object::elf;

use super::headers::{SEGMENT_SIZE, Section};
use super::moves::{Block, MOVE_LIMIT, Move, blocks, line_up, repack};
use super::tables::Dynamic;
use super::validate::Valid;
use crate::ranges::encloses;
use crate::ranges::overlap;

/// The bytes that are cleared behind the program header table, and where their contents go.
#[derive(Debug)]
pub(super) struct Room {
    /// The index of the segment that maps the table.
    pub load_index: usize,
    /// Starts at the table's old end.
    pub cleared: Range<u64>,
    /// What stays in the cleared range, in order.
    pub slid: Vec<Move>,
    /// What goes behind the marker, in order.
    pub evicted: Vec<Move>,
    pub build_id_evicted: bool,
}

impl Room {
    /// Plans to put what is in the way at file offset `free` and after, or says why it cannot.
    pub fn find(file: &Valid, dynamic: &Dynamic, free: u64) -> Result<Self, String> {
        let table = file.segment_table();
        let load_index =
            file.elf.load_holding(&table).ok_or("the program header table is not mapped")?;
        let needed = table.end..table.end + SEGMENT_SIZE * (1 + spare_headers(file, dynamic));
        let planner = Planner { file, blocks: blocks(file), load_index, needed, free };
        if file.is_fixed()
            && let Some(room) = planner.plan_tightly()
        {
            return Ok(room);
        }
        // Core dumps hold only the first page, so the build ID leaves it only as a last resort.
        planner.plan(true).or_else(|_| planner.plan(false))
    }

    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.slid.iter().chain(&self.evicted)
    }
}

/// patchelf adds up to this many program headers without looking at what it overwrites.
/// In a non-PIE executable it does look, and spare room does harm.
fn spare_headers(file: &Valid, dynamic: &Dynamic) -> u64 {
    let elf = file.elf;
    let has = |kind| elf.segments.iter().any(|segment| segment.kind == kind);
    let is_static = !has(elf::PT_DYNAMIC) || dynamic.is_pie() && !has(elf::PT_INTERP);
    if file.is_fixed() || is_static {
        return 0;
    }
    let is_note = |section: &&Section| section.kind == elf::SHT_NOTE && section.is_allocated();
    elf.sections.iter().filter(is_note).count() as u64 + 2
}

struct Planner<'a> {
    file: &'a Valid<'a>,
    blocks: Vec<Block>,
    load_index: usize,
    needed: Range<u64>,
    free: u64,
}

impl Planner<'_> {
    /// Leaves as little free space behind as it can. patchelf moves `.dynamic` into the read-only
    /// first page of a non-PIE executable whenever it fits there, and the program then crashes.
    fn plan_tightly(&self) -> Option<Room> {
        let head = &self.file.elf.segments[self.load_index];
        let head_end = head.file_range().end;
        let later = &self.blocks
            [self.blocks.partition_point(|block| block.range.end <= self.needed.start)..];
        let is_loose = |block: &&Block| {
            block.pinned.is_none() && encloses(&(self.needed.start..head_end), &block.range)
        };
        let (loose, rest) =
            later.split_at(later.iter().take(MOVE_LIMIT).take_while(is_loose).count());
        let end = rest.first().map_or(head_end, |next| next.range.start.min(head_end));
        let repacked = repack(loose, head, &(self.needed.end..end))?;
        let evicted = line_up(&repacked.evicted, head, self.file.load(), self.free);
        let fits =
            evicted.last().is_none_or(|last| last.new_end() <= self.file.section.file_range().end);
        fits.then_some(Room {
            load_index: self.load_index,
            cleared: self.needed.start..end,
            slid: repacked.slid,
            evicted,
            build_id_evicted: false,
        })
    }

    fn plan(&self, slide_build_id: bool) -> Result<Room, String> {
        let head = &self.file.elf.segments[self.load_index];
        let mut room = Room {
            load_index: self.load_index,
            cleared: self.needed.clone(),
            slid: Vec::new(),
            evicted: Vec::new(),
            build_id_evicted: false,
        };
        let mut free = self.free;
        // Blocks are in file order, so those that a slide displaces are still to come.
        for block in &self.blocks {
            if !overlap(&block.range, &room.cleared) {
                continue;
            }
            self.check_movable(block, &room)?;
            if slide_build_id && block.has_build_id && room.slid.is_empty() {
                let slid = block.move_to(head, head, self.needed.end);
                room.cleared.end = room.cleared.end.max(slid.new_end());
                room.slid.push(slid);
            } else {
                let evicted = block.move_to(head, self.file.load(), free);
                free = evicted.new_end();
                room.evicted.push(evicted);
                room.build_id_evicted |= block.has_build_id;
            }
            room.cleared.end = room.cleared.end.max(block.range.end);
            if free > self.file.section.file_range().end {
                return Err("the bundles leave too little space for the tables that move".into());
            }
        }
        self.check_mappable(&room)?;
        Ok(room)
    }

    fn check_movable(&self, block: &Block, room: &Room) -> Result<(), String> {
        let head = &self.file.elf.segments[self.load_index];
        let is_loose = encloses(&(self.needed.start..head.file_range().end), &block.range);
        match &block.pinned {
            None if is_loose && room.evicted.len() < MOVE_LIMIT => Ok(()),
            pinned => {
                let name = pinned.as_deref().unwrap_or("a section");
                Err(format!("{name} is in the way of one more program header"))
            }
        }
    }

    /// The table's segment must cover the cleared bytes, if need be by growing.
    fn check_mappable(&self, room: &Room) -> Result<(), String> {
        let elf = self.file.elf;
        let head = &elf.segments[self.load_index];
        let growth = head.file_range().end..room.cleared.end;
        if growth.is_empty() {
            return Ok(());
        }
        let pages = head.address_of(growth.start)
            ..head.address_of(growth.end).next_multiple_of(head.align.max(1));
        let collides = elf.loads().any(|other| {
            overlap(&other.file_range(), &growth) || overlap(&other.addresses(), &pages)
        });
        if collides || growth.end > self.file.input.len() {
            return Err("a segment is in the way of one more program header".into());
        }
        Ok(())
    }
}
