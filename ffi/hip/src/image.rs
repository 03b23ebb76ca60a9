//! ELF files as the dynamic linker has mapped them into this process.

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
    /// What is added to its addresses.
    pub base: usize,
    segments: Vec<Elf64_Phdr>,
}

impl Image {
    /// Every image, in the order in which they were loaded.
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: the linker describes one image, and `all` is the vector below.
            unsafe {
                let info = &*info;
                (*all.cast::<Vec<Image>>()).push(Image {
                    name: CStr::from_ptr(info.dlpi_name).to_owned(),
                    base: info.dlpi_addr as usize,
                    segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into())
                        .to_vec(),
                });
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: `add` only copies what it is shown into `all`.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
        all
    }

    pub fn containing(address: usize) -> Option<Self> {
        Self::all().into_iter().find(|image| image.contains(address))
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

    fn dynamic(self, tag: DynamicTag) -> Option<usize> {
        let segment = self.0.of_kind(libc::PT_DYNAMIC).next()?;
        let range = self.0.addresses(segment, segment.p_filesz);
        let entries = self.records::<Dyn64<LE>>(range.start, range.len() / size_of::<Dyn64<LE>>());
        let mut entries = entries.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        Some(entries.find(|entry| entry.d_tag.get(LE) == tag)?.d_val.get(LE) as usize)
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

    pub fn symbols(self) -> impl Iterator<Item = Symbol<'a>> {
        let table = self.table(elf::DT_SYMTAB).zip(self.symbol_count());
        let records =
            table.map_or(&[][..], |(start, count)| self.records::<Sym64<LE>>(start, count));
        let names = self.names();
        records.iter().map(move |record| {
            let name = names.get(record.st_name.get(LE) as usize..).unwrap_or_default();
            let is_defined = record.st_shndx.get(LE) != elf::SHN_UNDEF;
            Symbol {
                name: CStr::from_bytes_until_nul(name).map_or(&[], CStr::to_bytes),
                address: is_defined
                    .then(|| self.0.base.wrapping_add(record.st_value.get(LE) as usize)),
                is_weak: record.st_bind() == elf::STB_WEAK,
            }
        })
    }

    /// The memory that may hold string constants, without the table of symbol names.
    pub fn constants(self) -> Vec<&'a [u8]> {
        let image = self.0;
        let read_only =
            || image.of_kind(libc::PT_LOAD).filter(|load| load.p_flags & libc::PF_W == 0);
        let is_code = |load: &Elf64_Phdr| load.p_flags & libc::PF_X != 0;
        // Unwind tables lie with the constants. If those are apart from the code, it is skipped.
        let code_is_apart = image.of_kind(libc::PT_GNU_EH_FRAME).any(|tables| {
            let start = image.addresses(tables, 0).start;
            read_only()
                .any(|load| !is_code(load) && image.addresses(load, load.p_filesz).contains(&start))
        });
        let names = self.names().as_ptr_range();
        let mut parts = Vec::new();
        for load in read_only().filter(|load| !(code_is_apart && is_code(load))) {
            let range = image.addresses(load, load.p_filesz);
            let before = range.start..names.start.addr().clamp(range.start, range.end);
            let after = names.end.addr().clamp(range.start, range.end)..range.end;
            parts.extend([before, after].map(|part| self.bytes(part.start, part.len())));
        }
        parts
    }
}
