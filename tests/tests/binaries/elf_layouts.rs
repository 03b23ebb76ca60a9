//! Programs and libraries of many link layouts still run once they are split.

use std::fs;
use std::process::Command;

use kpack_tests::catalog::{CXX, ELF_TOOLS, LLVM, QEMU_USER};
use kpack_tests::elf::structure::has_build_id_in_first_page;
use kpack_tests::elf::{
    DEVICE, Parts, assert_probe_sees_marker, bundle, padded_kernels, run_on, split, synthetic,
};
use kpack_tests::hip::Clang;
use kpack_tests::product::scratch;
use kpack_tests::require;
use kpack_tests::tools::tool;

const RELR: &str = "-Wl,-z,pack-relative-relocs";
const LARGE_PAGES: &str = "-Wl,-z,max-page-size=65536";
const AFTER_BSS: &str = "-Wl,-T,after_bss.ld";
/// The least that is cut from the padded section, whatever the page size.
const SAVING: i64 = 120 << 10;

/// Each program also throws an exception and has a large `.bss`.
fn check_dynamic_layouts(linker: &str, variants: &[&[&str]]) {
    let parts = Parts::compile(&[]);
    for kind in ["-pie", "-no-pie", "-shared"] {
        for variant in variants {
            println!("{kind} {variant:?}");
            let split = split(&parts.link(&parts.runtime, linker, &[&[kind], *variant].concat()));
            assert!(split.saved >= SAVING, "{}", split.report);
            assert!(has_build_id_in_first_page(&split.path));
            parts.assert_loads(&split.path, kind == "-shared");
        }
    }
}

#[test]
fn gnu_ld() {
    require!(LLVM, CXX);
    let one_segment = ["-Wl,-z,noseparate-code", "-Wl,--hash-style=sysv"];
    check_dynamic_layouts("bfd", &[&[], &[RELR], &[LARGE_PAGES], &[AFTER_BSS], &one_segment]);
}

#[test]
fn gold() {
    require!(LLVM, CXX, ELF_TOOLS);
    check_dynamic_layouts("gold", &[&[], &[LARGE_PAGES]]);
}

#[test]
fn lld() {
    require!(LLVM, CXX);
    check_dynamic_layouts("lld", &[&[], &[RELR], &[LARGE_PAGES], &[AFTER_BSS], &["-s"]]);
}

#[test]
fn static_programs() {
    require!(LLVM, CXX, ELF_TOOLS);
    let parts = Parts::compile(&[]);
    let probe = Clang::compile("probe.c").build(parts.dir.path().join("probe.o")).unwrap();
    for (linker, flags) in [
        ("bfd", &["-static"][..]),
        ("bfd", &["-static-pie"]),
        ("gold", &["-static"]),
        ("lld", &["-static"]),
        ("lld", &["-static-pie", RELR]),
    ] {
        println!("{linker} {flags:?}");
        let split = split(&parts.link(&probe, linker, flags));
        assert!(split.saved >= SAVING, "{}", split.report);
        assert!(has_build_id_in_first_page(&split.path) != split.report.contains("build ID"));
        assert_probe_sees_marker(&mut Command::new(&split.path), &split.path);
    }
}

fn check_machine(machine: &str, qemu: &str) {
    let dir = scratch();
    let mut objects = padded_kernels(dir.path(), |clang| clang.machine(machine));
    objects.extend(["main.c", "probe.c", "start.c"].map(Into::into));
    let pie = ["-static-pie", "-fPIE", "-DRELOCATE"];
    for flags in [&["-static"][..], &pie, &[&pie[..], &[RELR]].concat()] {
        println!("{flags:?}");
        let link = Clang::link(&objects).machine(machine).linker("lld").flags(flags);
        let link = link.flags(["-O2", "-ffreestanding", "-nostdlib"]);
        let split = split(&link.build(dir.path().join("fat")).unwrap());
        assert!(split.saved >= SAVING, "{}", split.report);
        assert_probe_sees_marker(tool(qemu).arg(&split.path), &split.path);
    }
}

#[test]
fn aarch64() {
    require!(LLVM, QEMU_USER);
    check_machine("aarch64", "qemu-aarch64");
}

#[test]
fn ppc64le() {
    require!(LLVM, QEMU_USER);
    check_machine("powerpc64le", "qemu-ppc64le");
}

#[test]
fn riscv64() {
    require!(LLVM, QEMU_USER);
    check_machine("riscv64", "qemu-riscv64");
}

#[test]
fn sections_of_any_size_and_alignment_load() {
    require!(LLVM);
    let dir = scratch();
    for len in [100, 4095, 4096, 4097, 8192, 12288, 12289] {
        for align in [1, 4096] {
            println!("{len} bytes, aligned to {align}");
            let (section, code) = bundle(len, 0);
            let link = synthetic(dir.path(), &section, align, &[0]);
            let split = split(&link.build(dir.path().join("a")).unwrap());
            assert_eq!(split.saved > 0, len > 8192, "{}", split.report);
            assert_eq!(split.report.contains("layout kept"), len <= 8192, "{}", split.report);
            let (_, objects) = run_on(&split.path, DEVICE);
            assert!(fs::read(objects.path().join("0")).unwrap() == code);
            let tail = &code[code.len().saturating_sub(64)..];
            let rest = fs::read(&split.path).unwrap();
            assert!(!rest.windows(tail.len()).any(|it| it == tail), "GPU code was left behind");
        }
    }
}

#[test]
fn the_layout_is_kept_when_something_in_the_way_cannot_move() {
    require!(LLVM);
    let dir = scratch();
    let (section, code) = bundle(1 << 16, 0);
    let (pinned, source) = (dir.path().join("pinned.ld"), dir.path().join("note.c"));
    fs::write(&pinned, "SECTIONS { .rodata : { *(.rodata*) } } INSERT BEFORE .interp;").unwrap();
    let note = "__attribute__((section(\".note.own\"), aligned(4))) const int note[3] = {0, 0, 7};";
    fs::write(&source, format!("{note} const int *pointer = note;")).unwrap();
    for (flag, reason) in [
        (format!("-Wl,-T,{}", pinned.display()), ".rodata is in the way"),
        (source.display().to_string(), "a pointer leads into a section that would have to move"),
    ] {
        let link = synthetic(dir.path(), &section, 4096, &[0]).linker("lld").flags([flag]);
        let split = split(&link.build(dir.path().join("fat")).unwrap());
        assert!(split.saved <= 0 && split.report.contains(reason), "{}", split.report);
        let (_, objects) = run_on(&split.path, DEVICE);
        assert!(fs::read(objects.path().join("0")).unwrap() == code);
    }
}
