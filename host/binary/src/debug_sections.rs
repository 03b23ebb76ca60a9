//! Finding the debug sections of a code object, and removing them.
//!
//! Everything that a segment covers stays where it is. The other sections are packed behind it.

use std::ops::Range;

use kpack_base::Result;
use kpack_base::input::Input;
use object::elf::{FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::{LittleEndian as LE, Pod, elf, pod};

/// Section numbers from here on have special meanings.
const RESERVED_INDICES: usize = 0xff00;
const ALLOC: u64 = 0x2;
const INFO_LINK: u64 = 0x40;
/// No linker aligns more what is not loaded.
const ALIGNMENT_LIMIT: u64 = 4096;
/// Room for the most section headers that there can be.
const TABLE_LIMIT: u64 = 4 << 20;

type Header = SectionHeader64<LE>;

/// What comes of stripping an object.
#[derive(Debug)]
pub enum Stripping {
    /// The object without its debug sections.
    Done(Vec<u8>),
    /// It has none, or is no linked code object.
    NotNeeded,
    /// It has some, but is damaged or laid out so that its image would change.
    Unsafe,
}

/// Whether a section of this name holds DWARF.
pub fn is_debug_section(name: &str) -> bool {
    name.starts_with(".debug_") || name.starts_with(".zdebug_")
}

/// The size of the debug sections of a code object. It reads only the headers and their names.
pub fn debug_bytes(object: &Input) -> Result<u64> {
    let start = object.read_start(size_of::<FileHeader64<LE>>() as u64)?;
    let Some(header) = file_header(&start) else { return Ok(0) };
    let read = |offset: u64, size: u64| match offset.checked_add(size) {
        Some(end) if end <= object.len() && size <= TABLE_LIMIT => object.read(offset..end),
        _ => Ok(Vec::new()),
    };
    let count = u64::from(header.e_shnum.get(LE));
    let table = read(header.e_shoff.get(LE), count * size_of::<Header>() as u64)?;
    let sections: &[Header] = pod::slice_from_all_bytes(&table).unwrap_or_default();
    let Some(names) = sections.get(usize::from(header.e_shstrndx.get(LE).0)) else { return Ok(0) };
    let names = read(names.sh_offset.get(LE), names.sh_size.get(LE))?;
    let debug =
        sections.iter().filter(|section| has_debug_name(section, &names)).filter_map(stored_range);
    Ok(debug.fold(0_u64, |sum, range| sum.saturating_add(range.len() as u64)).min(object.len()))
}

/// Removes the debug sections of a linked code object, with their relocations and symbols.
pub fn strip_debug(bytes: &[u8]) -> Stripping {
    let Some(file) = File::parse(bytes) else { return Stripping::NotNeeded };
    let goes = file.debug_sections();
    if !goes.contains(&true) {
        return Stripping::NotNeeded;
    }
    file.without(&goes).map_or(Stripping::Unsafe, Stripping::Done)
}

/// `None` for anything but a linked code object.
fn file_header(bytes: &[u8]) -> Option<&FileHeader64<LE>> {
    let (header, _) = pod::from_bytes::<FileHeader64<LE>>(bytes).ok()?;
    let is_code_object = bytes.starts_with(b"\x7fELF\x02\x01")
        && header.e_machine.get(LE) == elf::EM_AMDGPU
        && header.e_type.get(LE) == elf::ET_DYN
        && usize::from(header.e_shentsize.get(LE)) == size_of::<Header>();
    is_code_object.then_some(header)
}

fn has_debug_name(section: &Header, names: &[u8]) -> bool {
    let name = names.get(section.sh_name.get(LE) as usize..).unwrap_or_default();
    // The start of the name decides, and a damaged one may have no end.
    is_debug_section(&String::from_utf8_lossy(&name[..name.len().min(8)]))
}

fn range(offset: u64, size: u64) -> Option<Range<usize>> {
    Some(offset.try_into().ok()?..offset.checked_add(size)?.try_into().ok()?)
}

fn table<T: Pod>(bytes: &[u8], offset: u64, count: u16) -> Option<&[T]> {
    let rest = bytes.get(usize::try_from(offset).ok()?..)?;
    Some(pod::slice_from_bytes(rest, count.into()).ok()?.0)
}

fn has_flag(section: &Header, flag: u64) -> bool {
    section.sh_flags.get(LE).0 & flag != 0
}

fn is_relocations(section: &Header) -> bool {
    matches!(section.sh_type.get(LE), elf::SHT_RELA | elf::SHT_REL)
}

fn stored_range(section: &Header) -> Option<Range<usize>> {
    match section.sh_type.get(LE) {
        elf::SHT_NULL | elf::SHT_NOBITS => Some(0..0),
        _ => range(section.sh_offset.get(LE), section.sh_size.get(LE)),
    }
}

/// The new number of each item of a table, or `None` for one that goes.
fn renumber(goes: impl Iterator<Item = bool>) -> Vec<Option<u32>> {
    let mut numbers = 0..;
    goes.map(|goes| if goes { None } else { numbers.next() }).collect()
}

/// The section that a symbol is defined in, or 0.
fn home(symbol: &Sym64<LE>) -> usize {
    Some(usize::from(symbol.st_shndx.get(LE).0)).filter(|&at| at < RESERVED_INDICES).unwrap_or(0)
}

struct File<'a> {
    bytes: &'a [u8],
    header: &'a FileHeader64<LE>,
    sections: &'a [Header],
    names: &'a [u8],
}

impl<'a> File<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = file_header(bytes)?;
        let sections: &[Header] = table(bytes, header.e_shoff.get(LE), header.e_shnum.get(LE))?;
        let names = sections.get(usize::from(header.e_shstrndx.get(LE).0))?;
        let names = bytes.get(stored_range(names)?)?;
        Some(Self { bytes, header, sections, names })
    }

    fn data(&self, section: &Header) -> Option<&'a [u8]> {
        self.bytes.get(stored_range(section)?)
    }

    fn records<T: Pod>(&self, section: &Header) -> Option<&'a [T]> {
        pod::slice_from_all_bytes(self.data(section)?).ok()
    }

    /// Whether each section is one, or relocates one.
    fn debug_sections(&self) -> Vec<bool> {
        let is_debug = |section: &Header| has_debug_name(section, self.names);
        let relocated = |section: &Header| {
            self.sections.get(section.sh_info.get(LE) as usize).filter(|_| is_relocations(section))
        };
        let goes = |section| is_debug(section) || relocated(section).is_some_and(is_debug);
        self.sections.iter().map(goes).collect()
    }

    /// Where the part of the file ends that a loader reads.
    fn loaded_end(&self) -> Option<usize> {
        let start = self.header.e_phoff.get(LE);
        let segments: &[ProgramHeader64<LE>] =
            table(self.bytes, start, self.header.e_phnum.get(LE))?;
        if usize::from(self.header.e_phentsize.get(LE)) != size_of::<ProgramHeader64<LE>>() {
            return None;
        }
        let mut end = range(start, size_of_val(segments) as u64)?.end.max(size_of_val(self.header));
        for segment in segments {
            end = end.max(range(segment.p_offset.get(LE), segment.p_filesz.get(LE))?.end);
        }
        for section in self.sections.iter().filter(|section| has_flag(section, ALLOC)) {
            end = end.max(stored_range(section)?.end);
        }
        Some(end)
    }

    /// Whether somebody has appended data that no header describes.
    fn has_trailer(&self, loaded_end: usize) -> Option<bool> {
        let table = range(self.header.e_shoff.get(LE), size_of_val(self.sections) as u64)?;
        let mut end = loaded_end.max(table.end);
        for section in self.sections {
            end = end.max(stored_range(section)?.end);
        }
        Some(self.bytes.get(end..)?.iter().any(|&byte| byte != 0))
    }

    /// `.dynsym` is part of the image, so the sections that it names must keep their numbers.
    fn keeps_loaded_numbers(&self, first_to_go: usize) -> Option<bool> {
        let is_loaded = |section| has_flag(section, ALLOC);
        let symbols = self.only(|section| section.sh_type.get(LE) == elf::SHT_DYNSYM)?;
        let symbols = symbols.map_or(Some(&[][..]), |at| self.records(&self.sections[at]))?;
        Some(
            first_to_go > 0
                && !self.sections[first_to_go..].iter().any(is_loaded)
                && symbols.iter().all(|symbol| home(symbol) < first_to_go),
        )
    }

    /// The number of the section that passes, if one does. `None` if several do.
    fn only(&self, passes: impl Fn(&Header) -> bool) -> Option<Option<usize>> {
        let mut found = (0..self.sections.len()).filter(|&at| passes(&self.sections[at]));
        let first = found.next();
        found.next().is_none().then_some(first)
    }

    /// The file without these sections, or `None` if that is not safe.
    fn without(&self, goes: &[bool]) -> Option<Vec<u8>> {
        let loaded_end = self.loaded_end()?;
        if self.sections.len() >= RESERVED_INDICES
            || self.has_trailer(loaded_end)?
            || !self.keeps_loaded_numbers(goes.iter().position(|&goes| goes)?)?
        {
            return None;
        }
        let numbers = renumber(goes.iter().copied());
        let number = |old: u32| *numbers.get(old as usize)?;
        let symtab = self.only(|section| section.sh_type.get(LE) == elf::SHT_SYMTAB)?;
        let symbols = symtab.map_or(Some(&[][..]), |at| self.records(&self.sections[at]))?;
        let symbols = Symbols::without(symbols, &numbers)?;

        let mut new = self.bytes.get(..loaded_end)?.to_vec();
        let mut headers = Vec::new();
        for (at, old) in self.sections.iter().enumerate() {
            let stored = stored_range(old)?;
            let is_in_image = !stored.is_empty() && stored.start < loaded_end;
            let uses_symtab = symtab == Some(old.sh_link.get(LE) as usize);
            let must_change = goes[at] || symtab == Some(at) || uses_symtab;
            if is_in_image && (must_change || stored.end > loaded_end) {
                return None;
            }
            if goes[at] {
                continue;
            }
            let mut section = *old;
            section.sh_link.set(LE, number(old.sh_link.get(LE))?);
            if is_relocations(old) || has_flag(old, INFO_LINK) {
                section.sh_info.set(LE, number(old.sh_info.get(LE))?);
            }
            if at > 0 && !is_in_image && !has_flag(old, ALLOC) {
                let alignment = old.sh_addralign.get(LE).max(1);
                if alignment > ALIGNMENT_LIMIT || new.len() > self.bytes.len() {
                    return None;
                }
                new.resize(new.len().next_multiple_of(alignment as usize), 0);
                section.sh_offset.set(LE, new.len() as u64);
                if symtab == Some(at) {
                    let locals = symbols.numbers.get(..old.sh_info.get(LE) as usize)?;
                    section.sh_info.set(LE, locals.iter().flatten().count() as u32);
                    section.sh_size.set(LE, size_of_val(&*symbols.kept) as u64);
                    new.extend(pod::bytes_of_slice(&symbols.kept));
                } else if !uses_symtab {
                    new.extend(self.data(old)?);
                } else if old.sh_type.get(LE) == elf::SHT_RELA {
                    new.extend(pod::bytes_of_slice(&symbols.follow(self.records(old)?)?));
                } else {
                    // It may hold numbers of symbols or sections, in a form that we do not know.
                    return None;
                }
            }
            headers.push(section);
        }

        new.resize(new.len().next_multiple_of(8), 0);
        let mut header = *self.header;
        let mut names = header.e_shstrndx.get(LE);
        names.0 = number(names.0.into())? as u16;
        header.e_shstrndx.set(LE, names);
        header.e_shoff.set(LE, new.len() as u64);
        header.e_shnum.set(LE, headers.len() as u16);
        new[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
        new.extend(pod::bytes_of_slice(&headers));
        (new.len() < self.bytes.len()).then_some(new)
    }
}

/// `.symtab` without the symbols of the sections that go.
struct Symbols {
    kept: Vec<Sym64<LE>>,
    numbers: Vec<Option<u32>>,
}

impl Symbols {
    fn without(old: &[Sym64<LE>], sections: &[Option<u32>]) -> Option<Self> {
        let mut kept = Vec::new();
        let mut goes = Vec::new();
        for &(mut symbol) in old {
            let number = *sections.get(home(&symbol))?;
            goes.push(number.is_none());
            let Some(number) = number else { continue };
            if number != 0 {
                let mut index = symbol.st_shndx.get(LE);
                index.0 = number as u16;
                symbol.st_shndx.set(LE, index);
            }
            kept.push(symbol);
        }
        Some(Self { kept, numbers: renumber(goes.into_iter()) })
    }

    /// What `--emit-relocs` leaves, with the symbols' new numbers. `None` if one needs a lost one.
    fn follow(&self, relocations: &[Rela64<LE>]) -> Option<Vec<Rela64<LE>>> {
        let follow = |&(mut relocation): &Rela64<LE>| {
            let info = relocation.r_info.get(LE);
            let symbol = (*self.numbers.get((info >> 32) as usize)?)?;
            relocation.r_info.set(LE, u64::from(symbol) << 32 | info & 0xffff_ffff);
            Some(relocation)
        };
        relocations.iter().map(follow).collect()
    }
}
