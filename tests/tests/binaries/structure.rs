//! What `kpack check` says about the structure of a binary.

use std::fs;

use kpack_tests::cli::command;
use kpack_tests::elf::structure::section;
use kpack_tests::libfat::libfat;
use kpack_tests::pe::{directory, fat_dll, get, header, optional, set};
use kpack_tests::product::{asset, build_dir, kpack, scratch};
use kpack_tests::run::{Run, assert_mentions};

/// The problems or the notes on a file with these bytes.
fn check(bytes: &[u8], list: &str) -> String {
    let dir = scratch();
    fs::write(dir.path().join("binary"), bytes).unwrap();
    let mut check = kpack();
    check.args(["check", "--json"]).arg(dir.path().join("binary"));
    let printed = check.exits_with((list == "problems").into()).stdout;
    serde_json::from_slice::<serde_json::Value>(&printed).unwrap()[list].to_string()
}

fn assert_reports(original: &[u8], list: &str, changes: &[(usize, usize, &str)]) {
    for &(at, value, fault) in changes {
        let mut bytes = original.to_vec();
        set(&mut bytes, at, value);
        assert_mentions(&check(&bytes, list), &[fault]);
    }
}

#[test]
fn sound_binaries_get_no_note() {
    let out = scratch();
    command("split", &asset("hip"), out.path()).succeeds();
    let ours = ["kpack", "librocm_kpack.so"].map(|name| build_dir().join(name));
    for path in ours.into_iter().chain(["/bin/sh".into(), out.path().into()]) {
        // What the installed HIP can load says nothing about a binary's structure.
        let notes = kpack().arg("check").arg(path).notes();
        assert_eq!(
            Vec::from_iter(notes.lines().filter(|note| !note.contains("the HIP at "))),
            [""; 0]
        );
    }
}

#[test]
fn elf_faults() {
    let elf = fs::read(libfat()).unwrap();
    let (own, sections) = (get(&elf, 32), get(&elf, 40));
    let (second_load, first_section) = (own + 2 * 56, sections + 64);
    let errors = [
        (second_load + 8, 0, "overlap in the file"),
        (second_load + 16, get(&elf, second_load + 16) + 1, "incongruent"),
        (second_load + 32, 1 << 30, "past the end"),
        (first_section, 1 << 20, "outside .shstrtab"),
        (32, sections, "header tables overlap"),
        (own + 8, 0, "not e_phoff"),
    ];
    assert_reports(&elf, "problems", &errors);
    let warnings = [
        (first_section + 16, 1, "misaligned"),
        (section(&elf, ".dynstr").end - 4, 0x4141_4141, "not terminated"),
        (own + 32, 56, "PT_PHDR's size"),
        (first_section + 24, sections, "section header table overlaps"),
    ];
    assert_reports(&elf, "notes", &warnings);
    let mut emptied = elf.clone();
    set(&mut emptied, second_load + 32, 0);
    assert_reports(&emptied, "problems", &[(second_load + 8, 0, "shares its offset")]);
    assert_mentions(&check(&elf[..elf.len() / 2], "problems"), &["truncated"]);
}

#[test]
fn a_dynamic_section_in_read_only_memory_is_a_problem() {
    const LOAD: usize = 1;
    const READ_ONLY: usize = 4;
    let mut elf = fs::read(libfat()).unwrap();
    let first = get(&elf, 32);
    for header in (0..usize::from(elf[56])).map(|index| first + index * 56) {
        if get(&elf, header) == LOAD {
            set(&mut elf, header + 4, READ_ONLY);
        }
    }
    assert_mentions(&check(&elf, "problems"), &[".dynamic is not in writable memory"]);
}

#[test]
fn pe_faults() {
    let dll = fat_dll();
    let (text, last) = (header(&dll, ".text"), header(&dll, ".reloc"));
    let errors = [
        (last + 20, get(&dll, text + 20), "overlap in the file"),
        (last + 16, 1 << 30, "past the end"),
        (last + 20, get(&dll, last + 20) + 1, "multiple of FileAlignment"),
        (directory(&dll, 0), 1 << 30, "export directory"),
        (directory(&dll, 5), 1 << 30, "relocation directory"),
        (optional(&dll, 56), 4096, "SizeOfImage"),
        (optional(&dll, 36), 500, "power of two"),
    ];
    assert_reports(&dll, "problems", &errors);
    assert_mentions(&check(&dll[..200], "problems"), &["cut short"]);
    assert_mentions(&check(b"MZ is only how it starts", "problems"), &["neither"]);
}

#[test]
fn a_damaged_split_binary_fails_its_tree() {
    let out = scratch();
    command("split", &libfat(), out.path()).succeeds();
    let mut elf = fs::read(out.path().join("libfat.so")).unwrap();
    let own = get(&elf, 32);
    set(&mut elf, own + 8, 0);
    fs::write(out.path().join("libfat.so"), elf).unwrap();
    let printed = kpack().arg("check").arg(out.path()).exits_with(1).stdout;
    assert_mentions(&String::from_utf8_lossy(&printed), &["libfat.so", "not e_phoff"]);
}
