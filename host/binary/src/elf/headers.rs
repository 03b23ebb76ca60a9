//! The file, program and section headers, in one form for every class and byte order.

use std::borrow::Cow;
use std::ops::Range;

use kpack_base::Result;
use kpack_base::input::Input;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, LittleEndian as LE, Pod, U32, U64, pod};

use crate::ranges::{encloses, span};
use crate::sections::Sections;

pub(super) const FILE_HEADER_SIZE: u64 = size_of::<FileHeader64<LE>>() as u64;
pub(super) const SEGMENT_SIZE: u64 = size_of::<elf::ProgramHeader64<LE>>() as u64;
pub(super) const SECTION_SIZE: u64 = size_of::<elf::SectionHeader64<LE>>() as u64;

/// A header or name table that claims more bytes than this is taken for damage.
const TABLE_LIMIT: u64 = 64 << 20;
/// Names are cut here, so that looking at every one stays cheap.
const NAME_LIMIT: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    pub name: u32,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
}

impl Section {
    /// A header that stands for no section.
    pub const NONE: Self = Self {
        name: 0,
        kind: elf::SHT_NULL,
        flags: elf::SectionFlags(0),
        address: 0,
        offset: 0,
        size: 0,
        link: 0,
        info: 0,
        align: 0,
        entry_size: 0,
    };

    fn from_raw<H: SectionHeader>(raw: &H, endian: H::Endian) -> Self {
        Self {
            name: raw.sh_name(endian),
            kind: raw.sh_type(endian),
            flags: raw.sh_flags(endian),
            address: raw.sh_addr(endian).into(),
            offset: raw.sh_offset(endian).into(),
            size: raw.sh_size(endian).into(),
            link: raw.sh_link(endian),
            info: raw.sh_info(endian),
            align: raw.sh_addralign(endian).into(),
            entry_size: raw.sh_entsize(endian).into(),
        }
    }

    pub fn to_raw(self) -> elf::SectionHeader64<LE> {
        elf::SectionHeader64 {
            sh_name: U32::new(LE, self.name),
            sh_type: U32::new(LE, self.kind),
            sh_flags: U64::new(LE, self.flags),
            sh_addr: U64::new(LE, self.address),
            sh_offset: U64::new(LE, self.offset),
            sh_size: U64::new(LE, self.size),
            sh_link: U32::new(LE, self.link),
            sh_info: U32::new(LE, self.info),
            sh_addralign: U64::new(LE, self.align),
            sh_entsize: U64::new(LE, self.entry_size),
        }
    }

    /// Whether it has bytes in the file.
    pub fn is_stored(&self) -> bool {
        self.size > 0 && !matches!(self.kind, elf::SHT_NOBITS | elf::SHT_NULL)
    }

    pub fn is_allocated(&self) -> bool {
        self.flags.0 & elf::SHF_ALLOC.0 != 0
    }

    /// Empty unless it is stored.
    pub fn file_range(&self) -> Range<u64> {
        span(self.offset, if self.is_stored() { self.size } else { 0 })
    }

    pub fn addresses(&self) -> Range<u64> {
        span(self.address, self.size)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub kind: elf::ProgramType,
    pub flags: elf::ProgramFlags,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl Segment {
    fn from_raw<H: ProgramHeader>(raw: &H, endian: H::Endian) -> Self {
        Self {
            kind: raw.p_type(endian),
            flags: raw.p_flags(endian),
            offset: raw.p_offset(endian).into(),
            address: raw.p_vaddr(endian).into(),
            physical: raw.p_paddr(endian).into(),
            file_size: raw.p_filesz(endian).into(),
            memory_size: raw.p_memsz(endian).into(),
            align: raw.p_align(endian).into(),
        }
    }

    pub fn to_raw(self) -> elf::ProgramHeader64<LE> {
        elf::ProgramHeader64 {
            p_type: U32::new(LE, self.kind),
            p_flags: U32::new(LE, self.flags),
            p_offset: U64::new(LE, self.offset),
            p_vaddr: U64::new(LE, self.address),
            p_paddr: U64::new(LE, self.physical),
            p_filesz: U64::new(LE, self.file_size),
            p_memsz: U64::new(LE, self.memory_size),
            p_align: U64::new(LE, self.align),
        }
    }

    pub fn is_load(&self) -> bool {
        self.kind == elf::PT_LOAD
    }

    pub fn is_writable(&self) -> bool {
        self.flags.0 & elf::PF_W.0 != 0
    }

    pub fn file_range(&self) -> Range<u64> {
        span(self.offset, self.file_size)
    }

    pub fn addresses(&self) -> Range<u64> {
        span(self.address, self.memory_size)
    }

    /// The address of a file offset at or after the segment's start.
    pub fn address_of(&self, offset: u64) -> u64 {
        self.address + (offset - self.offset)
    }

    /// Ends the segment at a file offset, with no zero-filled part.
    pub fn end_at(&mut self, offset: u64) {
        self.file_size = offset - self.offset;
        self.memory_size = self.file_size;
    }

    /// Gives the segment a new start, in the file and in memory.
    pub fn start_at(&mut self, offset: u64, address: u64) {
        self.physical = self.physical.wrapping_add(address.wrapping_sub(self.address));
        (self.offset, self.address) = (offset, address);
    }
}

/// The headers of an executable or shared library. Their values are as yet unchecked.
#[derive(Debug)]
pub(crate) struct Elf {
    /// The file header, if the file is 64-bit and little-endian.
    pub header: Option<FileHeader64<LE>>,
    /// Whether it is an object file.
    pub is_relocatable: bool,
    /// Empty if the table cannot be read.
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    /// The index and the contents of the section name table.
    pub names_index: usize,
    pub names: Vec<u8>,
}

impl Elf {
    /// `None` for other files, and for those whose sections cannot be listed.
    pub fn read(input: &Input) -> Result<Option<Self>> {
        Ok(Self::read_any(input)?.filter(|elf| !elf.is_relocatable))
    }

    /// The same, but also for an object file.
    pub fn read_any(input: &Input) -> Result<Option<Self>> {
        let Some(start) = read_table::<u8>(input, 0, FILE_HEADER_SIZE)? else { return Ok(None) };
        if let Ok(header) = FileHeader32::<Endianness>::parse(&*start) {
            return Self::read_tables(input, header);
        }
        let Ok(header) = FileHeader64::<Endianness>::parse(&*start) else { return Ok(None) };
        let little = pod::from_bytes(&start).ok().filter(|_| header.is_little_endian());
        let elf = Self::read_tables(input, header)?;
        Ok(elf.map(|elf| Self { header: little.map(|(header, _)| *header), ..elf }))
    }

    fn read_tables<H: FileHeader>(input: &Input, header: &H) -> Result<Option<Self>> {
        let Ok(endian) = header.endian() else { return Ok(None) };
        if !matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN | elf::ET_REL)
            || header.e_machine(endian) == elf::EM_AMDGPU
        {
            return Ok(None);
        }
        let sections = read_sections(input, header, endian)?;
        let names_index = match (header.e_shstrndx(endian), sections.first()) {
            (elf::SHN_XINDEX, Some(first)) => first.link as usize,
            (index, _) => index.0.into(),
        };
        let Some(names) = sections.get(names_index) else { return Ok(None) };
        let Some(names) = read_table(input, names.offset, names.size)? else { return Ok(None) };

        let offset = header.e_phoff(endian).into();
        let count = header.e_phnum(endian).into();
        let segments = read_table::<H::ProgramHeader>(input, offset, count)?.unwrap_or_default();
        let segments = segments.iter().map(|raw| Segment::from_raw(raw, endian)).collect();
        let is_relocatable = header.e_type(endian) == elf::ET_REL;
        Ok(Some(Self { header: None, is_relocatable, segments, sections, names_index, names }))
    }

    pub fn name(&self, section: &Section) -> Cow<'_, str> {
        let rest = self.names.get(section.name as usize..).unwrap_or_default();
        let len = rest.iter().take(NAME_LIMIT).take_while(|&&byte| byte != 0).count();
        String::from_utf8_lossy(&rest[..len])
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.is_load())
    }

    pub fn dynamic_segment(&self) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC)
    }

    pub fn segment_table(&self, header: &FileHeader64<LE>) -> Range<u64> {
        span(header.e_phoff.get(LE), self.segments.len() as u64 * SEGMENT_SIZE)
    }

    pub fn section_table(&self, header: &FileHeader64<LE>) -> Range<u64> {
        span(header.e_shoff.get(LE), self.sections.len() as u64 * SECTION_SIZE)
    }

    /// The largest page size that it was linked for.
    pub fn page_size(&self) -> u64 {
        self.loads().map(|load| load.align).fold(4096, u64::max)
    }

    /// The index of the segment that maps all of this file range.
    pub fn load_holding(&self, range: &Range<u64>) -> Option<usize> {
        self.segments
            .iter()
            .position(|segment| segment.is_load() && encloses(&segment.file_range(), range))
    }

    /// Where in the file these addresses come from, if they all do.
    pub fn file_range_of(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let load =
            self.loads().find(|load| encloses(&span(load.address, load.file_size), addresses))?;
        Some(span(load.offset + (addresses.start - load.address), addresses.end - addresses.start))
    }
}

impl Sections for Elf {
    const BUNDLES: &str = ".hip_fatbin";
    const WRAPPERS: &str = ".hipFatBinSegment";
    const MARKER: &str = ".rocm_kpack_ref";

    fn stored(&self, name: &str) -> impl Iterator<Item = usize> {
        let matches = move |section: &Section| section.is_stored() && self.name(section) == name;
        (0..self.sections.len()).filter(move |&index| matches(&self.sections[index]))
    }

    fn name_and_range(&self, index: usize) -> (Cow<'_, str>, Range<u64>) {
        (self.name(&self.sections[index]), self.sections[index].file_range())
    }
}

fn read_sections<H: FileHeader>(
    input: &Input,
    file: &H,
    endian: H::Endian,
) -> Result<Vec<Section>> {
    let offset = file.e_shoff(endian).into();
    if offset == 0 || usize::from(file.e_shentsize(endian)) != size_of::<H::SectionHeader>() {
        return Ok(Vec::new());
    }
    let read = |count| -> Result<Vec<Section>> {
        let table = read_table::<H::SectionHeader>(input, offset, count)?.unwrap_or_default();
        Ok(table.iter().map(|raw| Section::from_raw(raw, endian)).collect())
    };
    match file.e_shnum(endian) {
        // A count too large for the file header is in the first section header.
        0 => read(read(1)?.first().map_or(0, |first| first.size)),
        count => read(count.into()),
    }
}

/// `None` if the file does not hold such a table.
fn read_table<T: Pod>(input: &Input, offset: u64, count: u64) -> Result<Option<Vec<T>>> {
    let len = count.saturating_mul(size_of::<T>() as u64);
    let range = span(offset, len);
    if len > TABLE_LIMIT || range.end > input.len() {
        return Ok(None);
    }
    Ok(pod::slice_from_all_bytes(&input.read(range)?).ok().map(<[T]>::to_vec))
}
