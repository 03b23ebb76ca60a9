//! Binaries that others built or split.

use std::fs;

use kpack_tests::catalog::{CUPY, JAX, LLVM, ROCRAND};
use kpack_tests::elf::structure::{BUNDLES, MARKER, section};
use kpack_tests::elf::{DEVICE, bundle, split, synthetic};
use kpack_tests::hip::Clang;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::Tool;

/// All of the bundle section goes, but for the marker, the tables that move and part of a page.
fn check(tool: &Tool, path: &str) {
    let fat = tool.dir().join(path);
    let bundles = section(&fs::read(&fat).unwrap(), BUNDLES).len() as i64;
    let split = split(&fat);
    assert!(split.saved > bundles - (32 << 10), "{} of {bundles}", split.saved);
    assert!(!split.report.contains("layout kept"), "{}", split.report);
}

#[test]
fn debians_library() {
    require!(LLVM, ROCRAND);
    check(&ROCRAND, "usr/lib/x86_64-linux-gnu/librocrand.so.1");
}

#[test]
fn a_module_linked_by_lld() {
    require!(LLVM, JAX);
    check(&JAX, "tree/jax_rocm7_plugin/_linalg.so");
}

#[test]
fn a_module_from_a_manylinux_wheel() {
    require!(LLVM, CUPY);
    check(&CUPY, "tree/cupy/random/_generator_api.cpython-311-x86_64-linux-gnu.so");
}

/// AMD's packer adds a marker section and keeps `.hip_fatbin`: as NOBITS, or whole if it is small.
#[test]
fn a_marker_beside_a_leftover_bundle_section_is_followed() {
    require!(LLVM);
    let dir = scratch();
    let (bundles, code) = bundle(1000, 0);
    let ours =
        split(&synthetic(dir.path(), &bundles, 1, &[0]).build(dir.path().join("a")).unwrap());
    let bytes = fs::read(&ours.path).unwrap();
    let (marker, source) = (dir.path().join("marker"), dir.path().join("theirs.s"));
    fs::write(&marker, &bytes[section(&bytes, MARKER)]).unwrap();
    for kind in ["nobits", "progbits"] {
        let assembly = format!(
            ".section .hip_fatbin, \"a\", @{kind}\n .zero 1000\n\
             .section .rocm_kpack_ref, \"a\"\n marker: .incbin {marker:?}\n\
             .section .hipFatBinSegment, \"aw\"\n .ascii \"HIPK\"\n .long 1\n .quad marker, 0\n"
        );
        fs::write(&source, assembly).unwrap();
        let link = Clang::link([&source]).linker("lld").flags(["-shared", "-nostdlib"]);
        let theirs = link.build(ours.path.with_file_name("theirs")).unwrap();
        let list = kpack().arg("list").arg(theirs).arg("--json").succeeds();
        let list: serde_json::Value = serde_json::from_str(&list).unwrap();
        let [entry] = &list.as_array().unwrap()[..] else { panic!("{list}") };
        assert!(entry["key"] == "a#0" && entry["target"] == DEVICE, "{entry}");
        assert_eq!(entry["size"], code.len());
    }
}
