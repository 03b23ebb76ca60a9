//! Making room for one more program header, without moving the table.

use std::ops::Range;

use object::elf;

use super::headers::{Elf, SEGMENT_SIZE, Section, Segment};
use super::tables::Dynamic;
use super::validate::Valid;
use super::{encloses, overlap};

/// More blocks than any real file has in the way. It keeps searches through the moves cheap.
const MOVE_LIMIT: usize = 64;

/// Mapped bytes that go elsewhere. Offsets are those of the input, before anything is cut.
#[derive(Clone, Debug)]
pub(super) struct Move {
    pub from: Range<u64>,
    pub from_address: u64,
    pub to: u64,
    pub to_address: u64,
}

impl Move {
    pub fn len(&self) -> u64 {
        self.from.end - self.from.start
    }

    pub fn old_addresses(&self) -> Range<u64> {
        self.from_address..self.from_address + self.len()
    }

    /// Whether this file range moves along.
    pub fn carries(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && encloses(&self.from, range)
    }

    pub fn new_offset_of(&self, offset: u64) -> u64 {
        self.to + (offset - self.from.start)
    }

    pub fn new_address_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.from_address).wrapping_add(self.to_address)
    }

    /// The new address, if this one moves.
    pub fn follow(&self, address: u64) -> Option<u64> {
        self.old_addresses().contains(&address).then(|| self.new_address_of(address))
    }
}

/// The bytes that are cleared behind the program header table, and where their contents go.
#[derive(Debug)]
pub(super) struct Room {
    /// The index of the segment that maps the table.
    pub load_index: usize,
    /// Starts at the table's old end.
    pub cleared: Range<u64>,
    /// The build ID, which stays in the cleared range.
    pub slid: Option<Move>,
    /// What goes behind the marker, in order.
    pub evicted: Vec<Move>,
    pub build_id_evicted: bool,
}

/// Bytes that move together or not at all: a section, or all those of a segment.
#[derive(Debug)]
struct Block {
    range: Range<u64>,
    align: u64,
    has_build_id: bool,
    /// The name of a part that cannot move.
    pinned: Option<String>,
}

impl Room {
    /// Plans to put what is in the way at file offset `free` and after, or says why it cannot.
    pub fn find(file: &Valid, dynamic: &Dynamic, free: u64) -> Result<Self, String> {
        let table = file.segment_table();
        let load_index =
            file.elf.load_holding(&table).ok_or("the program header table is not mapped")?;
        let needed = table.end..table.end + SEGMENT_SIZE * (1 + spare_headers(file, dynamic));
        let planner = Planner { file, blocks: blocks(file), load_index, needed, free };
        // Core dumps hold only the first page, so the build ID leaves it only as a last resort.
        planner.plan(true).or_else(|_| planner.plan(false))
    }

    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.slid.iter().chain(&self.evicted)
    }
}

/// patchelf adds up to this many program headers without looking at what it overwrites.
///
/// In a non-PIE executable it does look, and spare room does harm: once `.dynstr` has made way,
/// patchelf moves `.dynamic` into the read-only first page.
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
    fn plan(&self, slide_build_id: bool) -> Result<Room, String> {
        let head = &self.file.elf.segments[self.load_index];
        let place = |block: &Block, load: &Segment, earliest: u64| {
            let from_address = head.address_of(block.range.start);
            let padding = from_address.wrapping_sub(load.address_of(earliest)) % block.align;
            let to = earliest + padding;
            Move { from: block.range.clone(), from_address, to, to_address: load.address_of(to) }
        };
        let mut room = Room {
            load_index: self.load_index,
            cleared: self.needed.clone(),
            slid: None,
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
            if slide_build_id && block.has_build_id && room.slid.is_none() {
                let slid = room.slid.insert(place(block, head, self.needed.end));
                room.cleared.end = room.cleared.end.max(slid.to + slid.len());
            } else {
                let evicted = place(block, self.file.load(), free);
                free = evicted.to + evicted.len();
                room.evicted.push(evicted);
                room.build_id_evicted |= block.has_build_id;
            }
            room.cleared.end = room.cleared.end.max(block.range.end);
            if free > self.file.bundles.file_range().end {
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
        let collides = elf
            .loads()
            .any(|it| overlap(&it.file_range(), &growth) || overlap(&it.addresses(), &pages));
        if collides || growth.end > self.file.input.len() {
            return Err("a segment is in the way of one more program header".into());
        }
        Ok(())
    }
}

/// Everything that occupies the file, in order, with whatever overlaps joined.
fn blocks(file: &Valid) -> Vec<Block> {
    let elf = file.elf;
    let block = |range, align: u64, pinned| Block {
        range,
        align: align.max(1),
        has_build_id: false,
        pinned,
    };
    let sections = elf.sections.iter().map(|it| Block {
        has_build_id: elf.name(it) == ".note.gnu.build-id",
        ..block(it.file_range(), it.align, (!may_move(elf, it)).then(|| elf.name(it).into_owned()))
    });
    let segments = elf.segments.iter().filter_map(|it| match it.kind {
        elf::PT_LOAD | elf::PT_PHDR => None,
        elf::PT_INTERP | elf::PT_NOTE | elf::PT_GNU_PROPERTY => {
            Some(block(it.file_range(), it.align, None))
        }
        _ => Some(block(it.file_range(), it.align, Some("a segment".into()))),
    });
    let table = block(file.section_table(), 1, Some("the section header table".into()));

    let mut blocks: Vec<Block> = sections.chain(segments).chain([table]).collect();
    blocks.retain(|block| !block.range.is_empty());
    blocks.sort_by_key(|block| block.range.start);
    blocks.dedup_by(|next, joined| {
        let joins = overlap(&joined.range, &next.range);
        if joins {
            joined.range.end = joined.range.end.max(next.range.end);
            joined.align = joined.align.max(next.align);
            joined.has_build_id |= next.has_build_id;
            joined.pinned = joined.pinned.take().or(next.pinned.take());
        }
        joins
    });
    blocks
}

/// Whether only headers and dynamic tags lead to a section, so that no code holds its address.
fn may_move(elf: &Elf, section: &Section) -> bool {
    section.is_allocated()
        && match section.kind {
            elf::SHT_NOTE | elf::SHT_HASH | elf::SHT_GNU_HASH | elf::SHT_DYNSYM => true,
            elf::SHT_GNU_VERSYM | elf::SHT_GNU_VERDEF | elf::SHT_GNU_VERNEED => true,
            _ => matches!(&*elf.name(section), ".interp" | ".dynstr"),
        }
}
