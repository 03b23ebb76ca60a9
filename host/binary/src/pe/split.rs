//! Turning a fat PE file into the edits that put a marker, or smaller bundles, in place of its
//! bundles.

use std::collections::HashSet;
use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::pe::{
    IMAGE_DIRECTORY_ENTRY_BASERELOC, IMAGE_DIRECTORY_ENTRY_EXPORT, IMAGE_DIRECTORY_ENTRY_SECURITY,
    IMAGE_NUMBEROF_DIRECTORY_ENTRIES,
};

use super::headers::{Pe, field, number};
use super::marker::Editor;
use crate::contents::Contents;
use crate::ranges::{overlap, span};
use crate::rewrite::Rewrite;
use crate::sections::Sections;
use crate::wrapper;

const BLOCK_HEADER_SIZE: usize = 8;
const RELOCATION_PADDING: u16 = 0;
const RELOCATION_64_BIT: u16 = 10;
const EXPORT_COUNT: usize = 20;
const EXPORT_ADDRESSES: usize = 28;

impl Pe {
    /// The contents take over the bundles' section header, so a full section table is no obstacle.
    pub fn plan_replacing(
        &self,
        input: &Input,
        index: usize,
        bundles: &[u64],
        contents: &Contents,
        drop_signature: bool,
    ) -> Result<Rewrite> {
        let mut editor = Editor::new(input, self, drop_signature)?;
        self.check_names()?;
        let (home, wrappers) = self.read_wrappers(input)?;
        let wrappers = wrapper::all_fat(&wrappers).ok_or_else(|| {
            Refusal::Unrewritable.because("it is partly split: some wrappers are packed")
        })?;
        let home = &self.sections[home];
        let section = &self.sections[index];
        let section_address = self.image_base().wrapping_add(section.addresses.start);
        let mut slots = HashSet::new();
        for (n, fat) in wrappers.into_iter().enumerate() {
            let offset = section.raw.start.checked_add(fat.pointer.wrapping_sub(section_address));
            let Some(ordinal) = offset.and_then(|offset| bundles.binary_search(&offset).ok())
            else {
                return Err(Refusal::Unrewritable
                    .because(format!("wrapper {n} points at no bundle's start")));
            };
            editor.edits.overwrite(
                home.raw.start + fat.offset,
                &contents.wrapper(section_address, ordinal).1,
            );
            slots.insert(home.addresses.start + fat.offset + wrapper::POINTER_OFFSET);
        }
        self.check_relocations(input, &section.addresses, &slots)?;
        self.check_directories(input, &section.addresses)?;
        editor.finish(section, contents)
    }

    fn image_base(&self) -> u64 {
        number::<8>(&self.bytes, field::IMAGE_BASE)
    }

    /// Refuses a relocation in the bundles, or one that leads there from anywhere but `slots`.
    fn check_relocations(
        &self,
        input: &Input,
        bundles: &Range<u64>,
        slots: &HashSet<u64>,
    ) -> Result<()> {
        let table = self.read_directory(input, IMAGE_DIRECTORY_ENTRY_BASERELOC)?.1;
        let mut rest = &table[..];
        while rest.len() >= BLOCK_HEADER_SIZE {
            let page = number::<4>(rest, 0);
            let len = number::<4>(rest, 4) as usize;
            let entries = rest.get(BLOCK_HEADER_SIZE..len);
            let entries = entries
                .ok_or_else(|| Refusal::Unrewritable.because("its relocations are damaged"))?;
            for entry in entries.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes)) {
                let address = page + u64::from(entry & 0xfff);
                match entry >> 12 {
                    RELOCATION_PADDING => {}
                    RELOCATION_64_BIT if slots.contains(&address) => {}
                    RELOCATION_64_BIT => self.check_pointer(input, bundles, address)?,
                    other => {
                        return Err(Refusal::Unrewritable
                            .because(format!("it has a relocation of type {other}")));
                    }
                }
            }
            rest = &rest[len..];
        }
        Ok(())
    }

    fn check_pointer(&self, input: &Input, bundles: &Range<u64>, address: u64) -> Result<()> {
        let mut pointer = [0; 8];
        if let Some(range) = self.file_range_of(&span(address, 8)) {
            input.read_exact_at(range.start, &mut pointer)?;
        }
        let target = u64::from_le_bytes(pointer).wrapping_sub(self.image_base());
        if bundles.contains(&target) || overlap(bundles, &span(address, 8)) {
            return Err(Refusal::Unrewritable.because(format!(
                "the relocation at {address:#x} is no wrapper's, yet leads into {}",
                Self::BUNDLES
            )));
        }
        Ok(())
    }

    /// Refuses a table or an export that would vanish with the bundles.
    fn check_directories(&self, input: &Input, bundles: &Range<u64>) -> Result<()> {
        let mut mapped = (0..IMAGE_NUMBEROF_DIRECTORY_ENTRIES)
            .filter(|&index| index != IMAGE_DIRECTORY_ENTRY_SECURITY);
        if let Some(index) = mapped.find(|&index| overlap(&self.directory(index), bundles)) {
            return Err(Refusal::Unrewritable
                .because(format!("data directory {index} is in {}", Self::BUNDLES)));
        }
        let exports = self.read_directory(input, IMAGE_DIRECTORY_ENTRY_EXPORT)?.1;
        let get = |at| number::<4>(&exports, at);
        let table = self.read_mapped(input, &span(get(EXPORT_ADDRESSES), get(EXPORT_COUNT) * 4));
        let table = table.map_err(|error| error.about("the export table"))?.1;
        if table.chunks(4).any(|export| bundles.contains(&number::<4>(export, 0))) {
            return Err(
                Refusal::Unrewritable.because(format!("an export leads into {}", Self::BUNDLES))
            );
        }
        Ok(())
    }
}
