//! `kpack check --target`: whether any tree will run on a GPU.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use kpack_host::ErrorKind;
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{causes, checked, kpack_in, load};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::{files, put};
use kpack_tests::hip::Clang;
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tensile::put_database;
use tempfile::TempDir;

const NONE: [&str; 0] = [];

fn install() -> TempDir {
    let dir = scratch();
    put(dir.path().join("in/libk.so"), build_of_libfat(0));
    kpack_in(dir.path(), "split in -o out --name k").succeeds();
    dir
}

fn failure(dir: &Path, line: &str) -> String {
    String::from_utf8(kpack_in(dir, &format!("check {line}")).exits_with(1).stdout).unwrap()
}

/// Links units, each of which is compiled for its own targets.
fn link(library: &Path, units: &[(&str, &[&str])]) {
    let objects = scratch();
    let compile = |(kernel, targets): &(&str, &[&str])| {
        Clang::kernel(kernel, targets)
            .flags(["-mcode-object-version=6"])
            .build(objects.path().join(kernel))
            .unwrap()
    };
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    Clang::link(Vec::from_iter(units.iter().map(compile)))
        .flags(["-shared"])
        .build(library)
        .unwrap();
}

#[test]
fn a_library_that_was_never_built_for_the_gpu_says_so() {
    let dir = install();
    for tree in ["in", "out"] {
        assert_eq!(causes(dir.path(), &format!("{tree} --target gfx1100,gfx90a:xnack+")), NONE);
        assert_eq!(causes(dir.path(), &format!("{tree} --target gfx942")), ["not_built_for_gpu"]);
        let text = failure(dir.path(), &format!("{tree} --target gfx1101"));
        assert_mentions(
            &text,
            &["libk.so", "not built for gfx1101", "gfx900", "HSA_OVERRIDE_GFX_VERSION=11.0.0"],
        );
        let allowed =
            checked(dir.path(), &format!("{tree} --target gfx942 --allow not_built_for_gpu"));
        assert_eq!(allowed["ok"], true);
        assert!(
            allowed["note_details"]
                .as_array()
                .unwrap()
                .iter()
                .any(|note| note["kind"] == "allowed")
        );
    }
    assert_mentions(
        &kpack_in(dir.path(), "check in --allow nonsense").fails_with(2),
        &["missing_key"],
    );
}

#[test]
fn each_database_needs_files_for_the_gpu() {
    let dir = scratch();
    let dir = dir.path();
    put_database(&dir.join("lib/rocblas/library"), &["gfx1030", "gfx900"]);
    put_database(&dir.join("lib/hipblaslt/library/gfx900"), &["gfx900"]);
    assert_eq!(causes(dir, ". --target gfx900"), NONE);
    for tree in [".", "lib/hipblaslt/library"] {
        assert_eq!(causes(dir, &format!("{tree} --target gfx1030")), ["no_database_for_gpu"]);
    }
    let text = failure(dir, ". --target gfx1030");
    assert!(text.contains("hipblaslt") && !text.contains("rocblas"), "{text}");
}

#[test]
fn libraries_for_different_gpus_are_each_held_to_their_own() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    link(&dir.join("in/libold.so"), &[("saxpy", &["gfx900", "gfx1100"])]);
    link(&dir.join("in/libnew.so"), &[("saxpy", &["gfx1100", "gfx1200"])]);
    link(
        &dir.join("in/libpart.so"),
        &[("saxpy", &["gfx1100", "gfx1200"]), ("reduce", &["gfx1100"])],
    );
    kpack_in(dir, "split in -o out").succeeds();
    assert_eq!(causes(dir, "out"), NONE);
    assert_eq!(
        load(&dir.join("out/libold.so"), 0, "gfx1200").unwrap_err().kind(),
        ErrorKind::TargetNotFound
    );

    // The check, the loader and the fat twins agree on every library and GPU.
    for (library, bundles) in [("libold.so", 1), ("libnew.so", 1), ("libpart.so", 2)] {
        for gpu in ["gfx900", "gfx1100", "gfx1200", "gfx942"] {
            let loads =
                (0..bundles).all(|index| load(&dir.join("out").join(library), index, gpu).is_ok());
            let expected = if loads { &[][..] } else { &["not_built_for_gpu"] };
            for tree in ["in", "out"] {
                assert_eq!(
                    causes(dir, &format!("{tree}/{library} --target {gpu}")),
                    expected,
                    "{tree}/{library} on {gpu}"
                );
            }
        }
    }
}

#[test]
fn links_are_followed_as_hip_follows_them() {
    let dir = install();
    let dir = dir.path();
    // As `uv pip install --link-mode symlink` does: each wheel has its own folder in a cache.
    for (path, bytes) in files(&dir.join("out")) {
        let wheel = if path.starts_with(".kpack") { "device" } else { "host" };
        let cached = dir.join("cache").join(wheel).join(&path);
        put(&cached, bytes);
        fs::create_dir_all(dir.join("site/.kpack")).unwrap();
        symlink(cached, dir.join("site").join(path)).unwrap();
    }
    assert_eq!(
        load(&dir.join("site/libk.so"), 0, "gfx900").unwrap_err().kind(),
        ErrorKind::ArchiveNotFound
    );
    for line in ["site", "site --target gfx900", "site/libk.so"] {
        assert_eq!(causes(dir, line), ["linked_install"]);
    }
    assert_mentions(&failure(dir, "site"), &["--link-mode copy"]);

    fs::create_dir(dir.join("elsewhere")).unwrap();
    symlink(dir.join("out/libk.so"), dir.join("elsewhere/libk.so")).unwrap();
    assert_eq!(checked(dir, "elsewhere --target gfx900")["binaries"][0]["loads_on"][0], "gfx900");
}

#[test]
fn a_folder_with_nothing_to_check_fails_for_a_gpu() {
    let dir = scratch();
    put(dir.path().join("README"), "no code");
    assert_eq!(causes(dir.path(), "."), NONE);
    assert_eq!(causes(dir.path(), ". --target gfx942"), ["nothing_to_check"]);
}

#[test]
fn generic_code_counts_only_where_hip_asks_for_it() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    link(&dir.join("in/libk.so"), &[("saxpy", &["gfx11-generic"])]);
    kpack_in(dir, "split in -o out").succeeds();
    for tree in ["in", "out"] {
        assert_eq!(causes(dir, &format!("{tree} --target gfx1151")), NONE);
        assert_eq!(causes(dir, &format!("{tree} --target gfx1154")), ["not_built_for_gpu"]);
    }
    put(dir.join("object"), "code");
    kpack_in(dir, "create -o a.kpack key gfx12-5-generic object").succeeds();
    assert_eq!(causes(dir, "a.kpack --target gfx1250"), NONE);
    assert_eq!(causes(dir, "a.kpack --target gfx1251"), ["device_package_missing"]);
}

#[test]
fn a_cause_is_told_once() {
    let dir = scratch();
    let library = build_of_libfat(0);
    (0..30).for_each(|number| put(dir.path().join(format!("in/lib{number}.so")), &library));
    kpack_in(dir.path(), "split in -o out --targets gfx900").succeeds();
    let text = failure(dir.path(), "out --target gfx1100");
    assert_eq!(text.matches("likely cause").count(), 1, "{text}");
    assert_mentions(&text, &["not installed", "and 20 more"]);
    assert_eq!(
        checked(dir.path(), "out --target gfx1100")["problems"].as_array().unwrap().len(),
        30
    );
}

#[test]
fn native_means_the_gpus_present() {
    require!(LLVM);
    let dir = install();
    let on = |versions: &[u32], line: &str, status| {
        let machine = Machine::new(&Vec::from_iter(versions.iter().copied().map(Gpu::discrete)));
        let output = machine
            .command(build_dir().join("kpack"))
            .current_dir(&dir)
            .args(line.split(' '))
            .exits_with(status);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_mentions(
        &on(&[90000, 100300], "check out --target native", 0),
        &["loads on gfx1030, gfx900"],
    );
    assert_mentions(
        &on(&[90000, 90006], "check out --target native", 1),
        &["not built for gfx906"],
    );
    assert_mentions(&on(&[], "check out --target native", 1), &["`native`"]);
    on(&[100300], "split in -o small --name k --targets native", 0);
    on(&[100300], "prune out --keep native --yes", 0);
    assert_eq!(files(&dir.path().join("out")), files(&dir.path().join("small")));
    on(&[100300], "extract out libk.so#0 native -o object", 0);
    assert!(fs::read(dir.path().join("object")).unwrap() == object_of_build(0, 0, "gfx1030"));
}

#[test]
fn few_descriptors_are_not_blamed_on_the_install() {
    let dir = install();
    let dir = dir.path();
    // Forty archives that the binary's marker leads to, each with another binary's code too.
    put(dir.join("object"), "code");
    for number in 0..40 {
        let target = format!("gfx20{number:02}");
        kpack_in(dir, &format!("create -o out/.kpack/k_{target}.kpack other#0 {target} object"))
            .succeeds();
    }
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -n 32 && exec \"$0\" check out"]).arg(build_dir().join("kpack"));
    assert_mentions(&shell.current_dir(dir).succeeds(), &["45 archives"]);
}
