//! Splitting Windows binaries.

use std::fs;
use std::path::Path;

use kpack_tests::catalog::{LLVM, WINE};
use kpack_tests::cli::{command, extracted};
use kpack_tests::files::{assert_same, files};
use kpack_tests::hip::build_dll;
use kpack_tests::pe::*;
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{tool, wine};
use tempfile::TempDir;

/// Splits `fat.dll` into `out/fat.dll`, and returns the folder of both and standard error.
fn try_split(dll: &[u8], flags: &[&str], status: i32) -> (TempDir, String) {
    let dir = scratch();
    fs::write(dir.path().join("fat.dll"), dll).unwrap();
    let mut split = command("split", &dir.path().join("fat.dll"), &dir.path().join("out"));
    let said = split.args(["--name", "g"]).args(flags).fails_with(status);
    (dir, said)
}

fn split(dll: &[u8], flags: &[&str]) -> (TempDir, Vec<u8>) {
    let dir = try_split(dll, flags, 0).0;
    let split = fs::read(dir.path().join("out/fat.dll")).unwrap();
    assert_checksum(&split);
    kpack().arg("check").arg(dir.path().join("out")).succeeds();
    (dir, split)
}

fn assert_loads_under_wine(dll: &Path, search_path: &str) {
    let loader = dll.with_file_name("load.exe");
    tool("x86_64-w64-mingw32-gcc").arg(asset("src/load_dll.c")).arg("-o").arg(&loader).succeeds();
    let printed = wine().arg(loader).arg(dll.file_name().unwrap()).succeeds();
    assert_eq!(printed.lines().count(), 3, "{printed}");
    for (index, line) in printed.lines().enumerate() {
        assert_mentions(line, &[&format!("HIPK {index} "), search_path, "kernel_name", "fat.dll"]);
    }
}

#[test]
fn the_code_moves_to_archives_whose_names_have_no_colon() {
    let fat = fat_dll();
    let (dir, split) = split(&fat, &[]);
    // The marker fits in one unit of the file's alignment.
    assert_eq!(fat.len() - split.len(), get(&fat, header(&fat, ".hip_fat") + 16) - 512);
    assert!(!split.windows(8).any(|bytes| bytes == b"__CLANG_"));
    let archives = dir.path().join("out/.kpack");
    let names = Vec::from_iter(files(&archives).into_keys());
    assert_eq!(names, ["g_gfx1100.kpack", "g_gfx90a.kpack"].map(Path::new));
    let objects = extracted(&asset("windows/fat.dll"), &[]);
    assert_eq!(objects.len(), 9);
    assert_same(&extracted(&archives, &[]), &objects);
    let mut check = kpack();
    check.arg("check").arg(dir.path().join("out/fat.dll"));
    check.args(["--target", "gfx90a:sramecc+:xnack-", "--target", "gfx90a:xnack+"]).succeeds();
}

#[test]
fn llvm_reads_the_same_tables_after_a_split() {
    require!(LLVM);
    let dir = split(&fat_dll(), &[]).0;
    let read = |folder: &str| {
        let mut llvm = tool("llvm-readobj");
        llvm.args(["--symbols", "--coff-basereloc", "--coff-exports", "--coff-debug-directory"]);
        let read = llvm.arg("fat.dll").current_dir(dir.path().join(folder)).exits_with(0);
        assert_eq!(String::from_utf8_lossy(&read.stderr), "");
        String::from_utf8(read.stdout).unwrap()
    };
    assert_mentions(&read("out"), &["launch_saxpy", "register_all", "DIR64", "PDBGUID"]);
    assert_eq!(read("out"), read(".").replace("Section: .hip_fat", "Section: .kpackrf"));
    tool("llvm-readobj").arg("--all").arg(dir.path().join("out/fat.dll")).succeeds();
}

#[test]
fn a_dll_with_a_full_section_table_loads_under_wine_split_and_relinked() {
    require!(LLVM, WINE);
    let (fixture, sources) = (fat_dll(), scratch());
    let spare = |dll: &[u8]| (get(dll, optional(dll, 60)) - headers(dll).last().unwrap()) / 40 - 1;
    let filler = |n| format!("__attribute__((section(\".s{n}\"))) int filler{n} = 1;\n");
    let (source, full) = (sources.path().join("fill.c"), sources.path().join("fat.dll"));
    fs::write(&source, String::from_iter((0..spare(&fixture)).map(filler))).unwrap();
    build_dll(&full, &[&source]).unwrap();
    let full = fs::read(full).unwrap();
    assert_eq!(spare(&full), 0);

    let dir = split(&full, &[]).0;
    let dll = dir.path().join("out/fat.dll");
    assert_loads_under_wine(&dll, ".kpack/g_@GFXARCH@.kpack");
    let long = "longer/".repeat(1000);
    kpack().arg("relink").arg(&dll).args(["--search-path", &long]).succeeds();
    assert_loads_under_wine(&dll, &long);
}

#[test]
fn a_signed_dll_is_split_only_without_its_signature() {
    let mut plain = fat_dll();
    plain.resize(plain.len().next_multiple_of(8), 0);
    let (dir, said) = try_split(&signed(plain.clone()), &[], 1);
    assert_mentions(&said, &["fat.dll", "signed", "--drop-signature"]);
    assert!(!dir.path().join("out/fat.dll").exists());
    assert!(split(&signed(plain.clone()), &["--drop-signature"]).1 == split(&plain, &[]).1);
}

#[test]
fn debug_data_behind_the_bundles_is_still_found() {
    let mut fat = fat_dll();
    let entry = offset_of(&fat, get(&fat, directory(&fat, 6)));
    let (relocations, end) = (header(&fat, ".reloc"), fat.len());
    let mapped = [4, get(&fat, relocations + 12), get(&fat, relocations + 20)];
    // The odd length tries the checksum too.
    fat.extend(if end.is_multiple_of(2) { "overlay" } else { "overlay!" }.bytes());
    for [size, address, offset] in [mapped, [7, 0, end]] {
        for (field, value) in [(16, size), (20, address), (24, offset)] {
            set(&mut fat, entry + field, value);
        }
        let split = split(&fat, &[]).1;
        let moved = get(&split, entry + 24);
        assert_eq!(offset - moved, fat.len() - split.len());
        assert_eq!(split[moved..], fat[offset..]);
    }
}

#[test]
fn unsafe_files_are_refused_by_name() {
    let fat = fat_dll();
    let address = |name| get(&fat, header(&fat, name) + 12);
    let start = |name| get(&fat, header(&fat, name) + 20);
    let pointer = get(&fat, start(".hipFatB") + 8);
    let block = start(".reloc");
    let relocated = offset_of(&fat, get(&fat, block) + (get(&fat, block + 8) & 0xfff));
    let exports = offset_of(&fat, get(&fat, directory(&fat, 0)));
    for (at, value, cause) in [
        (relocated, pointer, "is no wrapper's, yet leads into .hip_fat"),
        (offset_of(&fat, get(&fat, exports + 28)), address(".hip_fat"), "an export leads into"),
        (directory(&fat, 6), address(".hip_fat"), "data directory 6"),
        (start(".hipFatB") + 8, pointer + 1, "wrapper 0 points at no bundle"),
        (block + 4, 0, "relocations are damaged"),
        (optional(&fat, 0), 0x10b, "PE32"),
    ] {
        let mut changed = fat.clone();
        set(&mut changed, at, value);
        assert_mentions(&try_split(&changed, &[], 1).1, &["fat.dll", cause]);
    }
}
