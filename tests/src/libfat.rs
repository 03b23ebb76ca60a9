//! What the fixture `libfat.so` holds, found with none of the product's parsers.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::elf::structure::section;
use crate::files::Files;
use crate::product::asset;

/// One translation unit of `libfat.so`.
#[derive(Debug)]
pub struct Unit {
    /// Where its bundle is in the file.
    pub bundle: Range<usize>,
    /// Its code objects, by target.
    pub objects: BTreeMap<String, Vec<u8>>,
}

/// The path of the fixture.
pub fn libfat() -> PathBuf {
    asset("hip/libfat.so")
}

/// The units of `libfat.so`, whose bundles are plain and start on 4096-byte boundaries.
pub fn units() -> Vec<Unit> {
    let bytes = fs::read(libfat()).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let unit = |start: usize| {
        let mut at = start + 32;
        let mut end = start;
        let mut objects = BTreeMap::new();
        for _ in 0..word(start + 24) {
            let code = start + word(at)..start + word(at) + word(at + 8);
            let id = str::from_utf8(&bytes[at + 24..][..word(at + 16)]).unwrap();
            (at, end) = (at + 24 + id.len(), end.max(code.end));
            if let Some(target) = id.strip_prefix("hipv4-amdgcn-amd-amdhsa--") {
                objects.insert(target.to_owned(), bytes[code].to_vec());
            }
        }
        Unit { bundle: start..end, objects }
    };
    let pages = section(&bytes, ".hip_fatbin").step_by(4096);
    let starts = pages.filter(|&at| bytes[at..].starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    let units: Vec<_> = starts.map(unit).collect();
    assert_eq!(units.iter().map(|unit| unit.objects.len()).collect::<Vec<_>>(), [5, 5, 5]);
    units
}

/// What `extract` must write for a copy of `libfat.so` that has this name.
pub fn objects_of_libfat(name: &str) -> Files {
    let mut files = Files::new();
    for (index, unit) in units().into_iter().enumerate() {
        for (target, code) in unit.objects {
            files.insert(format!("{name}#{index}.{target}.hsaco").into(), code);
        }
    }
    files
}

/// `libfat.so` as another build of it: the same names and kernels, with other instructions.
/// Build 0 is the fixture itself.
pub fn build_of_libfat(build: u8) -> Vec<u8> {
    let mut bytes = fs::read(libfat()).unwrap();
    for unit in units() {
        for code in unit.objects.values() {
            let start =
                bytes[unit.bundle.clone()].windows(code.len()).position(|window| window == code);
            bytes[unit.bundle.start + start.unwrap() + section(code, ".text").start] ^= build;
        }
    }
    bytes
}

/// The code object that such a build has for a bundle and a target.
pub fn object_of_build(build: u8, index: usize, target: &str) -> Vec<u8> {
    let mut code = units().swap_remove(index).objects.remove(target).unwrap();
    let first_instruction = section(&code, ".text").start;
    code[first_instruction] ^= build;
    code
}

/// `libfat.so` as if built for these processors in place of gfx900, gfx1030 and gfx1100. Each name
/// is as long as the one that it replaces. The code for gfx90a stays.
pub fn libfat_for(processors: [&str; 3]) -> Vec<u8> {
    const FLAGS_OFFSET: usize = 48;
    let machine = |processor| match processor {
        "gfx900" => 0x2c,
        "gfx906" => 0x2f,
        "gfx908" => 0x30,
        "gfx1030" => 0x36,
        "gfx1031" => 0x37,
        "gfx1100" => 0x41,
        "gfx1102" => 0x47,
        "gfx1103" => 0x44,
        "gfx1201" => 0x4e,
        _ => panic!("{processor} has no number here"),
    };
    let original = fs::read(libfat()).unwrap();
    let mut bytes = original.clone();
    for unit in units() {
        let places = |text: &[u8]| {
            Vec::from_iter(unit.bundle.clone().filter(|&at| original[at..].starts_with(text)))
        };
        for (old, new) in ["gfx900", "gfx1030", "gfx1100"].into_iter().zip(processors) {
            for at in places(old.as_bytes()) {
                bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
            }
            bytes[places(&unit.objects[old])[0] + FLAGS_OFFSET] = machine(new);
        }
    }
    bytes
}
