//! What a binary asks of the dynamic linker, and offers it.

use std::collections::BTreeSet;
use std::ffi::CStr;

use kpack_base::input::Input;
use kpack_base::{InFile, Result};
use object::elf::{self, DynamicTag, Sym64};
use object::{LittleEndian as LE, pod};

use super::headers::{Elf, Section};
use super::tables::Dynamic;

/// The dynamic section, symbols and names of a 64-bit little-endian ELF binary.
#[derive(Debug)]
pub struct Linkage {
    /// Its `e_machine`.
    pub machine: u16,
    pub(super) dynamic: Dynamic,
    pub(super) symbols: Vec<Sym64<LE>>,
    pub(super) symbol_section: Section,
    pub(super) names: Vec<u8>,
    pub(super) name_section: Section,
}

impl Linkage {
    /// `None` for any other file, and for one that is linked statically.
    pub fn read(input: &Input) -> Result<Option<Self>> {
        Elf::read(input)?.map_or(Ok(None), |elf| Self::of(&elf, input)).in_file(input.path())
    }

    pub(super) fn of(elf: &Elf, input: &Input) -> Result<Option<Self>> {
        let symbol_section = elf.sections.iter().find(|section| section.kind == elf::SHT_DYNSYM);
        let (Some(header), Some(&symbol_section)) = (elf.header, symbol_section) else {
            return Ok(None);
        };
        let Some(&name_section) = elf.sections.get(symbol_section.link as usize) else {
            return Ok(None);
        };
        let symbols = input.read(symbol_section.file_range())?;
        let symbols = pod::slice_from_bytes(&symbols, symbols.len() / size_of::<Sym64<LE>>());
        Ok(Some(Self {
            machine: header.e_machine.get(LE).0,
            dynamic: Dynamic::read(elf, input)?,
            symbols: symbols.map_or(Vec::new(), |(symbols, _)| symbols.to_vec()),
            symbol_section,
            names: input.read(name_section.file_range())?,
            name_section,
        }))
    }

    /// Empty if there is no such name, or it is not UTF-8.
    pub(super) fn name_at(&self, offset: u64) -> &str {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.names.get(offset..));
        rest.and_then(|rest| CStr::from_bytes_until_nul(rest).ok()?.to_str().ok())
            .unwrap_or_default()
    }

    fn names_of(&self, tag: DynamicTag) -> impl Iterator<Item = &str> {
        self.dynamic.values(tag).map(|offset| self.name_at(offset))
    }

    /// The libraries that it needs, as it names them.
    pub fn needed(&self) -> impl Iterator<Item = &str> {
        self.names_of(elf::DT_NEEDED)
    }

    /// The folders of its `DT_RPATH`, and those of its `DT_RUNPATH`.
    pub fn search_paths(&self) -> [impl Iterator<Item = &str>; 2] {
        [elf::DT_RPATH, elf::DT_RUNPATH]
            .map(|tag| self.names_of(tag).flat_map(|list| list.split(':')))
    }

    /// The name that programs need it by.
    pub fn soname(&self) -> Option<&str> {
        self.names_of(elf::DT_SONAME).last()
    }

    fn symbol_names(&self, are_defined: bool) -> impl Iterator<Item = &str> {
        let symbols = self
            .symbols
            .iter()
            .filter(move |symbol| (symbol.st_shndx.get(LE) != elf::SHN_UNDEF) == are_defined);
        symbols.map(|symbol| self.name_at(symbol.st_name.get(LE).into()))
    }

    /// The symbols that it takes from others.
    pub fn imports(&self) -> impl Iterator<Item = &str> {
        self.symbol_names(false)
    }

    /// Whether the shim sees the files that it opens, as a packed database needs.
    pub fn opens_files_through_shim(&self) -> bool {
        self.imports().any(|name| name.starts_with(crate::shim::FILE_PREFIX))
    }

    /// The symbols that it defines.
    pub fn exports(&self) -> impl Iterator<Item = &str> {
        self.symbol_names(true)
    }

    /// The highest symbol version with this prefix that it needs or defines: `[2, 34]` for
    /// `GLIBC_2.34`.
    pub fn newest_version(&self, prefix: &str) -> Option<Vec<u32>> {
        crate::shim::newest_version(&self.names, prefix)
    }
}

/// The names of shared libraries among a binary's constants, which it may give to `dlopen`.
pub fn library_names_in(input: &Input) -> Result<BTreeSet<String>> {
    const STEP: u64 = 1 << 20;
    /// The longest name of a file.
    const MARGIN: u64 = 256;
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_+-.".contains(byte);
    let mut names = BTreeSet::new();
    let Some(elf) = Elf::read(input)? else { return Ok(names) };
    let constants =
        elf.sections.iter().filter(|section| matches!(&*elf.name(section), ".rodata" | ".data"));
    for section in constants.map(Section::file_range) {
        for start in section.clone().step_by(STEP as usize) {
            let from = start.saturating_sub(MARGIN).max(section.start);
            let bytes = input.read(from..section.end.min(start + STEP + MARGIN))?;
            let own = (start - from) as usize..(start - from + STEP) as usize;
            for at in memchr::memmem::find_iter(&bytes, b".so").filter(|at| own.contains(at)) {
                let stem =
                    bytes[..at].iter().rev().take(MARGIN as usize).take_while(is_in_name).count();
                let rest = bytes[at..].iter().take(MARGIN as usize).take_while(is_in_name).count();
                let name = String::from_utf8_lossy(&bytes[at - stem..at + rest]);
                names.extend((stem > 0).then(|| name.trim_end_matches('.').to_owned()));
            }
        }
    }
    Ok(names)
}
