//! The attached shim works however a binary was linked, and whatever packagers do to it later.

use std::fs;
use std::process::Command;

use kpack_tests::catalog::{ELF_TOOLS, OLD_PATCHELF, PATCHELF};
use kpack_tests::hip::Clang;
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::Run;

use crate::case::{Case, LAUNCH_BOTH};
use crate::objects::{FIRST, RUN, SECOND};

on_each_runtime!(
    by_bfd,
    by_gold,
    by_lld,
    after_strip,
    after_dwz,
    after_patchelf,
    with_hip_linked_first,
    into_a_library_that_does_not_name_hip,
    a_new_program_against_a_split_library,
);

const BINARIES: [&str; 3] = ["lib/libk.so", "bin/pie", "bin/fixed"];

/// Twins of a library, a PIE and a program at a fixed address.
fn every_kind(hip: Hip, flags: &[&str]) -> Case {
    let case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND], &[flags, &["-shared"]].concat());
    for (program, kind) in [("fat/bin/pie", "-pie"), ("fat/bin/fixed", "-no-pie")] {
        case.link(program, &[&RUN, &FIRST, &SECOND], &[flags, &["-rdynamic", kind]].concat());
    }
    case.split("fat", "split");
    case
}

#[track_caller]
fn assert_every_kind_launches(case: &Case) {
    let fat = case.run("fat", LAUNCH_BOTH);
    fat.assert_launched(&["first", "second"]);
    for start in ["../run open=lib/libk.so", "bin/pie", "bin/fixed"] {
        case.run("split", &format!("{start} launch_first launch_second")).assert_same_as(&fat);
    }
    case.kpack("check split").succeeds();
}

fn by_bfd(hip: Hip) {
    assert_every_kind_launches(&every_kind(hip, &["-fuse-ld=bfd", "-Wl,-z,now"]));
}

fn by_gold(hip: Hip) {
    require!(ELF_TOOLS);
    assert_every_kind_launches(&every_kind(hip, &["-fuse-ld=gold"]));
}

fn by_lld(hip: Hip) {
    assert_every_kind_launches(&every_kind(hip, &[]));
}

fn after_strip(hip: Hip) {
    require!(ELF_TOOLS);
    let case = every_kind(hip, &[]);
    for binary in BINARIES {
        case.tool(&format!("strip split/{binary}"));
    }
    assert_every_kind_launches(&case);
}

fn after_dwz(hip: Hip) {
    require!(ELF_TOOLS);
    let case = every_kind(hip, &["-fuse-ld=bfd"]);
    for binary in BINARIES {
        case.tool(&format!("dwz split/{binary}"));
    }
    assert_every_kind_launches(&case);
}

fn after_patchelf(hip: Hip) {
    require!(OLD_PATCHELF, PATCHELF);
    // Version 0.17.2 breaks the program at a fixed address even when it is fat.
    for (patchelf, binaries) in [(OLD_PATCHELF, &BINARIES[..]), (PATCHELF, &BINARIES[..2])] {
        let case = every_kind(hip, &[]);
        for binary in binaries {
            let binary = case.path("split").join(binary);
            Command::new(patchelf.path())
                .args(["--add-needed", "libm.so.6"])
                .arg(binary)
                .succeeds();
        }
        assert_every_kind_launches(&case);
    }
}

/// HIP's own definitions then come before the shim's.
fn with_hip_linked_first(hip: Hip) {
    let case = Case::standard(hip);
    case.link("run", &[&RUN], &["-Wl,--no-as-needed"]);
    assert!(case.tool("llvm-readelf --needed-libs run").contains("libamdhip64"));
    case.compare(LAUNCH_BOTH).assert_launched(&["first", "second"]);
}

fn into_a_library_that_does_not_name_hip(hip: Hip) {
    let case = Case::new(hip);
    case.link("run", &[&RUN], &["-Wl,--no-as-needed"]);
    fs::create_dir_all(case.path("fat/lib")).unwrap();
    let link = Clang::link(case.write_objects(&[&FIRST, &SECOND])).flags(["-shared"]);
    link.build(case.path("fat/lib/libk.so")).unwrap();
    case.split("fat", "split");
    case.compare(LAUNCH_BOTH).assert_launched(&["first", "second"]);
}

fn a_new_program_against_a_split_library(hip: Hip) {
    let case = Case::standard(hip);
    let fat = case.run("fat", LAUNCH_BOTH);
    fat.assert_launched(&["first", "second"]);
    let folder = format!("-L{}", case.path("split/lib").display());
    // bfd checks HIP's own imports too, which the system's libraries are too old to satisfy.
    let for_root = hip.root().map_or_else(Vec::new, |root| {
        let libraries = root.libraries();
        let search = format!("-Wl,-rpath-link,{}", libraries.display());
        vec![search.into(), libraries.join("libc.so.6"), root.dynamic_linker()]
    });
    for linker in ["bfd", "lld"] {
        // Without `Hip::link`, whose flag would hide the library's undefined symbols.
        let link = Clang::link(case.write_objects(&[&RUN])).linker(linker);
        let flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN/lib", &folder, "-lk"];
        link.flags(flags).flags(&for_root).build(case.path("split/new")).unwrap();
        case.run("split", "new launch_first launch_second").assert_same_as(&fat);
    }
}
