//! Making a marker or bundles the whole of one section, and keeping every file offset and the checksum right.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::pe::{
    IMAGE_DIRECTORY_ENTRY_DEBUG, IMAGE_DIRECTORY_ENTRY_SECURITY, ImageDebugDirectory,
    ImageSectionHeader,
};
use object::{LittleEndian as LE, U32, pod};

use super::checksum::Checksum;
use super::headers::{Pe, Section, field, number};
use super::verify;
use crate::contents::Contents;
use crate::ranges::span;
use crate::rewrite::{Edits, Piece, Rewrite};
use crate::sections::Sections;
use crate::split_binary::{MARKER_LIMIT, marker_too_long};
use crate::wrapper;

/// The format's largest file alignment.
const ALIGNMENT_LIMIT: u64 = 64 << 10;
/// Far more than linkers write. The limit keeps searches through them cheap.
const SECTION_LIMIT: usize = 1024;

/// `None` if it is not a PE file with a marker.
pub(crate) fn plan_relink(
    input: &Input,
    marker: &[u8],
    drop_signature: bool,
) -> Result<Option<Rewrite>> {
    let Some(pe) = Pe::read(input)? else { return Ok(None) };
    let Some(index) = pe.stored(Pe::MARKER).next() else { return Ok(None) };
    Editor::new(input, &pe, drop_signature)?
        .finish(&pe.sections[index], &Contents::marker(marker))
        .map(Some)
}

/// Puts bundles where the marker is.
pub(crate) fn plan_join(
    input: &Input,
    contents: &Contents,
    drop_signature: bool,
) -> Result<Rewrite> {
    let no_marker = || Refusal::Unrewritable.because("it has no marker");
    let pe = Pe::read(input)?.ok_or_else(no_marker)?;
    let section = &pe.sections[pe.stored(Pe::MARKER).next().ok_or_else(no_marker)?];
    let mut editor = Editor::new(input, &pe, drop_signature)?;
    let (home, wrappers) = pe.read_wrappers(input)?;
    let indices = wrapper::packed_indices(&wrappers)
        .ok_or_else(|| Refusal::Unrewritable.because("it is only partly split"))?;
    let address = number::<8>(&pe.bytes, field::IMAGE_BASE).wrapping_add(section.addresses.start);
    for (index, offset) in indices.into_iter().zip(wrapper::offsets(&wrappers)) {
        editor.edits.overwrite(
            pe.sections[home].raw.start + offset,
            &contents.wrapper(address, index as usize).1,
        );
    }
    // AMD's tools leave the old section behind.
    for old in pe.sections.iter().filter(|old| old.name == Pe::BUNDLES) {
        editor.header_of(old).name = *b".unused\0";
    }
    editor.finish(section, contents)
}

/// A sound PE32+ file, and the changes to it so far.
pub(super) struct Editor<'a> {
    input: &'a Input,
    pe: &'a Pe,
    headers: Vec<u8>,
    pub edits: Edits,
    /// Each range that is replaced, and its new length.
    resized: Vec<(Range<u64>, u64)>,
    notes: Vec<String>,
}

impl<'a> Editor<'a> {
    pub fn new(input: &'a Input, pe: &'a Pe, drop_signature: bool) -> Result<Self> {
        if !pe.is_64_bit() {
            return Err(Refusal::Unrewritable
                .because("it is PE32; only 64-bit PE32+ files can be rewritten"));
        }
        if let Some(error) = verify::errors(pe, input.len()).first() {
            return Err(Refusal::Unrewritable.because(format!("it is damaged: {error}")));
        }
        if pe.get(field::FILE_ALIGNMENT) > ALIGNMENT_LIMIT || pe.sections.len() > SECTION_LIMIT {
            return Err(Refusal::Unrewritable
                .because("its FileAlignment or its number of sections is too large"));
        }
        // Windows maps such a file as it is, so nothing in it may move.
        if pe.get(field::SECTION_ALIGNMENT) < 4096 {
            return Err(Refusal::Unrewritable.because("its SectionAlignment is less than a page"));
        }
        let headers = pe.bytes.clone();
        let edits = Edits::default();
        let mut editor = Self { input, pe, headers, edits, resized: Vec::new(), notes: Vec::new() };
        editor.remove_signature(drop_signature)?;
        Ok(editor)
    }

    fn remove_signature(&mut self, is_allowed: bool) -> Result<()> {
        let certificate = self.pe.directory(IMAGE_DIRECTORY_ENTRY_SECURITY);
        let entry = self.pe.directory_entry(IMAGE_DIRECTORY_ENTRY_SECURITY);
        let Some(entry) = entry.filter(|_| !certificate.is_empty()) else { return Ok(()) };
        if !is_allowed {
            return Err(Refusal::Signed.because(
                "it is signed, and a change would break the signature; \
                 pass --drop-signature and sign the result",
            ));
        }
        self.headers[entry..entry + 8].fill(0);
        // After AMD's tools the entry is stale, and may name bytes that are something else.
        let is_last = self.pe.sections.iter().all(|section| section.raw.end <= certificate.start);
        if is_last && certificate.end <= self.input.len() {
            self.edits.replace(certificate.clone(), Vec::new());
            self.resized.push((certificate, 0));
        }
        self.notes.push("signature dropped; sign the file again".into());
        Ok(())
    }

    /// Gives `section` new contents. It keeps its addresses, as an image may have no holes.
    pub fn finish(mut self, section: &Section, contents: &Contents) -> Result<Rewrite> {
        let len = contents.len;
        let start = section.addresses.start;
        let later = self
            .pe
            .sections
            .iter()
            .map(|other| other.addresses.start)
            .filter(|&address| address > start);
        let room = later.map(|next| next - start).min().unwrap_or(u64::MAX);
        if contents.is_marker() && len > room.min(MARKER_LIMIT) {
            return Err(marker_too_long(len, room.min(MARKER_LIMIT)));
        }
        if len > room {
            let cause = format!(
                "its bundles need {len} bytes, and there is room for {room}; choose fewer targets, or --compress"
            );
            return Err(Refusal::Unrewritable.because(cause));
        }
        // Readers take the lesser of a section's two sizes, so one of them is the marker's. It is
        // the size in memory, unless that would leave a hole.
        let alignment = self.pe.get(field::FILE_ALIGNMENT);
        let old_span = section.addresses.end - start;
        let leaves_hole = len.next_multiple_of(self.pe.get(field::SECTION_ALIGNMENT)) < old_span;
        let size = if leaves_hole { old_span } else { len };
        let raw_size =
            if leaves_hole && contents.is_marker() { len } else { len.next_multiple_of(alignment) };
        // What follows moves by whole alignment units.
        let old_size = section.raw.end - section.raw.start;
        let new_len = raw_size + old_size.wrapping_sub(raw_size) % alignment;
        let mut pieces = contents.pieces.clone();
        pieces.push(Piece::Zeros(new_len - len));
        self.edits.replace(section.raw.clone(), pieces);
        self.resized.push((section.raw.clone(), new_len));

        let name = if contents.is_marker() { Pe::MARKER } else { Pe::BUNDLES };
        let header = self.header_of(section);
        header.name.copy_from_slice(name.as_bytes());
        header.virtual_size = encode(size)?;
        header.size_of_raw_data = encode(raw_size)?;
        let end = (start + size).next_multiple_of(self.pe.get(field::SECTION_ALIGNMENT));
        self.set(field::IMAGE_SIZE, end.max(self.pe.get(field::IMAGE_SIZE)))?;
        let initialized = self.pe.get(field::INITIALIZED_SIZE) + new_len;
        self.set(field::INITIALIZED_SIZE, initialized.saturating_sub(old_size))?;
        self.move_header_offsets()?;
        self.move_debug_offsets()?;
        self.seal()
    }

    fn set(&mut self, at: usize, value: u64) -> Result<()> {
        self.headers[at..at + 4].copy_from_slice(pod::bytes_of(&encode(value)?));
        Ok(())
    }

    fn header_of(&mut self, section: &Section) -> &mut ImageSectionHeader {
        pod::from_bytes_mut(&mut self.headers[section.header..]).expect("it was read from there").0
    }

    /// Where an input offset is in the output.
    fn new_offset(&self, offset: u64) -> u64 {
        let before = self.resized.iter().filter(|(range, _)| range.end <= offset);
        before.fold(offset, |at, (range, len)| (at + len).saturating_sub(range.end - range.start))
    }

    fn move_header_offsets(&mut self) -> Result<()> {
        for section in &self.pe.sections {
            let mut header = *self.header_of(section);
            for offset in [
                &mut header.pointer_to_raw_data,
                &mut header.pointer_to_relocations,
                &mut header.pointer_to_linenumbers,
            ] {
                *offset = encode(self.new_offset(offset.get(LE).into()))?;
            }
            *self.header_of(section) = header;
        }
        self.set(field::SYMBOL_TABLE, self.new_offset(self.pe.get(field::SYMBOL_TABLE)))
    }

    fn move_debug_offsets(&mut self) -> Result<()> {
        let (start, mut table) = self.pe.read_directory(self.input, IMAGE_DIRECTORY_ENTRY_DEBUG)?;
        let mut rest = &mut table[..];
        while let Ok((entry, after)) = pod::from_bytes_mut::<ImageDebugDirectory>(rest) {
            // The address is trusted first, since AMD's tools leave the offset stale.
            let data =
                span(entry.address_of_raw_data.get(LE).into(), entry.size_of_data.get(LE).into());
            let stated = entry.pointer_to_raw_data.get(LE).into();
            let offset = self.pe.file_range_of(&data).map_or(stated, |range| range.start);
            entry.pointer_to_raw_data = encode(self.new_offset(offset))?;
            rest = after;
        }
        self.edits.overwrite(start, &table);
        Ok(())
    }

    /// Adds the headers, with the checksum of the whole result.
    fn seal(mut self) -> Result<Rewrite> {
        let mut checksum = Checksum::default();
        self.with_checksum(0)?.write_to(self.input, &mut checksum)?;
        self.with_checksum(checksum.finish())
    }

    fn with_checksum(&mut self, checksum: u32) -> Result<Rewrite> {
        self.set(field::CHECKSUM, checksum.into())?;
        let mut edits = self.edits.clone();
        edits.overwrite(self.pe.start, &self.headers);
        Ok(Rewrite::new(edits.apply(0..self.input.len())?, self.notes.clone()))
    }
}

fn encode(value: u64) -> Result<U32<LE>> {
    let value = u32::try_from(value)
        .map_err(|_| Refusal::Unrewritable.because("it would grow past 4 GiB"))?;
    Ok(U32::new(LE, value))
}
