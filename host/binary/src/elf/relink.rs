//! Replacing the marker of a split ELF file. Its address stays, so the wrappers do too.

use kpack_base::Result;
use kpack_base::input::Input;
use object::elf::FileHeader64;
use object::{LittleEndian as LE, pod};

use super::headers::{Elf, Section, Segment};
use super::validate::{editable_header, mapping_of};
use crate::rewrite::{Edits, Piece, Rewrite};
use crate::sections::Sections;
use crate::split_binary::{MARKER_LIMIT, marker_too_long};

/// `None` if it is not an ELF file with a marker.
pub(crate) fn plan_relink(input: &Input, marker: &[u8]) -> Result<Option<Rewrite>> {
    let Some(mut elf) = Elf::read(input)? else { return Ok(None) };
    let Some(index) = elf.stored(Elf::MARKER).next() else { return Ok(None) };
    let mut header = editable_header(&elf, input)?;
    let old = elf.sections[index];
    let len = marker.len() as u64;
    let load = mapping_of(&elf, &old)?;
    let segment_table = elf.segment_table(&header);
    let section_table = elf.section_table(&header);
    let space = Space::behind(&elf, &header, index, load, input.len());
    if len > space.room {
        return Err(marker_too_long(len, space.room));
    }

    let size = old.size.max(len);
    let inserted = size.saturating_sub(space.in_file).next_multiple_of(elf.page_size());
    let replaced = size.min(space.in_file);
    let mut edits = Edits::default();
    let pieces = vec![Piece::Bytes(marker.to_vec()), Piece::Zeros(replaced + inserted - len)];
    edits.replace(old.offset..old.offset + replaced, pieces);

    let moved = |at: u64| if at >= old.offset + replaced { at + inserted } else { at };
    elf.sections.iter_mut().for_each(|section| section.offset = moved(section.offset));
    elf.sections[index].size = len;
    header.e_shoff.set(LE, moved(section_table.start));
    if old.offset + size > elf.segments[load].file_range().end {
        elf.segments[load].end_at(old.offset + size);
    }
    let segments: Vec<_> = elf.segments.into_iter().map(Segment::to_raw).collect();
    let sections: Vec<_> = elf.sections.into_iter().map(Section::to_raw).collect();
    edits.overwrite(0, pod::bytes_of(&header));
    edits.overwrite(segment_table.start, pod::bytes_of_slice(&segments));
    edits.overwrite(section_table.start, pod::bytes_of_slice(&sections));
    edits.into_rewrite(input).map(Some)
}

/// How far a marker may reach, in bytes from its start.
struct Space {
    /// Before it meets something else in the file.
    in_file: u64,
    /// At all, if what is not mapped moves out of the way.
    room: u64,
}

impl Space {
    fn behind(elf: &Elf, header: &FileHeader64<LE>, index: usize, load: usize, len: u64) -> Self {
        let marker = &elf.sections[index];
        let own = &elf.segments[load];
        let page = elf.page_size();
        let others = || {
            elf.segments
                .iter()
                .enumerate()
                .filter(|&(position, _)| position != load)
                .map(|(_, segment)| segment)
        };
        let mapped = || elf.sections.iter().filter(|section| section.is_allocated());
        let fixed = (others().map(|segment| segment.offset))
            .chain(mapped().filter(|section| section.is_stored()).map(|section| section.offset))
            .chain([elf.segment_table(header).start]);
        let fixed = distance(marker.offset, fixed);
        let movable =
            elf.sections.iter().filter(|section| section.is_stored()).map(|section| section.offset);
        let movable =
            distance(marker.offset, movable.chain([elf.section_table(header).start, len]));
        let in_file = fixed.min(movable).max(marker.size);

        let pages =
            others().filter(|segment| segment.is_load() && segment.address > marker.address);
        let pages = pages.map(|load| (load.address - load.address % page).max(marker.address + 1));
        let in_memory =
            distance(marker.address, pages.chain(mapped().map(|section| section.address)));
        // What is left of the reserve is mapped already.
        let in_segment = in_file.min(own.file_range().end - marker.offset);
        let room = match (own.file_size == own.memory_size, fixed) {
            (false, _) => in_segment,
            (true, u64::MAX) => in_memory,
            (true, _) => in_memory.min(in_file),
        };
        Self { in_file, room: room.max(in_segment).min(MARKER_LIMIT) }
    }
}

/// From `start` to the nearest of `others` after it, or `u64::MAX`.
fn distance(start: u64, others: impl Iterator<Item = u64>) -> u64 {
    others.filter(|&other| other > start).map(|other| other - start).min().unwrap_or(u64::MAX)
}
