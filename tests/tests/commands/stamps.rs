//! Build stamps: a binary loads its own build's code, or none.

use std::fs;
use std::path::Path;

use kpack_host::{Archive, ErrorKind};
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{causes, checked, kpack_in, load};
use kpack_tests::files::{files, names, put};
use kpack_tests::hip::Clang;
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::scratch;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::{require, wheel};
use tempfile::TempDir;

/// Builds 0 and 1 in `in0` and `in1`, split with these flags into `out0` and `out1`.
fn two_builds(flags: &str) -> TempDir {
    let dir = scratch();
    for build in [0, 1] {
        put(dir.path().join(format!("in{build}/libk.so")), build_of_libfat(build));
        kpack_in(dir.path(), &format!("split in{build} -o out{build} --name k {flags}")).succeeds();
    }
    dir
}

fn copy_tree(from: &Path, to: &Path) {
    files(from).into_iter().for_each(|(path, bytes)| put(to.join(path), bytes));
}

fn has_stamps(file: &Path) -> bool {
    fs::read(file).unwrap().windows(12).any(|window| window == b"build_stamps")
}

/// A split that stops after its archives leaves the same files as this copy.
#[test]
fn another_builds_archives_neither_load_nor_pass() {
    let dir = two_builds("");
    let dir = dir.path();
    copy_tree(&dir.join("out1/.kpack"), &dir.join("out0/.kpack"));
    let error = load(&dir.join("out0/libk.so"), 0, "gfx1100").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelNotFound);
    assert_mentions(&error.to_string(), &["another build", "k_gfx1100.kpack"]);
    assert_eq!(causes(dir, "out0"), ["other_build"]);
    assert_eq!(causes(dir, "out0 --target gfx90a"), ["other_build"]);
    assert_mentions(&kpack_in(dir, "extract out0/libk.so -o x").fails_with(1), &["another build"]);
    kpack_in(dir, "check out0").env("ROCM_KPACK_PATH", dir.join("out0/.kpack")).succeeds();

    kpack_in(dir, "split in1 -o out0 --name k").succeeds();
    assert_eq!(
        load(&dir.join("out0/libk.so"), 2, "gfx1100").unwrap(),
        object_of_build(1, 2, "gfx1100")
    );
}

#[test]
fn the_same_input_gives_the_same_stamps_however_it_is_split() {
    let dir = two_builds("");
    let dir = dir.path();
    for flags in
        ["--targets gfx900", "--compression lz4 -j 1", "--compression none", "--compression dense"]
    {
        let out = scratch();
        kpack_in(dir, &format!("split in0 --name k {flags} -o")).arg(out.path()).succeeds();
        assert!(
            fs::read(out.path().join("libk.so")).unwrap()
                == fs::read(dir.join("out0/libk.so")).unwrap(),
            "{flags}"
        );
    }
    let stamp = |build| {
        Archive::open(dir.join(format!("out{build}/.kpack/k_gfx900.kpack")))
            .unwrap()
            .index()
            .stamp("libk.so", "gfx900")
            .unwrap()
    };
    assert_ne!(stamp(0), stamp(1));
}

#[test]
fn plain_leaves_stamps_out() {
    for (flags, expected) in [("", true), ("--plain", false)] {
        let dir = two_builds(flags);
        for file in ["out0/libk.so", "out0/.kpack/k_gfx900.kpack"] {
            assert_eq!(has_stamps(&dir.path().join(file)), expected, "{file} {flags}");
        }
    }
}

#[test]
fn update_prune_and_relink_keep_stamps() {
    let dir = two_builds("");
    let dir = dir.path();
    put(dir.join("patched"), object_of_build(7, 1, "gfx1100"));
    kpack_in(
        dir,
        "update out0/.kpack/k_gfx1100.kpack --replace libk.so#1 gfx1100 patched --level 5",
    )
    .succeeds();
    kpack_in(dir, "relink out0/libk.so --search-path .kpack/k_@GFXARCH@.kpack").succeeds();
    assert_eq!(
        load(&dir.join("out0/libk.so"), 1, "gfx1100").unwrap(),
        object_of_build(7, 1, "gfx1100")
    );
    assert_eq!(causes(dir, "out0"), [""; 0]);
    copy_tree(&dir.join("out0/.kpack"), &dir.join("out1/.kpack"));
    assert!(load(&dir.join("out1/libk.so"), 1, "gfx1100").is_err());
    fs::copy(dir.join("out0/libk.so"), dir.join("out1/libk.so")).unwrap();
    assert!(load(&dir.join("out1/libk.so"), 1, "gfx1100").is_ok());

    for build in [0, 1] {
        let line = format!(
            "pack-tree --input in{build} --output p{build} --group-name k --gfx-arch-family all --gfx-arches gfx900"
        );
        kpack_in(dir, &line).succeeds();
    }
    kpack_in(dir, "prune p0 --keep gfx900 --yes").succeeds();
    assert!(load(&dir.join("p0/libk.so"), 0, "gfx900").is_ok());
    copy_tree(&dir.join("p0/.kpack"), &dir.join("p1/.kpack"));
    assert!(load(&dir.join("p1/libk.so"), 0, "gfx900").is_err());
}

#[test]
fn with_no_stamps_check_compares_kernel_names() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    for (name, kernel) in [("a", "saxpy"), ("b", "reduce")] {
        let object = Clang::kernel(kernel, &["gfx1100"]).build(dir.join("k.o")).unwrap();
        fs::create_dir(dir.join(name)).unwrap();
        Clang::link([object]).flags(["-shared"]).build(dir.join(name).join("libk.so")).unwrap();
        kpack_in(dir, &format!("split {name} -o out_{name} --name k --plain")).succeeds();
        assert_eq!(causes(dir, &format!("out_{name}")), [""; 0]);
    }
    copy_tree(&dir.join("out_b/.kpack"), &dir.join("out_a/.kpack"));
    let report = checked(dir, "out_a");
    assert_eq!(report["problems"][0]["cause"], "other_build");
    assert_mentions(&report["problems"][0]["message"].to_string(), &["kernel"]);
}

#[test]
fn wheels_with_build_tags_keep_their_own_code() {
    let out = scratch();
    for build in [1, 2] {
        let mut members = wheel::members();
        members.insert(wheel::LIBRARY.into(), build_of_libfat(build));
        let case = wheel::Case::new(&members);
        let tagged =
            case.input.with_file_name(format!("my_pkg-1.0+rocm7-{build}-{}.whl", wheel::TAG));
        fs::rename(&case.input, &tagged).unwrap();
        wheel::split(&tagged, out.path(), "pkg").succeeds();
    }
    let install = |host: u8, device: u8| {
        let site = scratch();
        for name in
            [format!("my_pkg-1.0+rocm7-{host}"), format!("amd_dev_gfx1100-1.0+rocm7-{device}")]
        {
            let members = wheel::read(&out.path().join(format!("{name}-{}.whl", wheel::TAG)));
            members.into_iter().for_each(|(name, bytes)| put(site.path().join(name), bytes));
        }
        let info =
            fs::read_to_string(site.path().join("amd_dev_gfx1100-1.0+rocm7.dist-info/WHEEL"))
                .unwrap();
        assert_mentions(&info, &[&format!("Build: {device}\n")]);
        load(&site.path().join(wheel::LIBRARY), 0, "gfx1100").ok()
    };
    assert_eq!(install(1, 1), Some(object_of_build(1, 0, "gfx1100")));
    assert_eq!(install(2, 2), Some(object_of_build(2, 0, "gfx1100")));
    assert_eq!(install(1, 2), None);
}

const RECOMBINE: &str =
    "artifacts recombine --input-shards-dir shards --config c.json --output-dir out";

fn write_config(dir: &Path, architectures: &str, more: &str) {
    let groups = format!(r#"{{"all": {{"architectures": [{architectures}]}}}}"#);
    put(
        dir.join("c.json"),
        format!(r#"{{"primary_shard": "s0", "architecture_groups": {groups}{more}}}"#),
    );
}

/// Shard `s0` ships gfx900 and `s1` gfx1100, each compiled on its own.
fn shards() -> TempDir {
    let dir = scratch();
    for (build, target) in [(0, "gfx900"), (1, "gfx1100")] {
        put(dir.path().join(format!("in{build}/artifact_manifest.txt")), "stage\n");
        put(dir.path().join(format!("in{build}/stage/libk.so")), build_of_libfat(build));
        let line = format!(
            "artifacts split --artifact-dir in{build} --artifact-prefix k --gpu-targets {target} --output-dir shards/s{build}"
        );
        kpack_in(dir.path(), &line).succeeds();
    }
    write_config(dir.path(), r#""gfx900", "gfx1100""#, "");
    dir
}

#[test]
fn recombine_stamps_the_host_with_what_it_ships() {
    let dir = shards();
    let dir = dir.path();
    kpack_in(dir, RECOMBINE).succeeds();
    kpack_in(dir, "artifacts verify --artifacts-dir out").succeeds();
    for artifact in names(&dir.join("out")) {
        copy_tree(&dir.join("out").join(artifact).join("stage"), &dir.join("root"));
    }
    let library = dir.join("root/libk.so");
    assert_eq!(load(&library, 0, "gfx900").unwrap(), object_of_build(0, 0, "gfx900"));
    assert_eq!(load(&library, 0, "gfx1100").unwrap(), object_of_build(1, 0, "gfx1100"));
    assert_eq!(causes(dir, "root"), [""; 0]);
}

#[test]
fn shards_that_lost_their_hidden_folder_are_refused() {
    let dir = shards();
    let dir = dir.path();
    fs::remove_dir_all(dir.join("shards/s1/k_gfx1100/stage/.kpack")).unwrap();
    for database in [None, Some("stage/lib/rocblas/library/TensileLibrary_gfx1100.dat")] {
        database.inspect(|file| put(dir.join("shards/s1/k_gfx1100").join(file), "kernels"));
        assert_mentions(&kpack_in(dir, RECOMBINE).fails_with(1), &["k_gfx1100", ".kpack"]);
        assert!(!dir.join("out").exists());
        kpack_in(dir, "artifacts verify --artifacts-dir shards/s1").fails_with(1);
    }
}

#[test]
fn verify_finds_a_damaged_object_and_a_lost_shim() {
    let dir = shards();
    let dir = dir.path();
    let archive = dir.join("shards/s0/k_gfx900/stage/.kpack/k_gfx900.kpack");
    let mut bytes = fs::read(&archive).unwrap();
    bytes[500] ^= 1;
    put(&archive, bytes);
    kpack_in(dir, "artifacts verify --artifacts-dir shards/s0").fails_with(1);

    kpack_in(
        dir,
        "artifacts split --artifact-dir in0 --artifact-prefix k --any-hip --output-dir any",
    )
    .succeeds();
    kpack_in(dir, "artifacts verify --artifacts-dir any").succeeds();
    let shim = dir.join("any/k_generic/stage/.kpack");
    let shim = shim.join(&kpack_tests::files::names(&shim)[0]);
    put(&shim, &fs::read(&shim).unwrap()[..400_000]);
    kpack_in(dir, "artifacts verify --artifacts-dir any").fails_with(1);
    kpack_in(dir, "relink --any-hip any/k_generic").succeeds();
    kpack_in(dir, "artifacts verify --artifacts-dir any").succeeds();
    fs::remove_file(shim).unwrap();
    kpack_in(dir, "artifacts verify --artifacts-dir any").fails_with(1);
}

#[test]
fn recombining_with_a_target_fewer_leaves_no_old_archive() {
    let dir = shards();
    let dir = dir.path();
    kpack_in(dir, RECOMBINE).succeeds();
    kpack_in(dir, RECOMBINE).succeeds();
    write_config(dir, r#""gfx900""#, "");
    assert_mentions(&kpack_in(dir, RECOMBINE).fails_with(1), &["k_gfx1100.kpack", "earlier run"]);
}

#[test]
fn a_misspelt_key_and_an_empty_manifest_are_named() {
    let dir = shards();
    let dir = dir.path();
    write_config(dir, r#""gfx900", "gfx1100""#, r#", "validations": {}"#);
    let notes = String::from_utf8(kpack_in(dir, RECOMBINE).exits_with(0).stderr).unwrap();
    assert_mentions(&notes, &["c.json", "\"validations\""]);

    put(dir.join("in0/artifact_manifest.txt"), "\n");
    let line = "artifacts split --artifact-dir in0 --artifact-prefix k --output-dir again";
    assert_mentions(&kpack_in(dir, line).fails_with(1), &["artifact_manifest.txt", "empty"]);
}
