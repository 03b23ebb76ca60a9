//! `kpack check`, `update` and `prune`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use kpack_host::Archive;
use kpack_tests::cli::{extracted, kpack_in};
use kpack_tests::files::{assert_same, files, names, put};
use kpack_tests::libfat::libfat;
use kpack_tests::product::{asset, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{record_skip, tool};
use serde_json::Value;
use tempfile::TempDir;

const ARCHIVE: &str = "t/.kpack/g_gfx1100.kpack";

/// A folder whose `t` is a split tree with `lib/libfat.so`.
fn installed() -> TempDir {
    let dir = scratch();
    put(dir.path().join("in/lib/libfat.so"), fs::read(libfat()).unwrap());
    kpack_in(dir.path(), "split in -o t --name g").succeeds();
    dir
}

/// The causes that `check` gives, in order, and its whole text.
fn causes(dir: &Path, arguments: &str) -> (Vec<String>, String) {
    let json = kpack_in(dir, &format!("check {arguments} --json")).output().unwrap();
    let report: Value = serde_json::from_slice(&json.stdout).unwrap();
    let problems = report["problems"].as_array().unwrap();
    assert_eq!(
        (report["ok"].as_bool(), json.status.success()),
        (Some(problems.is_empty()), problems.is_empty())
    );
    let text =
        kpack_in(dir, &format!("check {arguments}")).exits_with(json.status.code().unwrap()).stdout;
    let causes = problems.iter().map(|it| it["cause"].as_str().unwrap().to_owned());
    (causes.collect(), String::from_utf8(text).unwrap())
}

#[track_caller]
fn assert_fails(dir: &Path, arguments: &str, cause: &str, words: &[&str]) {
    let (causes, text) = causes(dir, arguments);
    assert!(!causes.is_empty() && causes.iter().all(|it| it == cause), "{causes:?}\n{text}");
    assert_mentions(&text, words);
}

#[test]
fn a_whole_tree_passes_for_every_gpu_that_it_serves() {
    let dir = installed();
    for arguments in [
        "t",
        "t/lib/libfat.so",
        ARCHIVE,
        "t --target GFX90A --target gfx900:xnack-",
        "t --target gfx90a:sramecc+:xnack+",
    ] {
        assert_eq!(causes(dir.path(), arguments).0, [""; 0], "{arguments}");
    }
    assert_mentions(
        &causes(dir.path(), "t").1,
        &["3 wrappers", "gfx90a:xnack-", "5 archives", "15 objects"],
    );
}

#[test]
fn a_copy_that_lost_the_hidden_folder_is_told_so() {
    let dir = installed();
    put(
        dir.path().join("elsewhere/x/lib/libfat.so"),
        fs::read(dir.path().join("t/lib/libfat.so")).unwrap(),
    );
    assert_fails(
        dir.path(),
        "elsewhere",
        "lost_archive_folder",
        &["libfat.so", ".kpack", "hidden"],
    );
    assert_fails(
        dir.path(),
        "elsewhere --target gfx900",
        "lost_archive_folder",
        &["g_gfx900.kpack"],
    );
}

#[test]
fn a_missing_device_package_is_named_with_the_installed_ones() {
    let dir = installed();
    fs::remove_file(dir.path().join("t/.kpack/g_gfx900.kpack")).unwrap();
    assert_fails(
        dir.path(),
        "t --target gfx900",
        "device_package_missing",
        &["g_gfx900.kpack", "g_gfx9-generic.kpack", "gfx1030, gfx1100"],
    );
    fs::remove_file(dir.path().join("t/.kpack/g_gfx90a:xnack+.kpack")).unwrap();
    assert_fails(
        dir.path(),
        "t --target gfx90a:xnack+",
        "device_package_missing",
        &["gfx90a:xnack-"],
    );
}

#[test]
fn a_moved_library_gets_the_search_path_that_would_mend_it() {
    let dir = installed();
    fs::create_dir(dir.path().join("t/lib/deep")).unwrap();
    fs::rename(dir.path().join("t/lib/libfat.so"), dir.path().join("t/lib/deep/libfat.so"))
        .unwrap();
    for path in ["t", "t/lib/deep/libfat.so"] {
        assert_fails(
            dir.path(),
            path,
            "moved_library",
            &["--search-path ../../.kpack/g_@GFXARCH@.kpack"],
        );
    }
}

#[test]
fn damage_anywhere_in_an_archive_is_found() {
    let dir = installed();
    let whole = fs::read(dir.path().join(ARCHIVE)).unwrap();
    // The magic, the chain's first length, a frame and the table of contents.
    for at in [0, 68, 500, whole.len() - 20] {
        let mut damaged = whole.clone();
        damaged[at] ^= 4;
        put(dir.path().join(ARCHIVE), damaged);
        for arguments in ["t", "t/lib/libfat.so --target gfx1100"] {
            assert_fails(dir.path(), arguments, "damaged_file", &["g_gfx1100.kpack"]);
        }
    }
}

#[test]
fn code_that_is_not_for_its_label_and_a_lost_key_are_found() {
    let dir = installed();
    let replace = |file: &Path| {
        kpack_in(dir.path(), &format!("update {ARCHIVE} --replace lib/libfat.so#1 gfx1100"))
            .arg(file)
            .succeeds();
    };
    replace(&asset("hip/firmware_gfx90a-xnack-.hsaco"));
    assert_fails(dir.path(), "t", "wrong_code", &["lib/libfat.so#1", "gfx90a:xnack-"]);
    replace(&asset("archives/test_noop.kpm"));
    assert_fails(dir.path(), "t", "wrong_code", &["not an AMDGPU code object"]);
    replace(&asset("hip/firmware_gfx11-generic.hsaco"));
    assert_eq!(causes(dir.path(), "t").0, [""; 0]);
    kpack_in(dir.path(), &format!("update {ARCHIVE} --remove lib/libfat.so#2")).succeeds();
    assert_fails(dir.path(), "t", "missing_key", &["lib/libfat.so#2", "gfx1100"]);
}

#[test]
fn update_edits_recompresses_and_keeps_the_rest() {
    let dir = scratch();
    let path = dir.path().join("a.kpack");
    put(&path, fs::read(asset("archives/test_noop.kpack")).unwrap());
    fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    put(dir.path().join("new"), "new code");
    let update = |flags: &str| kpack_in(dir.path(), &format!("update a.kpack {flags}"));
    let mut expected = extracted(&path, &[]);

    let before = fs::read(&path).unwrap();
    for wrong in [
        "--add bin/testapp#0 gfx900 new",
        "--replace other gfx900 new",
        "--remove other",
        "--add k gfx900 absent",
    ] {
        update(wrong).fails_with(1);
    }
    update("").fails_with(2);
    assert_eq!(fs::read(&path).unwrap(), before);

    update("--add k GFX1100 new --replace bin/testapp#0 gfx900 new --remove lib/libtest.so#0 --target gfx906").succeeds();
    expected.remove(Path::new("lib/libtest.so#0.gfx906.hsaco")).unwrap();
    expected.extend(
        ["k.gfx1100.hsaco", "bin/testapp#0.gfx900.hsaco"].map(|it| (it.into(), b"new code".into())),
    );
    for (flags, scheme) in [
        ("--manifest a.kpm", "none"),
        ("--compression lz4", "lz4-per-kernel"),
        ("--compression zstd --level 19", "zstd-per-kernel"),
    ] {
        update(flags).succeeds();
        assert_same(&extracted(&path, &[]), &expected);
        let archive = Archive::open(&path).unwrap();
        assert_eq!(
            (archive.index().scheme().name(), archive.index().family()),
            (scheme, "gfx900X")
        );
        assert!(archive.targets().eq(["gfx900", "gfx1100"]));
    }
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(names(dir.path()), ["a.kpack", "a.kpm", "new"]);
}

#[test]
fn prune_keeps_everything_that_a_kept_gpu_could_load() {
    let dir = installed();
    let tree = dir.path().join("t");
    put(tree.join("mixed.kpack"), fs::read(asset("archives/firmware_zstd.kpack")).unwrap());
    kpack_in(&tree, "update mixed.kpack --add firmware#0 gfx900 ../in/lib/libfat.so").succeeds();
    let kept = [
        "rocblas/library/TensileLibrary_gfx90a-xnack+.co",
        "rocblas/library/TensileLibrary_fallback.dat",
        "aotriton.images/amd-gfx11xx/k",
        "aotriton.images/amd-gfx115x/k",
        // The library has no code for a gfx1151, which must therefore run as a gfx1100.
        "aotriton.images/amd-gfx110x/k",
    ];
    let gone = [
        "rocblas/library/gfx942/TensileManifest.txt",
        "aotriton.images/amd-gfx120x/k",
        ".kpack/g_gfx900.kpack",
        ".kpack/g_gfx1030.kpack",
    ];
    kept.iter().chain(&gone[..2]).for_each(|path| put(tree.join(path), "data"));
    let mut expected = files(&tree);

    assert_mentions(
        &kpack_in(&tree, "prune . --keep gfx90a,gfx1151").succeeds(),
        &["dry run", gone[0]],
    );
    assert_mentions(&kpack_in(&tree, "prune . --keep gfx9000 --yes").fails_with(1), &["gfx9000"]);
    assert_same(&files(&tree), &expected);

    kpack_in(&tree, "prune . --keep gfx90a,gfx1151 --yes").succeeds();
    assert!(Archive::open(tree.join("mixed.kpack")).unwrap().targets().eq([
        "gfx90a:xnack-",
        "gfx1100",
        "gfx11-generic"
    ]));
    expected.retain(|path, _| !gone.contains(&path.to_str().unwrap()));
    assert!(files(&tree).keys().eq(expected.keys()));
    assert!(!tree.join("rocblas/library/gfx942").exists());
    // Only some of these made-up databases ever had files for gfx90a.
    kpack_in(&tree, "check . --target gfx90a:xnack+,gfx90a:xnack- --allow no_database_for_gpu,missing_database_file")
        .succeeds();
}

#[test]
fn a_truncated_library_fails_its_tree_wherever_it_is_cut() {
    let dir = installed();
    let library = dir.path().join("t/lib/libfat.so");
    let whole = fs::read(&library).unwrap();
    for len in [whole.len() - 1, 9000, 100, 0] {
        put(&library, &whole[..len]);
        assert_fails(dir.path(), "t", "damaged_file", &["t/lib/libfat.so"]);
    }
    let fat = fs::read(libfat()).unwrap();
    put(dir.path().join("cut.so"), &fat[..fat.len() - 100]);
    assert_mentions(
        &kpack_in(dir.path(), "split cut.so -o o").fails_with(1),
        &["cut.so", "truncated"],
    );
}

#[test]
fn a_slip_in_an_output_name_destroys_nothing() {
    let dir = installed();
    let dir = dir.path();
    tool("mkfifo").arg(dir.join("pipe")).succeeds();
    symlink("pipe", dir.join("link")).unwrap();
    let before = files(dir);
    let extract = "extract t/lib/libfat.so lib/libfat.so#0 gfx1100 -o";
    for (line, status, cause) in [
        (format!("update {ARCHIVE} --manifest {ARCHIVE}"), 2, ".kpm"),
        (format!("update {ARCHIVE} --compression lz4 --level 9"), 2, "zstd"),
        ("create -o a.kpm k gfx900 in/lib/libfat.so --manifest ./a.kpm".into(), 2, "two names"),
        (format!("{extract} {ARCHIVE}"), 1, "--force"),
        (format!("{extract} pipe"), 1, "FIFO"),
        (format!("{extract} link"), 1, "FIFO"),
        ("create -o link k gfx900 in/lib/libfat.so".into(), 1, "FIFO"),
    ] {
        assert_mentions(&kpack_in(dir, &line).fails_with(status), &[cause]);
        assert_same(&files(dir), &before);
    }
    put(dir.join("real"), "old");
    symlink("real", dir.join("alias")).unwrap();
    kpack_in(dir, &format!("{extract} alias")).succeeds();
    assert!(
        dir.join("alias").is_symlink()
            && fs::read(dir.join("real")).unwrap().starts_with(b"\x7fELF")
    );
}

#[test]
fn prune_follows_links_and_is_not_fooled_by_a_family() {
    let dir = installed();
    let (tree, library) = (dir.path().join("t"), dir.path().join("t/rocblas/library"));
    put(tree.join("aotriton.images/amd-gfx11xx/k"), "data");
    assert_mentions(&kpack_in(&tree, "prune . --keep gfx1110 -y").fails_with(1), &["gfx1110"]);

    assert_mentions(
        &kpack_in(&tree, "prune . --keep gfx1100,gfx9Oa -y").fails_with(1),
        &["gfx9oa"],
    );

    for (link, file) in [
        ("TensileLibrary_gfx1031.dat", "TensileLibrary_gfx1030.dat"),
        ("TensileLibrary_gfx902.dat", "TensileLibrary_gfx900.dat"),
    ] {
        put(library.join(file), file);
        symlink(file, library.join(link)).unwrap();
    }
    // No archive is for gfx1031, so the one that its override loads stays.
    kpack_in(&tree, "prune . --keep gfx1031 -y").succeeds();
    assert_eq!(names(&tree.join(".kpack")), ["g_gfx1030.kpack"]);
    assert_eq!(names(&library), ["TensileLibrary_gfx1030.dat", "TensileLibrary_gfx1031.dat"]);
}

#[test]
fn a_plain_archive_stays_plain() {
    let dir = installed();
    let create = |line: &str| {
        kpack_in(dir.path(), &format!("create --plain --group g {line} k gfx900 in/lib/libfat.so"))
            .succeeds()
    };
    create("-o one.kpack");
    create("-o two.kpack j gfx900 t/lib/libfat.so");
    kpack_in(dir.path(), "update two.kpack --remove j").succeeds();
    assert!(
        fs::read(dir.path().join("one.kpack")).unwrap()
            == fs::read(dir.path().join("two.kpack")).unwrap()
    );
}

#[test]
fn a_private_tree_stays_private_and_archives_stay_inside_it() {
    let dir = installed();
    fs::set_permissions(dir.path().join("in"), fs::Permissions::from_mode(0o700)).unwrap();
    kpack_in(dir.path(), "split in -o private").succeeds();
    assert_eq!(dir.path().join("private").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    fs::create_dir(dir.path().join("linked")).unwrap();
    symlink("../t", dir.path().join("linked/.kpack")).unwrap();
    assert_mentions(&kpack_in(dir.path(), "split in -o linked").fails_with(1), &["symbolic link"]);
}

#[test]
fn archives_alone_are_checked_for_a_target() {
    let dir = installed();
    kpack_in(dir.path(), &format!("check {ARCHIVE} --target gfx1100")).succeeds();
    assert_fails(dir.path(), "t/.kpack --target gfx1201", "device_package_missing", &["gfx1201"]);
}

#[test]
fn set_uid_never_passes_to_another_owner() {
    let dir = installed();
    let dir = dir.path();
    for file in ["in/lib/libfat.so", "t/lib/libfat.so", ARCHIVE] {
        if chown(dir.join(file), Some(1234), Some(1235)).is_err() {
            return record_skip(env!("CARGO_CRATE_NAME"), "root");
        }
        fs::set_permissions(dir.join(file), fs::Permissions::from_mode(0o6755)).unwrap();
    }
    kpack_in(dir, "split in -o copy").succeeds();
    kpack_in(dir, "relink t/lib/libfat.so --search-path x").succeeds();
    kpack_in(dir, &format!("update {ARCHIVE} --compression lz4")).succeeds();
    let of = |file| {
        dir.join(file).metadata().map(|it| (it.uid(), it.gid(), it.mode() & 0o7777)).unwrap()
    };
    assert_eq!(["t/lib/libfat.so", ARCHIVE].map(of), [(1234, 1235, 0o6755); 2]);
    assert_eq!(of("copy/lib/libfat.so").2, 0o755);
}
