//! A packed library finds its shim and its code, whatever happens around it.

use std::fs;
use std::os::unix::fs::symlink;

use kpack_tests::catalog::{HIP_5, HIP_6, LLVM, ZSTD};
use kpack_tests::files::{chmod, put};
use kpack_tests::product::asset;
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};

use crate::case::{Case, LAUNCH_BOTH, LIBRARY};
use crate::objects::{FIRST, FIRST_REBUILT, GIVER, SECOND, TAKER};

on_runtimes!(
    [hip_5_2, hip_7_2],
    a_running_program_keeps_its_code,
    an_archive_that_is_cut_meanwhile_gives_an_error,
    every_link_finds_the_shim,
    the_shim_of_the_first_release_works_beside_this_one,
);

fn put_script(case: &Case, text: &str) {
    put(case.path("script"), format!("#!/bin/sh\nset -e\n{text}\n"));
    chmod(&case.path("script"), 0o755);
}

fn a_running_program_keeps_its_code(hip: Hip) {
    let case = Case::standard(hip);
    let old = case.run("fat", LAUNCH_BOTH);
    case.link("rebuilt/lib/libk.so", &[&FIRST_REBUILT], &["-shared"]);
    case.split("rebuilt", "new");
    case.tool("cp -a split old");
    for script in ["rm -r lib .kpack", "rm -r lib .kpack; cp -a ../new/. ."] {
        put_script(&case, script);
        let line = "../run open=lib/libk.so sh=../script close_all launch_first launch_second";
        case.run("split", line).assert_same_as(&old);
        case.tool("cp -a old/. split");
    }
    // Whoever opens it again gets the new build.
    let new = case.run("rebuilt", "../run open=lib/libk.so launch_first");
    case.link("run", &[&crate::objects::RUN], &["-Wl,--no-as-needed"]);
    case.run("split", "../run open=lib/libk.so sh=../script close open=lib/libk.so launch_first")
        .assert_same_as(&new);
}

fn an_archive_that_is_cut_meanwhile_gives_an_error(hip: Hip) {
    let case = Case::standard(hip);
    put_script(&case, ": > .kpack/k_gfx900.kpack");
    let outcome = case.run("split", "../run open=lib/libk.so sh=../script launch_first");
    assert!(outcome.results != [0] && outcome.dispatches.is_empty());
    assert_mentions(&outcome.messages, &["k_gfx900.kpack", "truncated"]);
}

fn every_link_finds_the_shim(hip: Hip) {
    let case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND], &["-shared"]);
    ["fat/hard/er", "fat/soft/er"].iter().for_each(|it| fs::create_dir_all(case.path(it)).unwrap());
    fs::hard_link(case.path("fat/lib/libk.so"), case.path("fat/hard/er/libk.so")).unwrap();
    symlink("../../lib/libk.so", case.path("fat/soft/er/libk.so")).unwrap();
    symlink("/lib/libk.so", case.path("fat/absolute.so")).unwrap();
    let fat = case.run("fat", LAUNCH_BOTH);
    case.kpack("split fat -o plain").succeeds();
    for (tree, line) in [
        ("a", "split fat --any-hip -o a"),
        ("b", "slim fat --target gfx900 --pack -o b"),
        ("plain", "relink plain --any-hip"),
        ("fat", "slim fat --target gfx900 --pack --yes"),
    ] {
        case.kpack(line).succeeds();
        // In the system that it is the root of, the absolute link leads here.
        fs::remove_file(case.path(tree).join("absolute.so")).unwrap();
        symlink(case.path(tree).join(LIBRARY), case.path(tree).join("absolute.so")).unwrap();
        for name in [LIBRARY, "hard/er/libk.so", "soft/er/libk.so", "./absolute.so"] {
            case.run(tree, &LAUNCH_BOTH.replace(LIBRARY, name)).assert_same_as(&fat);
        }
    }
}

fn the_shim_of_the_first_release_works_beside_this_one(hip: Hip) {
    require!(ZSTD);
    let case = Case::new(hip);
    case.tool(&format!("zstd -qd {} -o old.so", asset("released/libkpack_hip.so.zst").display()));
    case.link("fat/old/libk.so", &[&FIRST, &GIVER], &["-shared"]);
    case.link("fat/new/libk.so", &[&SECOND, &TAKER], &["-shared"]);
    case.kpack("split fat/old -o split/old --shim old.so").succeeds();
    case.kpack("split fat/new -o split/new --any-hip").succeeds();
    let (old, new) = ("open=old/libk.so", "open=new/libk.so");
    for first in [old, new] {
        let line = format!(
            "../run {first} {old} give_kernel launch_first {new} launch_second launch_given"
        );
        assert_eq!(case.compare(&line).dispatches.len(), 3);
    }
}

#[test]
fn two_runtimes_in_one_process_each_get_their_own_library() {
    require!(LLVM, HIP_5, HIP_6);
    // The newer one brings the C++ library that both can use.
    let mut case = Case::new(Hip::V6);
    case.link("fat/lib/libnew.so", &[&FIRST], &["-shared"]);
    case.hip = Hip::V5;
    case.link("fat/lib/libold.so", &[&SECOND], &["-shared"]);
    case.split("fat", "split");
    // Both get the newer HSA runtime, which only the newer HIP can use. It registers first, or second.
    for order in ["open=lib/libnew.so open=lib/libold.so", "open=lib/libold.so"] {
        let line = format!(
            "../run open={} {order} open=lib/libnew.so launch_first",
            Hip::V6.library().display()
        );
        case.compare(&line).assert_launched(&["first"]);
    }
}
