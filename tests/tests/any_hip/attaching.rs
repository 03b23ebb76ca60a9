//! What `--any-hip` writes, and what it refuses.

use std::fs;

use kpack_tests::catalog::{HIP_5, LLVM};
use kpack_tests::hip::Clang;
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::real_hip::{Hip, compile_module};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};

use crate::case::{Case, LAUNCH_BOTH, printed, shim};
use crate::objects::{FIRST, SECOND};

#[test]
fn imports_are_renamed_and_the_shim_is_needed() {
    require!(LLVM, HIP_5);
    let case = Case::standard(Hip::V5);
    let needed = case.tool("llvm-readelf --needed-libs split/lib/libk.so");
    assert_mentions(&needed, &["$ORIGIN/../.kpack/libkpack_hip.so", "libamdhip64.so.5"]);
    let imports = case.tool("llvm-nm --dynamic --undefined-only split/lib/libk.so");
    assert_mentions(&imports, &["w kpkLaunchKernel\n", "w __kpkRegisterFatBinary\n"]);
    assert!(!imports.contains("hipLaunchKernel"), "{imports}");
    // It takes no host address, so it goes straight to HIP.
    assert_mentions(&imports, &["U hipDeviceSynchronize@"]);
}

#[test]
fn without_the_flag_nothing_is_attached() {
    require!(LLVM, HIP_5);
    let case = Case::standard(Hip::V5);
    case.kpack("split fat -o plain").succeeds();
    for list in ["llvm-readelf --needed-libs", "llvm-nm --dynamic --undefined-only"] {
        let [fat, plain] =
            ["fat", "plain"].map(|tree| case.tool(&format!("{list} {tree}/lib/libk.so")));
        assert_eq!(plain, fat);
    }
    assert!(!case.path("plain/.kpack/libkpack_hip.so").exists());
}

#[test]
fn the_shim_needs_only_the_c_runtime() {
    require!(LLVM, HIP_5);
    const C_RUNTIME: [&str; 6] =
        ["libc.so", "libm.so", "libdl.so", "libpthread.so", "libgcc_s.so", "ld-linux"];
    let case = Case::standard(Hip::V5);
    let listed = case.tool("llvm-readelf --needed-libs split/.kpack/libkpack_hip.so");
    let needed: Vec<_> = listed.split_whitespace().filter(|word| word.contains(".so")).collect();
    assert!(needed.contains(&"libc.so.6"), "{listed}");
    for library in needed {
        assert!(C_RUNTIME.iter().any(|part| library.starts_with(part)), "{library}");
    }
}

#[test]
fn a_given_shim_is_the_one_shipped() {
    require!(LLVM, HIP_5);
    let case = Case::new(Hip::V5);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND], &["-shared"]);
    let given = [fs::read(shim()).unwrap(), b"another build".to_vec()].concat();
    fs::write(case.path("given.so"), &given).unwrap();
    case.kpack("split fat -o split --any-hip --shim given.so").succeeds();
    assert!(fs::read(case.path("split/.kpack/libkpack_hip.so")).unwrap() == given);
    case.compare(LAUNCH_BOTH).assert_launched(&["first", "second"]);
}

#[test]
fn the_shim_needs_only_glibc_2_17() {
    require!(LLVM, HIP_5);
    let case = Case::new(Hip::V5);
    case.link("old/libk.so", &[&FIRST], &["-shared"]);
    let said = printed(&mut case.kpack("split old -o a --any-hip"), 0);
    assert!(!said.contains("glibc"), "{said}");
    for shim in [shim(), case.path("a/.kpack/libkpack_hip.so")] {
        let versions = case.tool(&format!("llvm-readelf --version-info {}", shim.display()));
        let minor =
            |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>().ok();
        let newest = versions.split("GLIBC_2.").skip(1).filter_map(minor).max();
        assert!(newest.is_some_and(|minor| minor <= 17), "{versions}");
    }
}

#[test]
fn another_architecture_needs_its_own_shim() {
    require!(LLVM);
    let folder = scratch();
    let module = compile_module("second", &["gfx900"]).machine("aarch64");
    let object = module.build(folder.path().join("second.o")).unwrap();
    let link = Clang::link([object]).machine("aarch64").linker("lld");
    let library = link.flags(["-shared", "-nostdlib"]).build(folder.path().join("libarm.so"));
    let mut split = kpack();
    split.args(["split", "--any-hip", "-o"]).arg(folder.path().join("out")).arg(library.unwrap());
    assert_mentions(&split.fails_with(1), &["libarm.so", "--shim"]);
}

#[test]
fn binaries_that_cannot_take_a_shim_are_refused_by_name() {
    // The program defines HIP's functions itself, as one that links HIP statically does.
    for (folder, name) in [("windows", "fat.dll"), ("hip", "fat_app")] {
        let out = scratch();
        let mut split = kpack();
        split.args(["split", "--any-hip", "-o"]).arg(out.path()).arg(asset(folder).join(name));
        assert_mentions(&split.fails_with(1), &[name]);
        assert!(!out.path().join(name).exists());
    }
}
