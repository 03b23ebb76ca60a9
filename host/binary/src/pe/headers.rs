//! The headers of a PE file. Their fields have 32 bits, so sums of them cannot overflow a `u64`.

use std::borrow::Cow;
use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};
use object::pe::{ImageDosHeader, ImageSectionHeader, ImageSymbol};
use object::{LittleEndian as LE, pod};

use crate::ranges::{encloses, span};
use crate::sections::Sections;

/// Where fields are, from the `PE` signature. PE32 has them there too, apart from the image base.
pub(super) mod field {
    use std::mem::offset_of;

    use object::pe::ImageNtHeaders64 as Nt;

    pub const SECTION_COUNT: usize = offset_of!(Nt, file_header.number_of_sections);
    pub const SYMBOL_TABLE: usize = offset_of!(Nt, file_header.pointer_to_symbol_table);
    pub const SYMBOL_COUNT: usize = offset_of!(Nt, file_header.number_of_symbols);
    pub const OPTIONAL_SIZE: usize = offset_of!(Nt, file_header.size_of_optional_header);
    pub const OPTIONAL_HEADER: usize = offset_of!(Nt, optional_header);
    pub const INITIALIZED_SIZE: usize = offset_of!(Nt, optional_header.size_of_initialized_data);
    pub const IMAGE_BASE: usize = offset_of!(Nt, optional_header.image_base);
    pub const SECTION_ALIGNMENT: usize = offset_of!(Nt, optional_header.section_alignment);
    pub const FILE_ALIGNMENT: usize = offset_of!(Nt, optional_header.file_alignment);
    pub const IMAGE_SIZE: usize = offset_of!(Nt, optional_header.size_of_image);
    pub const CHECKSUM: usize = offset_of!(Nt, optional_header.check_sum);
}

const SECTION_SIZE: usize = size_of::<ImageSectionHeader>();
const SYMBOL_SIZE: u64 = size_of::<ImageSymbol>() as u64;
const PE32_PLUS: u64 = 0x20b;

/// A little-endian number, or 0 if it is not all there.
pub(super) fn number<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    let field = bytes.get(at..at + N).unwrap_or_default();
    field.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    /// Its first eight bytes, which is all that most linkers keep.
    pub name: String,
    /// Where its header is in [`Pe::bytes`].
    pub header: usize,
    pub addresses: Range<u64>,
    pub raw: Range<u64>,
}

/// The headers, as yet unchecked.
#[derive(Debug)]
pub(crate) struct Pe {
    /// The file offset of the signature.
    pub start: u64,
    /// From the signature to the end of the section table.
    pub bytes: Vec<u8>,
    pub sections: Vec<Section>,
}

impl Pe {
    /// `None` for other files, and for those whose sections cannot be listed.
    pub fn read(input: &Input) -> Result<Option<Self>> {
        let Some(start) = Self::find(input)? else { return Ok(None) };
        let head = read_if_there(input, start, field::OPTIONAL_HEADER)?;
        let table = field::OPTIONAL_HEADER + number::<2>(&head, field::OPTIONAL_SIZE) as usize;
        let end = table + number::<2>(&head, field::SECTION_COUNT) as usize * SECTION_SIZE;
        let bytes = read_if_there(input, start, end)?;
        if bytes.is_empty() || table < field::CHECKSUM + 4 {
            return Ok(None);
        }
        let mut pe = Self { start, bytes, sections: Vec::new() };
        let sections = (table..end).step_by(SECTION_SIZE).map(|at| pe.read_section(input, at));
        pe.sections = sections.collect::<Result<_>>()?;
        Ok(Some(pe))
    }

    /// Where the signature is, if this is a PE file.
    pub fn find(input: &Input) -> Result<Option<u64>> {
        let dos = read_if_there(input, 0, size_of::<ImageDosHeader>())?;
        let Ok(dos) = ImageDosHeader::parse(&*dos) else { return Ok(None) };
        let start = dos.nt_headers_offset().into();
        Ok((read_if_there(input, start, 4)? == b"PE\0\0").then_some(start))
    }

    fn read_section(&self, input: &Input, header: usize) -> Result<Section> {
        let text = |bytes: &[u8]| {
            let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
            String::from_utf8_lossy(name).into_owned()
        };
        let (fields, _): (&ImageSectionHeader, _) =
            pod::from_bytes(&self.bytes[header..]).expect("the whole table has been read");
        let mut name = text(&fields.name);
        // GNU ld keeps long names in the string table, which follows the symbols.
        if let Some(offset) = name.strip_prefix('/').and_then(|digits| digits.parse::<u64>().ok()) {
            let strings =
                self.get(field::SYMBOL_TABLE) + self.get(field::SYMBOL_COUNT) * SYMBOL_SIZE;
            name = text(&read_if_there(input, strings + offset, fields.name.len())?);
        }
        let raw_offset = fields.pointer_to_raw_data.get(LE).into();
        let raw_size = fields.size_of_raw_data.get(LE);
        let size = Some(fields.virtual_size.get(LE)).filter(|&size| size > 0).unwrap_or(raw_size);
        let raw = span(raw_offset, if raw_offset == 0 { 0 } else { raw_size.into() });
        let addresses = span(fields.virtual_address.get(LE).into(), size.into());
        Ok(Section { name, header, addresses, raw })
    }

    /// A 32-bit field.
    pub fn get(&self, at: usize) -> u64 {
        number::<4>(&self.bytes, at)
    }

    pub fn is_64_bit(&self) -> bool {
        number::<2>(&self.bytes, field::OPTIONAL_HEADER) == PE32_PLUS
    }

    /// Where a data directory's entry is in [`Pe::bytes`], if it has one.
    pub fn directory_entry(&self, index: usize) -> Option<usize> {
        let first = field::OPTIONAL_HEADER + if self.is_64_bit() { 112 } else { 96 };
        let end = field::OPTIONAL_HEADER + number::<2>(&self.bytes, field::OPTIONAL_SIZE) as usize;
        Some(first + index * 8).filter(|at| (index as u64) < self.get(first - 4) && at + 8 <= end)
    }

    /// A data directory's addresses, or the certificate's file range. Empty if there is none.
    pub fn directory(&self, index: usize) -> Range<u64> {
        self.directory_entry(index).map_or(0..0, |at| span(self.get(at), self.get(at + 4)))
    }

    /// A data directory's file offset and bytes.
    pub fn read_directory(&self, input: &Input, index: usize) -> Result<(u64, Vec<u8>)> {
        self.read_mapped(input, &self.directory(index))
            .map_err(|error| error.about(format!("data directory {index}")))
    }

    /// The file offset and bytes of a range of addresses.
    pub fn read_mapped(&self, input: &Input, addresses: &Range<u64>) -> Result<(u64, Vec<u8>)> {
        if addresses.is_empty() {
            return Ok((0, Vec::new()));
        }
        let range = self.file_range_of(addresses);
        let range = range.ok_or_else(|| Error::malformed("it leads outside every section"))?;
        Ok((range.start, input.read(range)?))
    }

    /// Where in the file these addresses come from, if they all do.
    pub fn file_range_of(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let section =
            self.sections.iter().find(|section| encloses(&section.addresses, addresses))?;
        let start = section.raw.start + (addresses.start - section.addresses.start);
        Some(span(start, addresses.end - addresses.start))
            .filter(|range| range.end <= section.raw.end)
    }
}

impl Sections for Pe {
    const BUNDLES: &str = ".hip_fat";
    const WRAPPERS: &str = ".hipFatB";
    const MARKER: &str = ".kpackrf";

    fn name_and_range(&self, index: usize) -> (Cow<'_, str>, Range<u64>) {
        let Section { name, addresses, raw, .. } = &self.sections[index];
        (name.into(), raw.start..raw.end.min(raw.start + (addresses.end - addresses.start)))
    }

    fn stored(&self, name: &str) -> impl Iterator<Item = usize> {
        let matches = move |section: &Section| !section.raw.is_empty() && section.name == name;
        (0..self.sections.len()).filter(move |&index| matches(&self.sections[index]))
    }
}

/// Empty if the file does not hold that many bytes there.
fn read_if_there(input: &Input, start: u64, len: usize) -> Result<Vec<u8>> {
    let range = span(start, len as u64);
    if range.end > input.len() { Ok(Vec::new()) } else { input.read(range) }
}
