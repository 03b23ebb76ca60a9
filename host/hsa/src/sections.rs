//! Checking a code object's section table. The runtime follows it without knowing the file's size.

use kpack_core::code_object::{CodeObject, Error, Location, Symbol};
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::{LittleEndian as LE, Pod, ReadRef};

/// The relocation types that write four bytes. The others write eight.
const NARROW_RELOCATIONS: [u32; 3] = [1, 2, 6];

const BAD_TABLE: Error<'static> = Error::Damaged("section headers");
const BAD_RELOCATION: Error<'static> = Error::Damaged("relocation");

struct Section<'a> {
    header: &'a SectionHeader64<LE>,
    bytes: &'a [u8],
}

impl<'a> Section<'a> {
    /// Even a section with no bytes must start in the file.
    fn read(file: &'a [u8], header: &'a SectionHeader64<LE>) -> Option<Self> {
        let start = usize::try_from(header.sh_offset.get(LE)).ok()?;
        let size =
            if header.sh_type.get(LE) == elf::SHT_NOBITS { 0 } else { header.sh_size.get(LE) };
        let bytes = file.get(start..)?.get(..usize::try_from(size).ok()?)?;
        Some(Self { header, bytes })
    }

    /// Its whole records. Bytes that are left over are ignored.
    fn records<T: Pod>(&self) -> Result<&'a [T], Error<'static>> {
        self.bytes.read_slice_at(0, self.bytes.len() / size_of::<T>()).map_err(|()| BAD_TABLE)
    }

    fn is_loaded(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_ALLOC)
    }

    fn has_string_at(&self, offset: u32) -> bool {
        self.header.sh_type.get(LE) == elf::SHT_STRTAB
            && (offset as usize) < self.bytes.len()
            && self.bytes.last() == Some(&0)
    }
}

/// Checks that sections lie in the file, names in their tables, and symbols and relocations in
/// the image. Returns the external symbols that relocations name, sorted.
pub(super) fn check(file: &[u8], code: &CodeObject<'_>) -> Result<Vec<String>, Error<'static>> {
    let header: &FileHeader64<LE> = file.read_at(0).map_err(|()| BAD_TABLE)?;
    let sections = read_sections(file, header).ok_or(BAD_TABLE)?;
    let names = sections.get(usize::from(header.e_shstrndx.get(LE).0)).ok_or(BAD_TABLE)?;
    let symbols = code.symbols().collect::<Result<Vec<_>, _>>()?;
    let mut externals = Vec::new();
    for section in &sections {
        if !names.has_string_at(section.header.sh_name.get(LE)) {
            return Err(BAD_TABLE);
        }
        let linked = sections.get(section.header.sh_link.get(LE) as usize).ok_or(BAD_TABLE)?;
        match section.header.sh_type.get(LE) {
            elf::SHT_SYMTAB | elf::SHT_DYNSYM => {
                for symbol in section.records()? {
                    check_symbol(symbol, linked, sections.len(), code)?;
                }
            }
            elf::SHT_RELA if section.is_loaded() => {
                for relocation in section.records()? {
                    if let Some(name) = external_of(relocation, code, &symbols)? {
                        externals.push(name);
                    }
                }
            }
            _ => {}
        }
    }
    externals.sort_unstable();
    externals.dedup();
    Ok(externals.into_iter().map(str::to_owned).collect())
}

/// Takes `e_shnum` as it stands, without ELF's extension for very many sections.
fn read_sections<'a>(file: &'a [u8], header: &FileHeader64<LE>) -> Option<Vec<Section<'a>>> {
    if usize::from(header.e_shentsize.get(LE)) != size_of::<SectionHeader64<LE>>() {
        return None;
    }
    let table = file.read_slice_at(header.e_shoff.get(LE), header.e_shnum.get(LE).into()).ok()?;
    table.iter().map(|header| Section::read(file, header)).collect()
}

fn is_in_image(code: &CodeObject<'_>, start: u64, size: u64) -> bool {
    let Some(end) = start.checked_add(size) else { return false };
    code.segments().any(|segment| segment.address <= start && end <= segment.address + segment.size)
}

fn check_symbol(
    symbol: &Sym64<LE>,
    names: &Section<'_>,
    section_count: usize,
    code: &CodeObject<'_>,
) -> Result<(), Error<'static>> {
    let section = symbol.st_shndx.get(LE);
    let is_placed = section != elf::SHN_UNDEF && !section.is_reserved();
    let is_sound_place = usize::from(section.0) < section_count
        && (symbol.st_type() != elf::STT_OBJECT || is_in_image(code, symbol.st_value.get(LE), 0));
    let is_sound = names.has_string_at(symbol.st_name.get(LE)) && (!is_placed || is_sound_place);
    if is_sound { Ok(()) } else { Err(Error::Damaged("symbol")) }
}

/// Checks one relocation, and returns its symbol's name if that is external.
fn external_of<'a>(
    relocation: &Rela64<LE>,
    code: &CodeObject<'_>,
    symbols: &[Symbol<'a>],
) -> Result<Option<&'a str>, Error<'static>> {
    let width = if NARROW_RELOCATIONS.contains(&relocation.r_type(LE, false).0) { 4 } else { 8 };
    if !is_in_image(code, relocation.r_offset.get(LE), width) {
        return Err(BAD_RELOCATION);
    }
    // The null symbol is not in the list.
    let Some(index) = relocation.r_sym(LE, false).checked_sub(1) else { return Ok(None) };
    let symbol = symbols.get(index as usize).ok_or(BAD_RELOCATION)?;
    Ok((symbol.location == Location::External).then_some(symbol.name))
}
