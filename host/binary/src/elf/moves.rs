//! Moving the tables that only headers and dynamic tags lead to, so that something else can grow.

use std::ops::Range;

use kpack_base::Result;
use object::elf;

use super::headers::{Elf, Section, Segment};
use super::validate::Valid;
use crate::ranges::encloses;
use crate::ranges::overlap;
use crate::rewrite::{Edits, Piece};

/// More blocks than any real file has in the way. It keeps searches through the moves cheap.
pub(super) const MOVE_LIMIT: usize = 64;

/// Mapped bytes that go elsewhere. Offsets are those of the input, before anything is cut.
#[derive(Clone, Debug)]
pub(super) struct Move {
    pub from: Range<u64>,
    pub from_address: u64,
    pub to: u64,
    pub to_address: u64,
    /// How many bytes it gains at its end.
    pub growth: u64,
}

impl Move {
    pub fn len(&self) -> u64 {
        self.from.end - self.from.start
    }

    /// The file offset of its new end.
    pub fn new_end(&self) -> u64 {
        self.to + self.len() + self.growth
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

/// Bytes that move together or not at all: a section, or all those of a segment.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub range: Range<u64>,
    pub align: u64,
    pub growth: u64,
    pub has_build_id: bool,
    /// Whether a program header describes it.
    pub is_segment: bool,
    /// The name of a part that cannot move.
    pub pinned: Option<String>,
}

impl Block {
    pub fn new_len(&self) -> u64 {
        self.range.end - self.range.start + self.growth
    }

    /// Its move from one segment to the first well-aligned place in another, from `earliest` on.
    pub fn move_to(&self, from: &Segment, to: &Segment, earliest: u64) -> Move {
        let from_address = from.address_of(self.range.start);
        let offset = earliest + from_address.wrapping_sub(to.address_of(earliest)) % self.align;
        Move {
            from: self.range.clone(),
            from_address,
            to: offset,
            to_address: to.address_of(offset),
            growth: self.growth,
        }
    }
}

/// Neighbouring blocks, arranged anew in less space.
#[derive(Debug)]
pub(super) struct Repacked<'a> {
    /// Every block that stays, in order. Some may keep their places.
    pub slid: Vec<Move>,
    /// The blocks that need a place elsewhere.
    pub evicted: Vec<&'a Block>,
}

/// Fits the blocks of `load` into `space`, and evicts as few bytes as that takes. The build ID stays.
pub(super) fn repack<'a>(
    blocks: &'a [Block],
    load: &Segment,
    space: &Range<u64>,
) -> Option<Repacked<'a>> {
    let growing = blocks.iter().position(|block| block.growth > 0);
    let slide = |evicted: &[usize]| {
        let mut slid = Vec::<Move>::new();
        for (index, block) in
            blocks.iter().enumerate().filter(|(index, _)| !evicted.contains(index))
        {
            let free = slid.last().map_or(space.start, Move::new_end);
            // Only what lies before the growth gains by moving down.
            let earliest = if Some(index) <= growing { free } else { free.max(block.range.start) };
            slid.push(block.move_to(load, load, earliest));
        }
        (slid.last().map_or(space.start, Move::new_end) <= space.end).then_some(slid)
    };
    let mut by_size: Vec<_> =
        (0..blocks.len()).filter(|&index| !blocks[index].has_build_id).collect();
    by_size.sort_by_key(|&index| blocks[index].new_len());
    let count = (0..=by_size.len()).find(|&count| slide(&by_size[..count]).is_some())?;
    let mut evicted = by_size[..count].to_vec();
    for &spared in by_size[..count].iter().rev() {
        let fewer: Vec<_> = evicted.iter().copied().filter(|&index| index != spared).collect();
        if slide(&fewer).is_some() {
            evicted = fewer;
        }
    }
    evicted.sort_unstable();
    Some(Repacked {
        slid: slide(&evicted)?,
        evicted: evicted.iter().map(|&index| &blocks[index]).collect(),
    })
}

/// Moves blocks of `from` into `to`, one after another from the file offset `free` on.
pub(super) fn line_up(blocks: &[&Block], from: &Segment, to: &Segment, free: u64) -> Vec<Move> {
    let mut moves = Vec::<Move>::new();
    for block in blocks {
        moves.push(block.move_to(from, to, moves.last().map_or(free, Move::new_end)));
    }
    moves
}

/// Gives each section that a move carries its new place.
pub(super) fn move_sections(sections: &mut [Section], moves: &[Move]) {
    for section in sections {
        if let Some(moved) = moves.iter().find(|moved| moved.carries(&section.file_range())) {
            section.offset = moved.new_offset_of(section.offset);
            section.address = moved.new_address_of(section.address);
            section.size += moved.growth;
        }
    }
}

/// Everything that occupies the file, in order, with whatever overlaps joined.
pub(super) fn blocks(file: &Valid) -> Vec<Block> {
    let elf = file.elf;
    let block = |range, align: u64, pinned| Block {
        range,
        align: align.max(1),
        growth: 0,
        has_build_id: false,
        is_segment: false,
        pinned,
    };
    let sections = elf.sections.iter().map(|section| Block {
        has_build_id: elf.name(section) == ".note.gnu.build-id",
        ..block(
            section.file_range(),
            section.align,
            (!may_move(elf, section)).then(|| elf.name(section).into_owned()),
        )
    });
    let segments = elf.segments.iter().filter_map(|segment| match segment.kind {
        elf::PT_LOAD | elf::PT_PHDR => None,
        elf::PT_INTERP | elf::PT_NOTE | elf::PT_GNU_PROPERTY => {
            Some(Block { is_segment: true, ..block(segment.file_range(), segment.align, None) })
        }
        _ => Some(block(segment.file_range(), segment.align, Some("a segment".into()))),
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
            joined.is_segment |= next.is_segment;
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

/// The contents of `start..end`: `first`, each move with its edits at its new place, and zeros.
pub(super) fn fill(
    start: u64,
    first: &[u8],
    moves: &[Move],
    end: u64,
    edits: &mut Edits,
) -> Result<Vec<Piece>> {
    let mut pieces = vec![Piece::Bytes(first.to_vec())];
    let mut done = start + first.len() as u64;
    for moved in moves {
        pieces.push(Piece::Zeros(moved.to - done));
        pieces.extend(edits.take(moved.from.clone())?);
        done = moved.new_end();
    }
    pieces.push(Piece::Zeros(end - done));
    Ok(pieces)
}
