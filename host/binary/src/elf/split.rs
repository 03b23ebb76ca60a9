//! Turning a fat binary into the edits that put a marker, or smaller bundles, in place of its
//! bundles.

use kpack_base::Result;
use kpack_base::input::Input;
use object::{LittleEndian as LE, pod};

use super::headers::{Elf, Section, Segment};
use super::layout::Layout;
use super::moves::{Move, fill, move_sections};
use super::pointers::Pointers;
use super::repoint::repoint_wrappers;
use super::tables::{Dynamic, update_symbols};
use super::validate::Valid;
use crate::contents::Contents;
use crate::rewrite::{Edits, Piece, Rewrite};
use crate::sections::Sections;

/// The marker section's name with its NUL. Inserting it keeps what follows aligned to as much.
const NAME_LEN: u64 = Elf::MARKER.len() as u64 + 1;
const _: () = assert!(NAME_LEN.is_power_of_two());

impl Elf {
    /// `contents` must fit in the section with this index. `bundles` has the old ones' offsets.
    pub fn plan_replacing(
        &self,
        input: &Input,
        index: usize,
        bundles: &[u64],
        contents: &Contents,
    ) -> Result<Rewrite> {
        let file = Valid::of_fat(self, index, input)?;
        let dynamic = Dynamic::read(file.elf, input)?;
        let pointers = Pointers::new(&file, &dynamic)?;
        let mut edits = Edits::default();
        repoint_wrappers(&file, &pointers, bundles, contents, &mut edits)?;

        let reserved = contents.reserve().min(file.section.size);
        let layout = Layout::plan(&file, &dynamic, &pointers, file.section.offset + reserved)?;
        let moves = layout.moves();
        dynamic.update(&moves, &mut edits);
        let replace = |address: u64| {
            let offset = file.section.offset + (address - file.section.address);
            let (start, len) = contents
                .place_of(bundles.partition_point(|&start| start <= offset).saturating_sub(1));
            (file.section.address + start, len)
        };
        update_symbols(&file, Some(&replace), &moves, &mut edits)?;

        let mut output = Editor {
            names_in_place: contents.is_marker() && names_can_grow(&file),
            file,
            layout,
            edits,
        };
        output.replace_bundles(contents)?;
        output.write_segments()?;
        output.write_sections(contents, &moves);
        let pieces = output.edits.apply(0..input.len())?;
        let mut note = output.layout.note;
        if !contents.is_marker() {
            note = note.map(|note| note.replace("GPU code", "the other GPUs' code"));
        }
        Ok(Rewrite::new(pieces, note.into_iter().collect()))
    }
}

/// Whether what follows the section name table may shift. After patchelf, segments follow it.
fn names_can_grow(file: &Valid) -> bool {
    let end = file.elf.sections[file.elf.names_index].file_range().end;
    let stays = |section: &Section| section.offset < end || section.align <= NAME_LEN;
    file.elf.segments.iter().all(|segment| segment.file_range().end < end)
        && file.segment_table().end < end
        && file.elf.sections.iter().all(stays)
}

struct Editor<'a> {
    file: Valid<'a>,
    layout: Layout,
    /// Whether the section name table grows where it is. Otherwise a marker's longer copy goes at the end of the file.
    names_in_place: bool,
    edits: Edits,
}

impl Editor<'_> {
    fn names(&self) -> &Section {
        &self.file.elf.sections[self.file.elf.names_index]
    }

    /// Where an input offset is in the output.
    fn new_offset(&self, offset: u64) -> u64 {
        let shifts = self.names_in_place && offset >= self.names().file_range().end;
        self.layout.offset_after_cut(offset) + if shifts { NAME_LEN } else { 0 }
    }

    /// The contents, then whatever made way for the new program header, then what is left of the gap.
    fn replace_bundles(&mut self, contents: &Contents) -> Result<()> {
        let start = self.file.section.offset;
        let Layout { gap, cut, room, .. } = &self.layout;
        let evicted = room.as_ref().map_or(&[][..], |room| &room.evicted);
        let mut pieces = contents.pieces.clone();
        pieces.extend(fill(start + contents.len, &[], evicted, gap.end - cut, &mut self.edits)?);
        self.edits.replace(start..gap.end, pieces);
        Ok(())
    }

    /// The program header table with the room behind it, and the file header.
    fn write_segments(&mut self) -> Result<()> {
        let encode = |segment: Segment| {
            Segment { offset: self.new_offset(segment.offset), ..segment }.to_raw()
        };
        let segments: Vec<_> = self.layout.segments(&self.file).into_iter().map(encode).collect();
        let table = self.file.segment_table();
        let (slid, end) = match &self.layout.room {
            Some(room) => (room.slid.as_slice(), room.cleared.end),
            None => (&[][..], table.end),
        };
        let pieces = fill(table.start, pod::bytes_of_slice(&segments), slid, end, &mut self.edits)?;
        self.edits.replace(table.start..end, pieces);

        let mut header = self.file.header;
        header.e_phnum.set(LE, segments.len() as u16);
        header.e_phoff.set(LE, self.new_offset(table.start));
        header.e_shoff.set(LE, self.new_offset(self.file.section_table().start));
        self.edits.overwrite(0, pod::bytes_of(&header));
        Ok(())
    }

    /// The section header table, in its old order: GNU strip mishandles any other.
    fn write_sections(&mut self, contents: &Contents, moves: &[Move]) {
        let elf = self.file.elf;
        let mut sections = elf.sections.clone();
        move_sections(&mut sections, moves);
        for section in &mut sections {
            section.offset = self.new_offset(section.offset);
        }
        sections[self.file.section_index].size = contents.len;
        if contents.is_marker() {
            sections[self.file.section_index].name = elf.names.len() as u32;
            self.add_marker_name(&mut sections[elf.names_index]);
        }

        let table: Vec<_> = sections.into_iter().map(Section::to_raw).collect();
        self.edits.overwrite(self.file.section_table().start, pod::bytes_of_slice(&table));
    }

    fn add_marker_name(&mut self, new_names: &mut Section) {
        let old = self.names().file_range();
        let name = Piece::Bytes([Elf::MARKER.as_bytes(), b"\0"].concat());
        new_names.size += NAME_LEN;
        if self.names_in_place {
            self.edits.replace(old.end..old.end, vec![name]);
        } else {
            let end = self.file.input.len();
            new_names.offset = self.new_offset(end);
            self.edits.replace(end..end, vec![Piece::Copy(old), name]);
        }
    }
}
