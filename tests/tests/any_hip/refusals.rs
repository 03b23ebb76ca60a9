//! A binary that the shim cannot serve as if it were fat is slimmed, or refused.

use std::fs;

use kpack_tests::catalog::{HIP_5, HIP_5_7, HIP_6_4, LLVM};
use kpack_tests::cli::{kpack_in, listed};
use kpack_tests::files::{chmod, files, put};
use kpack_tests::libfat::build_of_libfat;
use kpack_tests::product::scratch;
use kpack_tests::real_hip::Hip;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::{require, wheel};

use crate::case::{Case, GFX906, LAUNCH_BOTH};
use crate::objects::{FIRST, RUN, SECOND};

#[track_caller]
fn assert_slimmed_and_not_packed(dir: &std::path::Path, reason: &str) {
    assert_mentions(&kpack_in(dir, "split fat -o no --any-hip").fails_with(1), &[reason]);
    let before = files(&dir.join("fat"));
    let notes = kpack_in(dir, "slim fat --target gfx900 --pack --yes").notes();
    assert_mentions(&notes, &["not packed", reason]);
    let after = files(&dir.join("fat"));
    assert!(after.keys().eq(before.keys()) && after != before);
}

#[test]
fn a_set_gid_program_and_its_libraries() {
    require!(LLVM, HIP_5);
    let case = Case::new(Hip::V5);
    case.link("fat/lib/libk.so", &[&SECOND], &["-shared"]);
    let folder = format!("-L{}", case.path("fat/lib").display());
    case.link("fat/bin/app", &[&RUN, &FIRST], &["-Wl,--no-as-needed", &folder, "-lk"]);
    case.kpack("split fat -o early --any-hip").succeeds();
    case.kpack("check early").succeeds();
    chmod(&case.path("early/bin/app"), 0o2755);
    let verdicts = String::from_utf8(case.kpack("check early").exits_with(1).stdout).unwrap();
    assert_eq!(verdicts.matches("runs with privileges").count(), 2, "{verdicts}");

    chmod(&case.path("fat/bin/app"), 0o2755);
    assert_slimmed_and_not_packed(&case.path(""), "runs with privileges");
}

#[test]
fn a_bundle_with_spirv() {
    let dir = scratch();
    let (old, new) =
        (b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", b"hipv4-spirv64v-amd-amdhsa--amdgcnspirv");
    let mut library = build_of_libfat(0);
    for at in Vec::from_iter(memchr::memmem::find_iter(&library, old)) {
        library[at..at + old.len()].copy_from_slice(new);
    }
    put(dir.path().join("fat/libk.so"), library);
    assert_slimmed_and_not_packed(dir.path(), "SPIR-V");
    let targets =
        Vec::from_iter(listed(&dir.path().join("fat/libk.so")).into_iter().map(|row| row.1));
    assert_eq!(targets, ["amdgcnspirv", "gfx900"].repeat(3));
}

#[test]
fn a_wheel_whose_tag_promises_an_older_system() {
    for (platform, is_packed) in [
        ("manylinux_2_27", true),
        ("manylinux2014", true),
        ("manylinux2010", false),
        ("musllinux_1_2", false),
    ] {
        let case = wheel::Case::new(&wheel::members());
        let (dir, name) =
            (case.folder.path(), format!("my_pkg-1.0+rocm7-py3-none-{platform}_x86_64.whl"));
        fs::rename(&case.input, dir.join(&name)).unwrap();
        let notes = kpack_in(dir, &format!("slim {name} --target gfx900 --pack -o slim")).notes();
        let has_shim =
            wheel::read(&dir.join("slim").join(&name)).keys().any(|it| it.contains("libkpack_hip"));
        assert_eq!(
            (has_shim, notes.contains("tag promises")),
            (is_packed, !is_packed),
            "{platform}"
        );
        kpack_in(dir, &format!("wheel split {name} -o split --any-hip"))
            .exits_with((!is_packed).into());
    }
}

#[test]
fn compressing_for_a_runtime_that_would_abort() {
    require!(LLVM, HIP_6_4);
    let case = Case::standard(Hip::V6_4);
    for name in ["libamdhip64.so.6", "libamd_comgr.so.3"] {
        let file = Hip::V6_4.library().with_file_name(name);
        std::os::unix::fs::symlink(file, case.path("fat/lib").join(name)).unwrap();
    }
    let refusal = case.kpack("slim fat --target gfx900 --compress --yes").fails_with(1);
    assert_mentions(&refusal, &["AMD_COMGR_CACHE=0", "--pack"]);
}

/// Debian's 5.7 runs gfx900 code on a gfx906, for which no override is known.
#[test]
fn nothing_of_a_gpu_that_runs_its_siblings_code() {
    require!(LLVM, HIP_5_7);
    let mut case = Case::standard(Hip::V5_7);
    case.gpus = vec![GFX906];
    let fat = case.run("fat", LAUNCH_BOTH);
    fat.assert_launched(&["first", "second"]);
    case.kpack("check fat --target gfx906").fails_with(1);
    std::os::unix::fs::symlink(Hip::V5_7.library(), case.path("fat/libamdhip64.so.5")).unwrap();
    for (tree, flags) in [("a", "-o a"), ("b", "--pack -o b")] {
        case.kpack(&format!("slim fat --target gfx906 {flags}")).succeeds();
        case.kpack(&format!("check {tree} --target gfx906")).succeeds();
        case.run(tree, LAUNCH_BOTH).assert_same_as(&fat);
    }
}
