//! What no command may overwrite, delete or leave behind.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};

use kpack_tests::cli::{causes, kpack_in};
use kpack_tests::elf::structure::section;
use kpack_tests::files::{assert_same, chmod, files, names, put};
use kpack_tests::libfat::build_of_libfat;
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::wheel;
use tempfile::TempDir;

/// The fat library `in/libk.so`, and its split in `out`.
fn install(flags: &str) -> TempDir {
    let dir = scratch();
    put(dir.path().join("in/libk.so"), build_of_libfat(0));
    kpack_in(dir.path(), &format!("split in -o out --name k {flags}")).succeeds();
    dir
}

#[track_caller]
fn assert_refused(dir: &Path, line: &str, words: &[&str]) {
    let before = files(dir);
    assert_mentions(&kpack_in(dir, line).fails_with(1), words);
    assert_same(&files(dir), &before);
}

#[test]
fn no_output_lands_on_an_input() {
    let dir = install("");
    let dir = dir.path();
    put(dir.join("a/b/f"), "outer");
    put(dir.join("a/b/a/b/f"), "inner");
    assert_refused(dir, "split a/b -o .", &["inside the input"]);

    symlink("in", dir.join("alias")).unwrap();
    symlink("in/libk.so", dir.join("link")).unwrap();
    for line in [
        "split in -o alias",
        "split alias/libk.so -o in",
        "split link -o .",
        "extract in -o alias/x",
        "extract in/libk.so libk.so#0 gfx900 -o link",
        "create -o link key gfx900 in/libk.so",
        "place in/libk.so --key libk.so#0 --target gfx900 --base 0x10000 -o link",
    ] {
        assert_refused(dir, line, &["inside the input"]);
    }
}

#[test]
fn a_file_that_is_not_ours_is_not_replaced() {
    let dir = install("");
    let dir = dir.path();
    put(dir.join("in/notes.txt"), "new");
    put(dir.join("used/notes.txt"), "somebody's");
    assert_refused(dir, "split in -o used", &["notes.txt"]);
    put(dir.join("fat/libk.so"), build_of_libfat(1));
    assert_refused(dir, "split in/libk.so -o fat", &["libk.so"]);
    put(dir.join("text.kpack"), "somebody's");
    assert_refused(dir, "create -o text.kpack key gfx900 in/notes.txt", &["text.kpack"]);
    assert_refused(
        dir,
        "extract in/libk.so libk.so#0 gfx900 -o out/.kpack/k_gfx900.kpack",
        &["in the way"],
    );
}

#[test]
fn an_earlier_copy_is_replaced_but_not_one_that_was_edited() {
    let dir = install("");
    let dir = dir.path();
    for version in ["first", "second"] {
        put(dir.join("in/README"), version);
        kpack_in(dir, "split in -o out --name k").succeeds();
    }
    put(dir.join("out/README"), "edited");
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
    fs::File::open(dir.join("out/README")).unwrap().set_modified(later).unwrap();
    assert_refused(dir, "split in -o out --name k", &["out/README"]);
}

#[test]
fn an_archive_that_cannot_be_read_is_not_absent() {
    const NOBODY: u32 = 65534;
    let dir = install("");
    let dir = dir.path();
    let archive = dir.join("out/.kpack/k_gfx900.kpack");
    let before = fs::read(&archive).unwrap();
    chmod(&archive, 0);
    // Root reads anything, so the command runs as another user, who may write the folders.
    fs::copy(build_dir().join("kpack"), dir.join("kpack")).unwrap();
    let mut split = Command::new(dir.join("kpack"));
    if dir.metadata().unwrap().uid() == 0 {
        split.uid(NOBODY).gid(NOBODY);
        ["", "out", "out/.kpack"].into_iter().for_each(|folder| chmod(&dir.join(folder), 0o777));
    }
    let message =
        split.current_dir(dir).args(["split", "in", "-o", "out", "--name", "k"]).fails_with(1);
    assert_mentions(&message, &["k_gfx900.kpack", "in the way"]);
    chmod(&archive, 0o600);
    assert!(fs::read(&archive).unwrap() == before);
}

#[test]
fn whoever_can_read_a_library_can_read_its_code() {
    for (library, archive, folder) in
        [(0o755, 0o644, 0o755), (0o750, 0o640, 0o750), (0o700, 0o600, 0o700)]
    {
        let dir = scratch();
        put(dir.path().join("in/libk.so"), build_of_libfat(0));
        chmod(&dir.path().join("in/libk.so"), library);
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "umask 077 && exec \"$0\" split in -o out --name k"])
            .arg(build_dir().join("kpack"));
        shell.current_dir(&dir).succeeds();
        let mode = |path: &str| dir.path().join(path).metadata().unwrap().mode() & 0o777;
        assert_eq!(
            ["out/libk.so", "out/.kpack/k_gfx900.kpack", "out/.kpack"].map(mode),
            [library, archive, folder]
        );
    }
}

#[test]
fn prune_takes_a_family_for_its_gpus() {
    let dir = install("");
    let dir = dir.path();
    put(dir.join("out/lib/aotriton.images/amd-gfx110x/k.aks2"), "images");
    kpack_in(dir, "prune out --keep gfx110X --yes").succeeds();
    assert_eq!(names(&dir.join("out/.kpack")), ["k_gfx1100.kpack"]);
    assert_eq!(causes(dir, "out --target gfx1100"), [""; 0]);
}

#[test]
fn a_fat_library_or_a_database_does_not_excuse_deleting_every_archive() {
    let dir = install("--targets gfx90a");
    let dir = dir.path();
    put(dir.join("out/libfat.so"), build_of_libfat(0));
    put(dir.join("out/lib/rocblas/library/TensileLibrary_gfx1100.dat"), "kernels");
    let before = files(dir);
    let summary = kpack_in(dir, "prune out --keep gfx1100 --yes").succeeds();
    assert_mentions(&summary, &["Will not run on gfx1100:\n  out/libk.so"]);
    assert_same(&files(dir), &before);
}

#[test]
fn prune_keeps_the_database_files_that_a_gpu_reads() {
    for (gpu, kept) in [
        ("gfx1030", "rocblas/library/Kernels.so-000-gfx10-3-generic.hsaco"),
        ("gfx1250-strict", "aotriton.images/amd-gfx1250/k.aks2"),
    ] {
        let dir = scratch();
        put(dir.path().join(kept), "kept");
        put(dir.path().join("rocblas/library/Kernels.so-000-gfx90a.hsaco"), "other");
        kpack_in(dir.path(), &format!("prune . --keep {gpu} --yes")).succeeds();
        assert_eq!(Vec::from_iter(files(dir.path()).into_keys()), [Path::new(kept)]);
    }
}

#[test]
fn keep_going_copies_what_cannot_be_split() {
    let dir = install("");
    let dir = dir.path();
    let mut damaged = build_of_libfat(0);
    let start = section(&damaged, ".hip_fatbin").start;
    damaged[start + 24..start + 32].fill(0xff);
    put(dir.join("in/libbad.so"), &damaged);
    assert_refused(dir, "split in -o again", &["libbad.so"]);
    let output = kpack_in(dir, "split in -o again --keep-going").exits_with(0);
    assert_mentions(str::from_utf8(&output.stderr).unwrap(), &["libbad.so: copied whole"]);
    assert!(fs::read(dir.join("again/libbad.so")).unwrap() == damaged);
    assert_eq!(causes(dir, "again/libk.so"), [""; 0]);
}

#[test]
fn an_interrupted_wheel_split_removes_its_hidden_files() {
    let mut members = wheel::members();
    let library = build_of_libfat(0);
    members.extend((0..150).map(|number| (format!("pkg/lib/lib{number}.so"), library.clone())));
    let case = wheel::Case::new(&members);
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut child = case.split().args(["--level", "22"]).stderr(Stdio::null()).spawn().unwrap();
        while !case.out.exists() || names(&case.out).is_empty() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).succeeds();
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(names(&case.out), [""; 0]);
    }
}

#[test]
fn terminal_escapes_in_names_stay_text() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("in/lib\x1b[2J\u{9b}.so"), build_of_libfat(0));
    kpack_in(dir, "split in -o out --name k").succeeds();
    fs::remove_file(dir.join("out/.kpack/k_gfx900.kpack")).unwrap();
    for line in [
        "check out --target gfx900",
        "check out --json",
        "list out",
        "kernels out",
        "kernels out --json",
        "scan out --json",
        "prune in --keep gfx900",
        "relink out --normalize -v",
    ] {
        let output = kpack_in(dir, line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}']), "{line}: {text:?}");
    }
}

#[test]
fn prune_counts_the_bytes_that_it_frees() {
    let dir = install("");
    let dir = dir.path();
    let size = || files(&dir.join("out")).values().map(Vec::len).sum::<usize>();
    let before = size();
    let report: serde_json::Value =
        serde_json::from_str(&kpack_in(dir, "prune out --keep gfx900 --yes --json").succeeds())
            .unwrap();
    assert_eq!(report["bytes_freed"], before - size());
}
