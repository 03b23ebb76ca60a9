//! Finding the metadata notes. A linker keeps one for each object or LTO partition that it joins.

use super::elf::{Note, PT_NOTE, ProgramHeader, slice};
use super::error::{Error, Result};

const NT_AMDGPU_METADATA: u32 = 32;

/// A walk over the metadata notes of a file.
#[derive(Clone, Debug)]
pub(super) struct MetadataNotes<'a> {
    file: &'a [u8],
    /// The program headers that have not been looked at.
    headers: &'a [[u8; ProgramHeader::SIZE]],
    /// What is left of the current segment.
    notes: &'a [u8],
    /// Segments that add up to more than the file overlap, and would make the walk quadratic.
    bytes_left: usize,
}

impl<'a> MetadataNotes<'a> {
    pub fn new(file: &'a [u8], headers: &'a [[u8; ProgramHeader::SIZE]]) -> Self {
        Self { file, headers, notes: &[], bytes_left: file.len() }
    }

    /// The body of the next note.
    pub fn try_next(&mut self) -> Result<'static, Option<&'a [u8]>> {
        const DAMAGED: Error<'static> = Error::Damaged("note");
        loop {
            while !self.notes.is_empty() {
                let (rest, note) = Note::parse(self.notes).map_err(|_| DAMAGED)?;
                self.notes = rest;
                if note.kind == NT_AMDGPU_METADATA && note.owner == b"AMDGPU\0" {
                    return Ok(Some(note.body));
                }
            }
            let Some((header, rest)) = self.headers.split_first() else { return Ok(None) };
            self.headers = rest;
            let header = ProgramHeader::new(header);
            if header.kind == PT_NOTE {
                self.notes = slice(self.file, header.offset, header.file_size, "note")?;
                self.bytes_left = self.bytes_left.checked_sub(self.notes.len()).ok_or(DAMAGED)?;
            }
        }
    }
}
