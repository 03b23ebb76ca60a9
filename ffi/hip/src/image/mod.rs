//! ELF files as the dynamic linker has mapped them into this process.

mod patching;

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::slice;

use libc::Elf64_Phdr;
use object::elf::{self, Dyn64, DynamicTag, Sym64};
use object::{LittleEndian as LE, U32, pod};

/// A loaded program or library.
#[derive(Debug)]
pub(crate) struct Image {
    /// The path that it was loaded by. The program's is empty.
    pub name: CString,
    /// Where the dynamic linker keeps that.
    name_address: usize,
    /// What is added to its addresses.
    pub base: usize,
    segments: Vec<Elf64_Phdr>,
}

impl Image {
    /// Every image, in the order in which they were loaded.
    pub fn all() -> Vec<Self> {
        Self::search(None)
    }

    pub fn containing(address: usize) -> Option<Self> {
        Self::search(Some(address)).pop()
    }

    fn search(address: Option<usize>) -> Vec<Self> {
        type Search = (Option<usize>, Vec<Image>);
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: the linker describes one image, and `data` is the search below.
            let (info, (address, found)) = unsafe { (&*info, &mut *data.cast::<Search>()) };
            // SAFETY: the linker states the number of headers.
            let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            let base = info.dlpi_addr as usize;
            let holds = |address: usize, load: &Elf64_Phdr| {
                let offset = address.wrapping_sub(base).wrapping_sub(load.p_vaddr as usize);
                load.p_type == libc::PT_LOAD && offset < load.p_memsz as usize
            };
            if address.is_none_or(|address| segments.iter().any(|load| holds(address, load))) {
                // SAFETY: the name is a C string while the linker shows the image.
                let name = unsafe { CStr::from_ptr(info.dlpi_name) }.to_owned();
                let name_address = info.dlpi_name.expose_provenance();
                found.push(Image { name, name_address, base, segments: segments.to_vec() });
            }
            (address.is_some() && !found.is_empty()).into()
        }
        let mut search: Search = (address, Vec::new());
        // SAFETY: `add` only copies what it is shown into `search`.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut search).cast()) };
        search.1
    }

    pub fn file_name(&self) -> &[u8] {
        self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Blots a word out of the path that the dynamic linker tells for it.
    ///
    /// # Safety
    /// It is a library that stays loaded, and no other thread reads its path.
    pub unsafe fn hide_in_path(&self, word: &[u8]) {
        let path = self.name.to_bytes();
        // Shims know each other by how their names start.
        let kept = path.len() - self.file_name().len()..path.len() - self.file_name().len() + 12;
        for start in
            (0..path.len()).filter(|at| path[*at..].starts_with(word) && !kept.contains(at))
        {
            // SAFETY: the caller's promise. The linker has allocated the name.
            unsafe { ((self.name_address + start) as *mut u8).write(b'_') };
        }
    }

    #[cfg(old_glibc)]
    pub fn unwind_tables(&self) -> Option<usize> {
        Some(self.addresses(self.of_kind(libc::PT_GNU_EH_FRAME).next()?, 0).start)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.of_kind(libc::PT_LOAD)
            .any(|load| self.addresses(load, load.p_memsz).contains(&address))
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    fn addresses(&self, segment: &Elf64_Phdr, len: u64) -> Range<usize> {
        let start = self.base.wrapping_add(segment.p_vaddr as usize);
        start..start + len as usize
    }

    /// Its memory.
    ///
    /// # Safety
    /// The image stays loaded while the result lives.
    pub unsafe fn contents(&self) -> Contents<'_> {
        Contents(self)
    }
}

/// The memory of an image that is known to be loaded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contents<'a>(&'a Image);

/// One dynamic symbol.
pub(crate) struct Symbol<'a> {
    pub name: &'a [u8],
    /// `None` for an import.
    pub address: Option<usize>,
    pub is_weak: bool,
}

impl<'a> Contents<'a> {
    /// At most `len` bytes at an address, or none if the file does not back it.
    fn bytes(self, start: usize, len: usize) -> &'a [u8] {
        let image = self.0;
        let readable = image.of_kind(libc::PT_LOAD).filter(|load| load.p_flags & libc::PF_R != 0);
        let mut mapped = readable.map(|load| image.addresses(load, load.p_filesz));
        let Some(mapped) = mapped.find(|range| range.contains(&start)) else { return &[] };
        // SAFETY: the range is mapped and readable. Callers name only tables and constants, which
        // nothing changes once the image is relocated.
        unsafe { slice::from_raw_parts(start as *const u8, len.min(mapped.end - start)) }
    }

    fn records<T: object::Pod>(self, start: usize, count: usize) -> &'a [T] {
        let bytes = self.bytes(start, count.saturating_mul(size_of::<T>()));
        pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>())
            .map_or(&[], |(records, _)| records)
    }

    fn word(self, table: usize, index: usize) -> Option<usize> {
        Some(self.records::<U32<LE>>(table + 4 * index, 1).first()?.get(LE) as usize)
    }

    fn dynamic_values(self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        let range = self
            .0
            .of_kind(libc::PT_DYNAMIC)
            .next()
            .map(|segment| self.0.addresses(segment, segment.p_filesz));
        let range = range.unwrap_or_default();
        let entries = self.records::<Dyn64<LE>>(range.start, range.len() / size_of::<Dyn64<LE>>());
        let entries = entries.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        entries
            .filter(move |entry| entry.d_tag.get(LE) == tag)
            .map(|entry| entry.d_val.get(LE) as usize)
    }

    fn dynamic(self, tag: DynamicTag) -> Option<usize> {
        self.dynamic_values(tag).next()
    }

    /// Some dynamic linkers add the base to a table's address in place, and others do not.
    fn table(self, tag: DynamicTag) -> Option<usize> {
        let stated = self.dynamic(tag)?;
        Some(if self.0.contains(stated) { stated } else { self.0.base.wrapping_add(stated) })
    }

    fn names(self) -> &'a [u8] {
        let place = self.table(elf::DT_STRTAB).zip(self.dynamic(elf::DT_STRSZ));
        place.map_or(&[], |(start, len)| self.bytes(start, len))
    }

    /// Only the hash tables tell how many symbols there are.
    fn symbol_count(self) -> Option<usize> {
        if let Some(table) = self.table(elf::DT_HASH) {
            return self.word(table, 1);
        }
        let table = self.table(elf::DT_GNU_HASH)?;
        let bucket_count = self.word(table, 0)?;
        let first_hashed = self.word(table, 1)?;
        let buckets = table + 16 + 8 * self.word(table, 2)?;
        let starts = self.records::<U32<LE>>(buckets, bucket_count);
        let mut last = starts.iter().map(|start| start.get(LE) as usize).max()?;
        if last < first_hashed {
            return Some(first_hashed);
        }
        // The low bit of a hash ends its chain.
        while self.word(buckets, bucket_count + last - first_hashed)? & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }

    fn symbol_table(self) -> &'a [Sym64<LE>] {
        let table = self.table(elf::DT_SYMTAB).zip(self.symbol_count());
        table.map_or(&[], |(start, count)| self.records(start, count))
    }

    pub fn symbols(self) -> impl Iterator<Item = Symbol<'a>> {
        let names = self.names();
        self.symbol_table().iter().map(move |record| Symbol {
            name: name_at(names, record.st_name.get(LE) as usize),
            address: (!is_import(record)).then(|| self.address_of(record)),
            is_weak: record.st_bind() == elf::STB_WEAK,
        })
    }

    fn address_of(self, symbol: &Sym64<LE>) -> usize {
        self.0.base.wrapping_add(symbol.st_value.get(LE) as usize)
    }

    /// The symbols that it takes from others.
    pub fn imports(self) -> impl Iterator<Item = &'a [u8]> {
        let names = self.names();
        let imports = self.symbol_table().iter().filter(|symbol| is_import(symbol));
        imports.map(move |symbol| name_at(names, symbol.st_name.get(LE) as usize))
    }

    /// The libraries that it needs.
    pub fn needed(self) -> impl Iterator<Item = &'a [u8]> {
        self.dynamic_values(elf::DT_NEEDED).map(move |offset| name_at(self.names(), offset))
    }
}

fn is_import(symbol: &Sym64<LE>) -> bool {
    symbol.st_shndx.get(LE) == elf::SHN_UNDEF
}

fn name_at(names: &[u8], offset: usize) -> &[u8] {
    CStr::from_bytes_until_nul(names.get(offset..).unwrap_or_default()).map_or(&[], CStr::to_bytes)
}
