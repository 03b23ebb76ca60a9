//! Only what its content proves to be expendable is replaced.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use kpack_tests::cli::{causes, kpack_in, load};
use kpack_tests::files::{assert_same, names, put};
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::scratch;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::wheel;
use tempfile::TempDir;

use crate::disk::read_tree;

fn input() -> TempDir {
    let dir = scratch();
    put(dir.path().join("in/libk.so"), build_of_libfat(0));
    put(dir.path().join("in/notes.txt"), "first");
    dir
}

#[track_caller]
fn assert_refused(dir: &Path, line: &str, words: &[&str]) {
    let before = read_tree(dir);
    assert_mentions(&kpack_in(dir, line).fails_with(1), words);
    assert!(read_tree(dir) == before, "{line}");
}

/// The user puts a file with an old time in the place of an output.
#[track_caller]
fn assert_only_force_replaces(dir: &Path, line: &str, output: &str) {
    let ours = fs::read(dir.join(output)).unwrap();
    put(dir.join("mine"), [&ours[..], b"edited"].concat());
    File::open(dir.join("mine")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::rename(dir.join("mine"), dir.join(output)).unwrap();
    assert_refused(dir, line, &[output, "--force"]);
    kpack_in(dir, &format!("{line} --force")).succeeds();
    assert!(fs::read(dir.join(output)).unwrap() == ours);
}

#[test]
fn an_output_that_was_changed_is_not_replaced() {
    for (line, outputs) in [
        (
            "split in -o out --name k",
            &["out/notes.txt", "out/libk.so", "out/.kpack/k_gfx900.kpack"][..],
        ),
        ("slim in -o out --keep gfx900", &["out/notes.txt", "out/libk.so"]),
        ("extract in -o out", &["out/libk.so#1.gfx900.hsaco"]),
        ("extract in/libk.so libk.so#0 gfx900 -o k.co", &["k.co"]),
    ] {
        let dir = input();
        for _ in 0..2 {
            kpack_in(dir.path(), line).succeeds();
        }
        outputs.iter().for_each(|output| assert_only_force_replaces(dir.path(), line, output));
    }
}

#[test]
fn an_unchanged_output_gives_way_to_a_new_build_wherever_it_was_moved() {
    for line in
        ["split in -o OUT --name k", "extract in -o OUT", "slim in -o OUT --keep gfx900 --pack"]
    {
        let dir = input();
        let dir = dir.path();
        kpack_in(dir, &line.replace("OUT", "first")).succeeds();
        fs::rename(dir.join("first"), dir.join("moved")).unwrap();
        put(dir.join("in/libk.so"), build_of_libfat(1));
        put(dir.join("in/notes.txt"), "second");
        for out in ["moved", "fresh"] {
            kpack_in(dir, &line.replace("OUT", out)).succeeds();
        }
        assert!(read_tree(&dir.join("moved")) == read_tree(&dir.join("fresh")), "{line}");
    }
}

#[test]
fn an_output_with_no_ledger_gives_way_only_to_an_equal_one() {
    let dir = input();
    let dir = dir.path();
    for _ in 0..2 {
        kpack_in(dir, "split in -o out").succeeds();
        fs::remove_file(dir.join("out/.kpack-written")).unwrap();
    }
    put(dir.join("in/libk.so"), build_of_libfat(1));
    assert_refused(dir, "split in -o out", &["--force"]);
}

#[test]
fn a_named_output_is_replaced_unless_it_holds_gpu_code() {
    let dir = input();
    let dir = dir.path();
    let line = "extract in/libk.so libk.so#0 gfx900 -o k.whl";
    put(dir.join("k.whl"), "text");
    kpack_in(dir, line).succeeds();
    let wheel = wheel::Case::new(&wheel::members());
    let bundle = &build_of_libfat(0)[kpack_tests::libfat::units()[0].bundle.clone()];
    for code in [&object_of_build(1, 0, "gfx900"), bundle, &fs::read(&wheel.input).unwrap()] {
        put(dir.join("k.whl"), code);
        assert_refused(dir, line, &["k.whl", "--force"]);
    }
    assert_refused(dir, "extract in/libk.so libk.so#0 gfx900 -o in/libk.so --force", &["input"]);
}

#[test]
fn a_fat_wheel_is_not_taken_for_an_earlier_split() {
    let mut members = wheel::members();
    let metadata = wheel::METADATA.replacen("\n\n", "\nProvides-Extra: device-all\n\n", 1);
    members.insert(format!("{}/METADATA", wheel::INFO), metadata.into());
    let case = wheel::Case::new(&members);
    let dir = case.folder.path();
    put(dir.join("dist").join(wheel::HOST), fs::read(&case.input).unwrap());
    wheel::members().iter().for_each(|(name, bytes)| put(dir.join("unpacked").join(name), bytes));
    assert_refused(
        dir,
        "wheel split unpacked -o dist --overlay-root pkg",
        &[wheel::HOST, "--force"],
    );
}

#[test]
fn a_folder_is_replaced_whole_only_if_all_in_it_is_ours() {
    let case = wheel::Case::new(&wheel::members());
    let dir = case.folder.path();
    let line = format!(
        "wheel split {} -o dist --overlay-root pkg --output-format directory",
        case.input.display()
    );
    kpack_in(dir, &format!("{line} --any-hip")).succeeds();
    let host = dir.join("dist").join(wheel::HOST.strip_suffix(".whl").unwrap());
    put(host.join("pkg/mine.py"), "print()");
    assert_refused(dir, &line, &["mine.py", "--force"]);
    fs::remove_file(host.join("pkg/mine.py")).unwrap();
    kpack_in(dir, &line).succeeds();
    assert!(!host.join("pkg/.kpack").exists());
}

#[test]
fn a_renamed_library_keeps_its_archives_until_it_goes() {
    for path in [".", "libk.so"] {
        let dir = scratch();
        let dir = dir.path();
        let pack = |build| {
            put(dir.join("new"), build_of_libfat(build));
            fs::rename(dir.join("new"), dir.join("libk.so")).unwrap();
            let mut slim = kpack_in(dir, &format!("slim {path} --keep gfx1100 --pack --yes"));
            // What is needed does not depend on where this process would look.
            slim.env("ROCM_KPACK_PATH", "/nowhere").succeeds();
        };
        pack(0);
        fs::rename(dir.join("libk.so"), dir.join("libk.so.old")).unwrap();
        pack(1);
        for (build, name) in (0..).zip(["libk.so.old", "libk.so"]) {
            assert!(
                load(&dir.join(name), 0, "gfx1100").unwrap()
                    == object_of_build(build, 0, "gfx1100")
            );
        }
        fs::remove_file(dir.join("libk.so.old")).unwrap();
        let notes = kpack_in(dir, "check .").notes();
        assert_mentions(
            &notes,
            &["libk.so_gfx1100.kpack: no binary", "`kpack prune --target all --yes`"],
        );
        kpack_in(dir, "prune . --target all --yes").succeeds();
        let mut archives = names(&dir.join(".kpack"));
        archives.retain(|name| name.ends_with(".kpack"));
        assert_eq!(archives, ["libk.so~2_gfx1100.kpack"]);
        for build in [2, 3] {
            pack(build);
            assert_eq!(causes(dir, "libk.so --target gfx1100"), [""; 0]);
        }
        assert!(!dir.join(".kpack/libk.so~3_gfx1100.kpack").exists());
    }
}

#[test]
fn not_even_force_takes_an_archive_from_a_binary_that_stays() {
    let dir = input();
    let dir = dir.path();
    kpack_in(dir, "split in -o out").succeeds();
    fs::copy(dir.join("out/libk.so"), dir.join("out/libk.so.old")).unwrap();
    kpack_in(dir, "split in -o out --level 1").succeeds();
    put(dir.join("in/libk.so"), build_of_libfat(1));
    let before = kpack_tests::files::files(dir);
    assert_refused(dir, "split in -o out --force", &["libk.so.old still needs it"]);
    assert_same(&kpack_tests::files::files(dir), &before);
}

#[test]
fn a_run_on_a_subfolder_leaves_the_archives_that_a_hard_link_outside_needs() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("t/a/libk.so"), build_of_libfat(0));
    fs::create_dir(dir.join("t/b")).unwrap();
    fs::hard_link(dir.join("t/a/libk.so"), dir.join("t/b/libk.so")).unwrap();
    kpack_in(dir, "slim t --keep gfx1100 --pack --yes").succeeds();
    fs::remove_file(dir.join("t/a/libk.so")).unwrap();
    put(dir.join("t/a/libk.so"), build_of_libfat(1));
    for verb in ["prune", "slim --pack"] {
        kpack_in(dir, &format!("{verb} t/a --keep gfx1100 --yes")).succeeds();
        assert_eq!(causes(dir, "t --target gfx1100"), [""; 0]);
    }
}

#[test]
fn what_an_earlier_output_has_beyond_the_new_one_is_named() {
    let dir = input();
    kpack_in(dir.path(), "split in -o out").succeeds();
    let notes = kpack_in(dir.path(), "split in -o out --target gfx900").notes();
    assert_mentions(&notes, &["in_gfx1030.kpack: the output folder also holds"]);
}
