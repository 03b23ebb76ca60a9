//! A binary that cannot be rewritten safely is refused by name, with the reason.

use std::fs;
use std::path::Path;

use kpack_tests::catalog::LLVM;
use kpack_tests::elf;
use kpack_tests::elf::structure::{BUNDLES, WRAPPERS, section};
use kpack_tests::elf::{bundle, split, synthetic};
use kpack_tests::hip::Clang;
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[track_caller]
fn assert_refused(fat: &Path, reason: &str) {
    let out = scratch();
    let error = kpack().arg("split").arg(fat).arg("-o").arg(out.path()).fails_with(1);
    assert!(error.contains(fat.to_str().unwrap()) && error.contains(reason), "{error}");
    assert!(!out.path().join(fat.file_name().unwrap()).exists());
}

#[track_caller]
fn assert_refused_after(damage: impl Fn(&mut Vec<u8>), reason: &str) {
    let mut bytes = fs::read(asset("hip/libfat.so")).unwrap();
    damage(&mut bytes);
    let dir = scratch();
    let fat = dir.path().join("libdamaged.so");
    fs::write(&fat, bytes).unwrap();
    assert_refused(&fat, reason);
    assert!(kpack().arg("list").arg(&fat).succeeds().contains("gfx1100"), "it still lists");
}

fn put(bytes: &mut [u8], offset: usize, new: &[u8]) {
    bytes[offset..][..new.len()].copy_from_slice(new);
}

fn find(bytes: &[u8], wanted: &[u8]) -> usize {
    bytes.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

#[test]
fn damaged_wrappers() {
    let second = |offset: usize, new: &'static [u8]| {
        move |bytes: &mut Vec<u8>| {
            let start = section(bytes, WRAPPERS).start;
            put(bytes, start + 24 + offset, new);
        }
    };
    assert_refused_after(second(0, b"JUNK"), "wrapper 1: unknown magic");
    assert_refused_after(second(4, &[2]), "wrapper 1: unknown version 2");
    assert_refused_after(second(0, b"HIPK"), "partly split");
}

#[test]
fn a_wrapper_section_that_is_missing_or_of_the_wrong_size() {
    // With no wrappers it gives HIP nothing, so copying it whole loses nothing.
    let dir = scratch();
    let mut bytes = fs::read(asset("hip/libfat.so")).unwrap();
    let name = find(&bytes, WRAPPERS.as_bytes());
    put(&mut bytes, name, b"_");
    fs::write(dir.path().join("lib.so"), &bytes).unwrap();
    let notes = kpack().current_dir(&dir).args(["split", "lib.so", "-o", "out"]).notes();
    assert!(notes.contains("copied whole"), "{notes}");
    assert!(fs::read(dir.path().join("out/lib.so")).unwrap() == bytes);

    let shorten = |bytes: &mut Vec<u8>| {
        let range = section(bytes, WRAPPERS);
        let fields = [range.start, range.len()].map(|it| (it as u64).to_le_bytes()).concat();
        let header = find(bytes, &fields);
        put(bytes, header + 8, &[70]);
    };
    assert_refused_after(shorten, "70 bytes are not a multiple of 24");
}

#[test]
fn an_unknown_machine() {
    assert_refused_after(|bytes| put(bytes, 18, &[22]), "machine, 22,");
}

#[test]
fn a_32_bit_or_big_endian_library() {
    require!(LLVM);
    let dir = scratch();
    for machine in ["i686", "powerpc64"] {
        let object = Clang::kernel("saxpy", &["gfx1100"]).machine(machine);
        let link = Clang::link(object.build(dir.path().join("saxpy.o"))).machine(machine);
        let link = link.linker("lld").flags(["-shared", "-nostdlib"]);
        let fat = link.build(dir.path().join("libother.so")).unwrap();
        assert_refused(&fat, "only 64-bit little-endian");
        assert!(kpack().arg("list").arg(&fat).succeeds().contains("gfx1100"));
    }
}

#[test]
fn links_that_are_not_safe_to_split() {
    require!(LLVM);
    let dir = scratch();
    let section = bundle(1 << 15, 0).0;
    let stray = "leads into .hip_fatbin and is not a wrapper's";
    for (start, flags, reason) in [
        (0, &["-DSTRAY"][..], stray),
        (0, &["-DSTRAY", "-Wl,-z,pack-relative-relocs"], stray),
        (0, &["-DSTRAY", "-shared"], stray),
        (8, &[], "where no bundle starts"),
        (8, &["-no-pie"], "where no bundle starts"),
        (1 << 15, &[], "where no bundle starts"),
        (0, &["-Wl,--pack-dyn-relocs=android"], "Android RELA"),
        (0, &["-Wl,-z,rel"], "REL relocations"),
    ] {
        let link = synthetic(dir.path(), &section, 4096, &[0, start]).linker("lld").flags(flags);
        assert_refused(&link.build(dir.path().join("fat")).unwrap(), reason);
    }
}

#[test]
fn a_marker_drops_its_second_path_before_it_is_refused() {
    require!(LLVM);
    let (dir, tree, out) = (scratch(), scratch(), scratch());
    let link = synthetic(dir.path(), &bundle(100, 0).0, 1, &[0]);
    assert_refused(&link.build(dir.path().join("long".repeat(10))).unwrap(), "marker does not fit");
    assert!(!split(&link.build(dir.path().join("a")).unwrap()).report.contains("dropped"));

    fs::create_dir(tree.path().join("library")).unwrap();
    link.build(tree.path().join("library/program")).unwrap();
    let mut command = kpack();
    command.arg("split").arg(tree.path()).args(["--name", "g", "-o"]).arg(out.path());
    let output = command.exits_with(0);
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("second search path dropped"), "{report}");
    elf::run_on(&out.path().join("library/program"), elf::DEVICE);
}

proptest! {
    #![proptest_config(Config {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn damaged_headers_and_tables_never_crash(
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..8),
    ) {
        let mut bytes = fs::read(asset("hip/fat_app")).unwrap();
        let (bundles, wrappers) = (section(&bytes, BUNDLES), section(&bytes, WRAPPERS));
        let places: Vec<usize> = (0..bundles.start).chain(wrappers.start..bytes.len()).collect();
        for (place, byte) in changes {
            bytes[*place.get(&places)] = byte;
        }
        let dir = scratch();
        fs::write(dir.path().join("fat"), bytes).unwrap();
        let output = kpack().current_dir(&dir).args(["split", "fat", "-o", "out"]).output().unwrap();
        prop_assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    }
}
