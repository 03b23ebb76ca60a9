//! Giving a split binary its bundles back. They go above everything else in memory, because the
//! addresses that they once had may be too few or in use.

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::{LittleEndian as LE, elf, pod};

use super::headers::{Elf, SEGMENT_SIZE, Section, Segment};
use super::pointers::Pointers;
use super::repoint::unpack_wrappers;
use super::tables::{Dynamic, update_symbols};
use super::validate::Valid;
use crate::contents::Contents;
use crate::ranges::{overlap, span};
use crate::rewrite::{Edits, Piece, Rewrite};
use crate::sections::Sections;

const PAGE: u64 = 4096;
/// The most zero-filled memory that is written out, so that the bundles can follow it.
const ZERO_FILL_LIMIT: u64 = 256 << 20;

/// Where the bundles go.
struct Place {
    /// The input offset at which they are inserted, after `padding` zeros.
    inserted_at: u64,
    padding: u64,
    address: u64,
    segments: Vec<Segment>,
}

pub(crate) fn plan_join(input: &Input, contents: &Contents) -> Result<Rewrite> {
    let no_marker = || Refusal::Unrewritable.because("it has no marker");
    let elf = Elf::read(input)?.ok_or_else(no_marker)?;
    let file = Valid::new(&elf, elf.stored(Elf::MARKER).next().ok_or_else(no_marker)?, input)?;
    let place = match in_new_segment(&file, contents.reserve()) {
        Some(place) => place,
        None => in_last_segment(&file, contents.reserve())?,
    };
    let mut edits = Edits::default();
    let pointers = Pointers::new(&file, &Dynamic::read(&elf, input)?)?;
    unpack_wrappers(&file, &pointers, contents, place.address, &mut edits)?;
    update_symbols(&file, Some(&|_| (place.address, 0)), &[], &mut edits)?;
    edits.replace(file.section.file_range(), vec![Piece::Zeros(file.section.size)]);

    // What follows in the file moves by whole pages.
    let inserted = (place.padding + contents.reserve()).next_multiple_of(PAGE);
    let mut pieces = vec![Piece::Zeros(place.padding)];
    pieces.extend(contents.pieces.iter().cloned());
    pieces.push(Piece::Zeros(inserted - place.padding - contents.len));
    edits.replace(place.inserted_at..place.inserted_at, pieces);
    let moved = |offset: u64| if offset >= place.inserted_at { offset + inserted } else { offset };

    let mut sections = elf.sections.clone();
    for section in &mut sections {
        if !section.is_allocated() {
            section.offset = moved(section.offset);
        }
        // AMD's tools leave the old section's header behind.
        if elf.name(section) == Elf::BUNDLES {
            section.name = 0;
        }
    }
    let offset = place.inserted_at + place.padding;
    sections[file.section_index] = Section {
        address: place.address,
        offset,
        size: contents.len,
        align: PAGE,
        ..*file.section
    };
    rename_section(&file, &mut edits)?;

    let mut header = file.header;
    header.e_phnum.set(LE, place.segments.len() as u16);
    header.e_shoff.set(LE, moved(file.section_table().start));
    let segments: Vec<_> = place.segments.into_iter().map(Segment::to_raw).collect();
    let sections: Vec<_> = sections.into_iter().map(Section::to_raw).collect();
    edits.overwrite(0, pod::bytes_of(&header));
    edits.overwrite(file.segment_table().start, pod::bytes_of_slice(&segments));
    edits.overwrite(file.section_table().start, pod::bytes_of_slice(&sections));
    edits.into_rewrite(input)
}

/// The bundle section's name is the shorter, so it is written over the marker's.
fn rename_section(file: &Valid, edits: &mut Edits) -> Result<()> {
    let own = span(file.section.name.into(), Elf::MARKER.len() as u64);
    let names = &file.elf.sections[file.elf.names_index];
    if file.elf.sections.iter().filter(|section| own.contains(&section.name.into())).count() > 1 {
        return Err(Refusal::Unrewritable.because("another section shares the marker's name"));
    }
    let mut name = Elf::BUNDLES.as_bytes().to_vec();
    name.resize(Elf::MARKER.len(), 0);
    edits.overwrite(names.offset + own.start, &name);
    Ok(())
}

/// The index of the segment that is highest in memory.
fn last_load(elf: &Elf) -> Option<usize> {
    (0..elf.segments.len())
        .filter(|&index| elf.segments[index].is_load())
        .max_by_key(|&index| elf.segments[index].address)
}

/// A read-only segment of their own, if there is room for one more program header.
fn in_new_segment(file: &Valid, len: u64) -> Option<Place> {
    let elf = file.elf;
    let table = file.segment_table();
    let slot = span(table.end, SEGMENT_SIZE);
    elf.load_holding(&(table.start..slot.end))?;
    if elf.sections.iter().any(|section| overlap(&section.file_range(), &slot))
        || overlap(&file.section_table(), &slot)
    {
        return None;
    }
    let last = last_load(elf)?;
    let align = elf.page_size();
    let inserted_at =
        elf.segments.iter().map(|segment| segment.file_range().end).max()?.min(file.input.len());
    let offset = inserted_at.next_multiple_of(PAGE);
    let address = elf.segments[last].addresses().end.next_multiple_of(align) + offset % align;
    let mut segments = elf.segments.clone();
    for own in segments.iter_mut().filter(|segment| segment.kind == elf::PT_PHDR) {
        own.file_size = own.file_size.max(slot.end - table.start);
        own.memory_size = own.file_size;
    }
    let segment = Segment {
        kind: elf::PT_LOAD,
        flags: elf::PF_R,
        offset,
        address,
        physical: address,
        file_size: len,
        memory_size: len,
        align,
    };
    segments.insert(last + 1, segment);
    Some(Place { inserted_at, padding: offset - inserted_at, address, segments })
}

/// The end of the last segment, whose zero-filled part then has to be in the file.
fn in_last_segment(file: &Valid, len: u64) -> Result<Place> {
    let no_room =
        || Refusal::Unrewritable.because("there is no room for a segment for its bundles");
    let mut segments = file.elf.segments.clone();
    let last = last_load(file.elf).ok_or_else(no_room)?;
    let load = segments[last];
    let inserted_at = load.file_range().end;
    let address = load.addresses().end.next_multiple_of(PAGE);
    let padding = address - load.address_of(inserted_at);
    let is_last_in_file = segments.iter().all(|segment| segment.file_range().end <= inserted_at)
        && file.segment_table().end <= inserted_at;
    if !is_last_in_file || padding > ZERO_FILL_LIMIT {
        return Err(no_room());
    }
    segments[last].end_at(inserted_at + padding + len);
    Ok(Place { inserted_at, padding, address, segments })
}
