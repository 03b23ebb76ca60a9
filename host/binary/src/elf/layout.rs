//! Deciding how much of the bundle section leaves the file, and the segments that result.

use std::ops::Range;

use kpack_base::Result;
use object::elf;

use super::headers::{SEGMENT_SIZE, Segment};
use super::moves::Move;
use super::pointers::Pointers;
use super::room::Room;
use super::tables::Dynamic;
use super::validate::Valid;
use crate::ranges::overlap;

/// The smallest page of any supported machine.
const PAGE: u64 = 4096;

/// What becomes of the bundle section. Offsets are those of the input.
#[derive(Debug)]
pub(super) struct Layout {
    /// The bytes that nothing needs any more. They are zeroed, less those that are cut.
    pub gap: Range<u64>,
    /// How many bytes of the gap leave the file.
    pub cut: u64,
    /// Present if the segment becomes two.
    pub room: Option<Room>,
    /// What the user should know.
    pub note: Option<String>,
}

impl Layout {
    /// Plans for a marker section that ends at file offset `marker_end`.
    pub fn plan(
        file: &Valid,
        dynamic: &Dynamic,
        pointers: &Pointers,
        marker_end: u64,
    ) -> Result<Self> {
        let obstacle = match Self::with_cut(file, dynamic, marker_end) {
            Ok(layout) if !layout.moves_a_target(pointers)? => return Ok(layout),
            Ok(_) => "a pointer leads into a section that would have to move".into(),
            Err(obstacle) => obstacle,
        };
        let note = format!("layout kept and GPU code zeroed, because {obstacle}");
        let gap = marker_end..file.section.file_range().end;
        Ok(Self { gap, cut: 0, room: None, note: Some(note) })
    }

    fn with_cut(file: &Valid, dynamic: &Dynamic, marker_end: u64) -> Result<Self, String> {
        let section = file.section.file_range();
        let mut others =
            file.elf.segments.iter().enumerate().filter(|&(index, _)| index != file.load_index);
        if others.any(|(_, segment)| overlap(&segment.file_range(), &section)) {
            return Err("a second segment covers it".into());
        }
        let tail = tail_start(file)?;
        let end = tail.unwrap_or(section.end);
        let unit = cut_unit(file);
        let cut_from = |start: u64| match (end - start) / unit * unit {
            0 => Err(format!("less than one alignment unit ({unit} bytes) could be cut")),
            cut => Ok(cut),
        };
        cut_from(marker_end)?;

        let room = tail.map(|_| Room::find(file, dynamic, marker_end)).transpose()?;
        let last_evicted = room.as_ref().and_then(|room| room.evicted.last());
        let start = last_evicted.map_or(marker_end, Move::new_end);
        let note = (room.as_ref().is_some_and(|room| room.build_id_evicted))
            .then(|| "the build ID left the first page, so core dumps will not show it".into());
        Ok(Self { gap: start..end, cut: cut_from(start)?, room, note })
    }

    pub fn moves(&self) -> Vec<Move> {
        self.room.iter().flat_map(Room::moves).cloned().collect()
    }

    fn moves_a_target(&self, pointers: &Pointers) -> Result<bool> {
        let moved: Vec<_> = self
            .moves()
            .iter()
            .filter(|moved| moved.to != moved.from.start)
            .map(Move::old_addresses)
            .collect();
        let mut found = false;
        if !moved.is_empty() {
            pointers.for_each(|pointer| {
                found |= moved.iter().any(|addresses| pointer.touches(addresses));
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Where an input offset is once the gap is cut.
    pub fn offset_after_cut(&self, offset: u64) -> u64 {
        offset.saturating_sub(self.cut).max(offset.min(self.gap.start))
    }

    /// The new program headers, still with the offsets of the input.
    pub fn segments(&self, file: &Valid) -> Vec<Segment> {
        let mut segments = file.elf.segments.clone();
        if let Some(room) = &self.room {
            make_room(&mut segments, room);
            let mut tail = segments[file.load_index];
            let skipped = self.gap.end - tail.offset;
            tail.start_at(self.gap.end, tail.address + skipped);
            tail.file_size -= skipped;
            tail.memory_size -= skipped;
            segments.insert(file.load_index + 1, tail);
        }
        if self.cut > 0 {
            segments[file.load_index].end_at(self.gap.start);
        }
        segments
    }
}

fn make_room(segments: &mut [Segment], room: &Room) {
    let head = &mut segments[room.load_index];
    if head.file_range().end < room.cleared.end {
        head.end_at(room.cleared.end);
    }
    for segment in segments.iter_mut().filter(|segment| !segment.is_load()) {
        if segment.kind == elf::PT_PHDR {
            segment.file_size += SEGMENT_SIZE;
            segment.memory_size += SEGMENT_SIZE;
        } else if let Some(moved) = room.moves().find(|moved| moved.carries(&segment.file_range()))
        {
            segment.start_at(
                moved.new_offset_of(segment.offset),
                moved.new_address_of(segment.address),
            );
        }
    }
}

/// The file offset of what follows the bundle section in its segment, if anything does.
fn tail_start(file: &Valid) -> Result<Option<u64>, String> {
    let rest = file.section.file_range().end..file.load().file_range().end;
    if !rest.is_empty() {
        // Starting at a section, not in the padding before it, is what strip expects.
        let sections = file.elf.sections.iter().map(|section| section.offset);
        let starts = sections.chain([file.segment_table().start, file.section_table().start]);
        return Ok(Some(starts.filter(|start| rest.contains(start)).min().unwrap_or(rest.start)));
    }
    if file.load().memory_size > file.load().file_size {
        // A segment with no bytes in the file upsets some loaders.
        return Err("only zero-filled memory follows it in its segment".into());
    }
    Ok(None)
}

/// Later segments must keep their offsets modulo their alignment, or older glibc rejects the file.
fn cut_unit(file: &Valid) -> u64 {
    let later = file.elf.loads().filter(|load| load.offset >= file.load().offset);
    later.map(|load| load.align).fold(PAGE, u64::max)
}
