//! Finding mapped space in a split binary for a few tables that have to move.

use std::ops::Range;

use object::elf;

use super::headers::{Elf, Segment};
use super::moves::{Block, Move, line_up};
use super::validate::Valid;
use crate::sections::Sections;

/// Where evicted blocks go. Offsets are those of the input.
#[derive(Debug)]
pub(super) struct FreeSpace {
    /// The segment that maps them, which grows if they pass its end.
    pub load_index: usize,
    pub moves: Vec<Move>,
    /// The unused bytes of the input that they replace.
    pub replaced: Range<u64>,
    /// How far the rest of the file shifts to make way, in whole pages.
    pub inserted: u64,
}

impl FreeSpace {
    /// Tries the addresses that the bundles left, and then the end of each other segment.
    pub fn find(file: &Valid, all: &[Block], evicted: &[&Block], from: &Segment) -> Option<Self> {
        let finder = Finder { file, all, evicted, from };
        let is_data = |&index: &usize| {
            let segment = &file.elf.segments[index];
            segment.is_load() && segment.flags.0 & elf::PF_X.0 == 0
        };
        let mut others = (0..file.elf.segments.len()).rev().filter(is_data);
        (finder.at_end_of(file.load_index))
            .or_else(|| finder.behind_marker())
            .or_else(|| others.find_map(|index| finder.at_end_of(index)))
    }

    /// Where they end.
    pub fn end(&self) -> u64 {
        self.moves.last().map_or(self.replaced.start, Move::new_end)
    }
}

struct Finder<'a> {
    file: &'a Valid<'a>,
    all: &'a [Block],
    evicted: &'a [&'a Block],
    from: &'a Segment,
}

impl Finder<'_> {
    /// The first used byte from `offset` on. What follows the last known thing counts as used.
    fn next_used(&self, offset: u64) -> u64 {
        let blocks = self.all.iter().map(|block| block.range.clone());
        let loads =
            self.file.elf.loads().map(Segment::file_range).filter(|range| range.start >= offset);
        let used = blocks.chain(loads).chain([self.file.segment_table()]);
        let later = used.filter(|range| !range.is_empty() && range.end > offset);
        later.map(|range| range.start.max(offset)).min().unwrap_or(offset)
    }

    fn at_end_of(&self, load_index: usize) -> Option<FreeSpace> {
        let elf = self.file.elf;
        let load = &elf.segments[load_index];
        let start = load.file_range().end;
        let moves = line_up(self.evicted, self.from, load, start);
        let end = moves.last()?.new_end();
        let page = elf.page_size();
        let mut later = elf.loads().filter(|other| other.address > load.address);
        let shares_a_page =
            later.any(|other| other.address - other.address % page < load.address_of(end));
        let replaced = start..end.min(self.next_used(start));
        let inserted = (end - replaced.end).next_multiple_of(page);
        // A program's table may have been pinned to its offset, for old kernels.
        let is_program = elf.segments.iter().any(|segment| segment.kind == elf::PT_INTERP);
        let shifts_table = inserted > 0 && is_program && self.file.segment_table().start >= start;
        let is_free = load.file_size == load.memory_size && !shares_a_page && !shifts_table;
        is_free.then_some(FreeSpace { load_index, moves, replaced, inserted })
    }

    /// The far end of the zeros behind the marker, which so can still grow.
    fn behind_marker(&self) -> Option<FreeSpace> {
        self.file.elf.stored(Elf::MARKER).next()?;
        let marker_end = self.file.section.file_range().end;
        let end = self.next_used(marker_end).min(self.file.load().file_range().end);
        let needed: u64 = self.evicted.iter().map(|block| block.new_len() + block.align).sum();
        let start = end.checked_sub(needed).filter(|&start| start >= marker_end)?;
        let moves = line_up(self.evicted, self.from, self.file.load(), start);
        Some(FreeSpace {
            load_index: self.file.load_index,
            moves,
            replaced: start..end,
            inserted: 0,
        })
    }
}
