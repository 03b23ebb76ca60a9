//! Checks on the structure of a split ELF file, by readers other than the rewriter's.

use std::fs;
use std::ops::Range;
use std::path::Path;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};

use crate::run::Run;
use crate::tools::tool;

/// The section that holds a fat binary's GPU code.
pub const BUNDLES: &str = ".hip_fatbin";
/// The section that holds one wrapper for each bundle.
pub const WRAPPERS: &str = ".hipFatBinSegment";
/// The section that holds a split binary's marker.
pub const MARKER: &str = ".rocm_kpack_ref";

type Elf<'a> = ElfFile64<'a, LE>;

/// Where a section lies in a file, if it has one of that name.
pub fn find_section(file: &[u8], name: &str) -> Option<Range<usize>> {
    let (start, size) = object::File::parse(file).ok()?.section_by_name(name)?.file_range()?;
    Some(start as usize..(start + size) as usize)
}

/// Where a section that must exist lies in a file.
#[track_caller]
pub fn section(file: &[u8], name: &str) -> Range<usize> {
    find_section(file, name).unwrap_or_else(|| panic!("no section {name}"))
}

fn range((start, len): (u64, u64)) -> Range<u64> {
    start..start + len
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn loads<'a>(elf: &Elf<'a>) -> Vec<&'a elf::ProgramHeader64<LE>> {
    elf.elf_program_headers().iter().filter(|it| it.p_type(LE) == elf::PT_LOAD).collect()
}

fn header_table(elf: &Elf) -> Range<u64> {
    range((elf.elf_header().e_phoff(LE), size_of_val(elf.elf_program_headers()) as u64))
}

/// The split file is sound, and differs from the fat one only where it must.
pub fn assert_faithful(fat: &Path, split: &Path) {
    assert_sound(split);
    let fat = fs::read(fat).unwrap();
    let split = fs::read(split).unwrap();
    let fat = Elf::parse(&*fat).unwrap();
    let split = Elf::parse(&*split).unwrap();
    assert_eq!(header_table(&fat).start, header_table(&split).start);
    assert_eq!(fat.sections().count(), split.sections().count());
    for (old, new) in fat.sections().zip(split.sections()) {
        let name = old.name().unwrap();
        assert_eq!(new.name().unwrap(), if name == BUNDLES { MARKER } else { name });
        let edited =
            [BUNDLES, WRAPPERS, ".rela.dyn", ".dynamic", ".dynsym", ".symtab", ".shstrtab"];
        assert!(edited.contains(&name) || old.data() == new.data(), "{name} changed");
        let movable = [".interp", ".note", ".hash", ".gnu.hash", ".dyns", ".gnu.version"];
        let may_move = movable.iter().any(|prefix| name.starts_with(prefix));
        assert!(may_move || old.address() == new.address(), "{name} moved");
    }
    assert_symbols_follow(&fat, &split);
}

fn assert_symbols_follow(fat: &Elf, split: &Elf) {
    let new_symbols = split.symbols().chain(split.dynamic_symbols());
    for (old, new) in fat.symbols().chain(fat.dynamic_symbols()).zip(new_symbols) {
        assert_eq!((old.name(), old.section()), (new.name(), new.section()));
        let Some(index) = old.section_index() else { continue };
        let from = fat.section_by_index(index).unwrap();
        let to = split.section_by_index(index).unwrap();
        if to.name() == Ok(MARKER) && range((from.address(), from.size())).contains(&old.address())
        {
            assert!(new.address() == to.address() && new.size() <= to.size(), "{:?}", new.name());
        } else if old.address() < from.address() {
            // `__ehdr_start` counts as the first section's, but names the file header.
            assert_eq!(new.address(), old.address(), "{:?}", new.name());
        } else {
            let offset = old.address().wrapping_sub(from.address());
            assert_eq!(new.address().wrapping_sub(to.address()), offset, "{:?}", new.name());
        }
    }
}

/// The file has a marker and no bundles, loaders can map it, and readelf has no complaint.
pub fn assert_sound(path: &Path) {
    assert_sound_with(path, MARKER, BUNDLES);
}

/// The same for a file that has bundles and no marker.
pub fn assert_sound_and_fat(path: &Path) {
    assert_sound_with(path, BUNDLES, MARKER);
}

fn assert_sound_with(path: &Path, present: &str, absent: &str) {
    let bytes = fs::read(path).unwrap();
    let elf = Elf::parse(&*bytes).unwrap();
    assert!(elf.section_by_name(present).is_some() && elf.section_by_name(absent).is_none());
    assert_segments_load(&elf);
    assert_header_table_is_intact(&elf);
    assert_sections_are_mapped(&elf);
    let readelf = tool("llvm-readelf").args(["-lSdnV", "--dyn-syms"]).arg(path).exits_with(0);
    assert_eq!(String::from_utf8_lossy(&readelf.stderr), "");
}

fn assert_segments_load(elf: &Elf) {
    let loads = loads(elf);
    for load in &loads {
        let align = load.p_align(LE);
        assert_eq!(load.p_offset(LE) % align, load.p_vaddr(LE) % align, "{load:?}");
    }
    for pair in loads.windows(2) {
        assert!(pair[0].p_vaddr(LE) + pair[0].p_memsz(LE) <= pair[1].p_vaddr(LE), "{pair:?}");
        assert!(
            !overlap(&range(pair[0].file_range(LE)), &range(pair[1].file_range(LE))),
            "{pair:?}"
        );
    }
}

fn assert_header_table_is_intact(elf: &Elf) {
    let table = header_table(elf);
    for section in elf.sections() {
        let bytes = range(section.file_range().unwrap_or_default());
        assert!(!overlap(&table, &bytes), "the header table overlaps {:?}", section.name());
    }
    // Old kernels find the table at the first segment's base plus `e_phoff`.
    let first = loads(elf)[0];
    assert!(first.p_offset(LE) == 0 && table.end <= first.p_filesz(LE), "{first:?}");
    if let Some(own) = elf.elf_program_headers().iter().find(|it| it.p_type(LE) == elf::PT_PHDR) {
        assert_eq!(range(own.file_range(LE)), table);
        assert_eq!(own.p_vaddr(LE), first.p_vaddr(LE) + table.start);
    }
}

fn assert_sections_are_mapped(elf: &Elf) {
    let loads = loads(elf);
    for section in elf.sections() {
        let bytes = range(section.file_range().unwrap_or_default());
        let is_allocated = section.elf_section_header().sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0;
        let maps = |load: &&elf::ProgramHeader64<LE>| {
            let mapped = range(load.file_range(LE));
            mapped.start <= bytes.start
                && bytes.end <= mapped.end
                && load.p_vaddr(LE) + (bytes.start - mapped.start) == section.address()
        };
        let name = section.name();
        assert!(
            bytes.is_empty() || !is_allocated || loads.iter().any(maps),
            "{name:?} is unmapped"
        );
    }
}

/// Whether the build ID is where core dumps look for it.
pub fn has_build_id_in_first_page(path: &Path) -> bool {
    section(&fs::read(path).unwrap(), ".note.gnu.build-id").end <= 4096
}
