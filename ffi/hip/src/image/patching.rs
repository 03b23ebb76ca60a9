//! Changing which functions a loaded image calls, and offers.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::Elf64_Phdr;
use object::LittleEndian as LE;
use object::elf::{self, Rela64};

use super::{Contents, is_import, name_at};

impl Contents<'_> {
    /// Changes where its exports seem to be. Returns whether the system allowed it.
    ///
    /// # Safety
    /// What `new` gives for an address can stand for what is there.
    pub unsafe fn move_exports(self, new: impl Fn(usize) -> Option<usize>) -> bool {
        let exports = self.symbol_table().iter().filter(|symbol| !is_import(symbol));
        let changes = exports.filter_map(|symbol| {
            Some((
                (&raw const symbol.st_value).addr(),
                new(self.address_of(symbol))?.wrapping_sub(self.0.base),
            ))
        });
        // SAFETY: the caller's promise.
        Vec::from_iter(changes)
            .into_iter()
            .all(|(place, value)| unsafe { self.store(place, value) })
    }

    /// Binds its imports anew. `new` is given each one's name and address. Returns whether the system
    /// allowed it.
    ///
    /// # Safety
    /// What `new` gives can stand for the import.
    pub unsafe fn rebind(self, new: impl Fn(&[u8], usize) -> Option<usize>) -> bool {
        let (symbols, names) = (self.symbol_table(), self.names());
        let tables = [(elf::DT_JMPREL, elf::DT_PLTRELSZ), (elf::DT_RELA, elf::DT_RELASZ)];
        let tables =
            tables.into_iter().filter_map(|(start, len)| self.table(start).zip(self.dynamic(len)));
        let relocations = tables.flat_map(|(start, len)| {
            self.records::<Rela64<LE>>(start, len / size_of::<Rela64<LE>>())
        });
        let mut is_complete = true;
        for relocation in relocations.filter(|relocation| {
            relocation.r_sym(LE, false) != 0 && relocation.r_addend.get(LE) == 0
        }) {
            let Some(symbol) = symbols
                .get(relocation.r_sym(LE, false) as usize)
                .filter(|symbol| is_import(symbol))
            else {
                continue;
            };
            let place = self.0.base.wrapping_add(relocation.r_offset.get(LE) as usize);
            if place.is_multiple_of(WORD) && self.0.contains(place) {
                // SAFETY: the dynamic linker keeps an address there.
                let old = unsafe { word_at(place) }.load(Ordering::Relaxed);
                if let Some(address) = new(name_at(names, symbol.st_name.get(LE) as usize), old) {
                    // SAFETY: the caller's promise.
                    is_complete &= unsafe { self.store(place, address) };
                }
            }
        }
        is_complete
    }

    /// Changes the addresses that its static variables hold.
    ///
    /// # Safety
    /// What `new` gives for an address can stand for what is there.
    pub unsafe fn replace_in_variables(self, new: impl Fn(usize) -> Option<usize>) {
        let (image, constants) = (self.0, self.constant_after_loading());
        for load in image.of_kind(libc::PT_LOAD).filter(|load| load.p_flags & libc::PF_W != 0) {
            let range = image.addresses(load, load.p_memsz);
            let start = if constants.end > range.start && constants.start < range.end {
                constants.end
            } else {
                range.start
            };
            for page in (start / page_size() * page_size()..range.end).step_by(page_size()) {
                let mut is_in_memory = 0_u8;
                // SAFETY: the page is mapped, and there is a byte for the answer.
                unsafe { libc::mincore(page as *mut c_void, 1, &mut is_in_memory) };
                // An array that was never touched may be vast.
                let words = page.max(start).next_multiple_of(WORD)
                    ..(page + page_size()).min(range.end / WORD * WORD);
                for place in words.step_by(WORD).take_while(|_| is_in_memory & 1 != 0) {
                    // SAFETY: the word is aligned, and in a segment that may be written.
                    let word = unsafe { word_at(place) };
                    let _ = word.fetch_update(Ordering::Release, Ordering::Relaxed, &new);
                }
            }
        }
    }

    /// The pages that the dynamic linker makes read-only once it has filled them.
    fn constant_after_loading(self) -> Range<usize> {
        let range = self
            .0
            .of_kind(libc::PT_GNU_RELRO)
            .next()
            .map(|segment| self.0.addresses(segment, segment.p_memsz));
        let range = range.unwrap_or_default();
        range.start / page_size() * page_size()..range.end / page_size() * page_size()
    }

    /// # Safety
    /// `place` is an aligned word of the image, which may have this value.
    unsafe fn store(self, place: usize, value: usize) -> bool {
        let image = self.0;
        let holds = |load: &&Elf64_Phdr| image.addresses(load, load.p_memsz).contains(&place);
        let flags = image.of_kind(libc::PT_LOAD).find(holds).map_or(0, |load| load.p_flags);
        let is_writable =
            flags & libc::PF_W != 0 && !self.constant_after_loading().contains(&place);
        let usual = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let page = (place / page_size() * page_size()) as *mut c_void;
        // SAFETY: the caller's promise. The page only gains a right, and then is as it was.
        unsafe {
            if !is_writable && libc::mprotect(page, 1, usual | libc::PROT_WRITE) != 0 {
                return false;
            }
            word_at(place).store(value, Ordering::Release);
            is_writable || libc::mprotect(page, 1, usual) == 0
        }
    }
}

const WORD: usize = size_of::<usize>();

/// # Safety
/// The address is aligned and mapped.
unsafe fn word_at<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: the caller's promise.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, and takes no pointer.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
