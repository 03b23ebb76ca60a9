//! Split binaries survive what packagers run on them.

use std::fs;
use std::path::Path;
use std::process::Command;

use kpack_tests::catalog::{CXX, ELF_TOOLS, LLVM, OLD_PATCHELF, PATCHELF};
use kpack_tests::elf::structure::{MARKER, assert_sound, section};
use kpack_tests::elf::{Parts, split};
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::tool;

const LINKERS: [&str; 3] = ["bfd", "gold", "lld"];
const KINDS: [&str; 3] = ["-shared", "-pie", "-no-pie"];

fn marker_of(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap();
    bytes[section(&bytes, MARKER)].to_vec()
}

/// Splits each layout, then runs each command on a copy of its own, in place.
fn check_after(parts: &Parts, commands: &[&dyn Fn() -> Command]) {
    for (linker, kind) in LINKERS.into_iter().flat_map(|it| KINDS.map(|kind| (it, kind))) {
        let split = split(&parts.link(&parts.runtime, linker, &[kind]));
        assert!(split.saved > 0, "{}", split.report);
        let copy = split.path.with_file_name("copy");
        for command in commands {
            println!("{linker} {kind} {:?}", command().get_program());
            fs::copy(&split.path, &copy).unwrap();
            let output = command().arg(&copy).exits_with(0);
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            assert!(fs::read(&copy).unwrap() != fs::read(&split.path).unwrap(), "nothing changed");
            assert_sound(&copy);
            assert!(marker_of(&copy) == marker_of(&split.path));
            parts.assert_loads(&copy, kind == "-shared");
        }
    }
}

fn add_long_rpath(mut patchelf: Command) -> Command {
    patchelf.arg("--set-rpath").arg("/long".repeat(60));
    patchelf
}

#[test]
fn strip() {
    require!(LLVM, CXX, ELF_TOOLS);
    let commands: [&dyn Fn() -> Command; 3] =
        [&|| tool("strip"), &|| tool("llvm-strip"), &|| tool("eu-strip")];
    check_after(&Parts::compile(&["-g"]), &commands);
}

#[test]
fn dwz() {
    require!(LLVM, CXX, ELF_TOOLS);
    // dwz does not read clang's DWARF 5.
    check_after(&Parts::compile(&["-gdwarf-4"]), &[&|| tool("dwz")]);
}

#[test]
fn patchelf_0_14() {
    require!(LLVM, CXX, ELF_TOOLS, OLD_PATCHELF);
    let program = OLD_PATCHELF.dir().join("usr/bin/patchelf");
    let add_needed = || {
        let mut patchelf = Command::new(&program);
        patchelf.args(["--add-needed", "libresolv.so.2"]);
        patchelf
    };
    check_after(&Parts::compile(&[]), &[&|| add_long_rpath(Command::new(&program)), &add_needed]);
}

#[test]
fn patchelf_0_17() {
    require!(LLVM, CXX, ELF_TOOLS, PATCHELF);
    check_after(&Parts::compile(&[]), &[&|| add_long_rpath(tool("patchelf"))]);
}

#[test]
fn a_library_that_patchelf_changed_first_splits() {
    require!(LLVM, CXX, PATCHELF);
    let parts = Parts::compile(&[]);
    for linker in ["bfd", "lld"] {
        let fat = parts.link(&parts.runtime, linker, &["-shared"]);
        add_long_rpath(tool("patchelf")).arg(&fat).succeeds();
        let split = split(&fat);
        assert!(split.saved > 0, "{}", split.report);
        parts.assert_loads(&split.path, true);
    }
}

#[test]
fn a_separate_debug_file_is_copied_unchanged() {
    require!(ELF_TOOLS);
    let (tree, out) = (scratch(), scratch());
    let (library, debug) = (tree.path().join("libfat.so"), tree.path().join("libfat.so.debug"));
    fs::copy(asset("hip/libfat.so"), &library).unwrap();
    tool("objcopy").arg("--only-keep-debug").arg(&library).arg(&debug).succeeds();
    kpack().arg("split").arg(tree.path()).arg("-o").arg(out.path()).succeeds();
    assert!(fs::read(out.path().join("libfat.so.debug")).unwrap() == fs::read(debug).unwrap());
    assert!(!marker_of(&out.path().join("libfat.so")).is_empty());
}
