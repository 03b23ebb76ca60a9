//! Real libraries, split, loaded back, joined and slimmed, by Python that shares no code with ours.

use kpack_core::archive::Entry;
use kpack_host::Archive;
use kpack_tests::files::names;
use std::fs;
use std::path::Path;
use std::process::Command;

use kpack_tests::catalog::{
    BITSANDBYTES, CUPY, CYLLAMA, JAX, ONNXRUNTIME, PYTHON_ORACLE, ROCRAND, ROCSPARSE,
};
use kpack_tests::no_heap::compare_with_host;
use kpack_tests::product::{asset, build_dir, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::python;
use tempfile::TempDir;

/// Splits a file or a tree, and has the oracle load every wrapper for every target.
/// `counts` are the binaries, wrappers and loads that it must get through. The core must decode
/// the same bytes with no heap. The oracle then
/// compares the joined and the slimmed binaries with the originals.
fn split_and_load(fat: &Path, counts: [usize; 3]) -> TempDir {
    let out = scratch();
    kpack().arg("split").arg(fat).arg("-o").arg(out.path()).succeeds();
    let split = out.path().join(if fat.is_dir() { "".as_ref() } else { fat.file_name().unwrap() });
    let library = build_dir().join("librocm_kpack.so");
    let printed = python("check_split.py").args([&library, fat, &split]).succeeds();
    let checked: Vec<usize> = printed.split_whitespace().map(|n| n.parse().unwrap()).collect();
    assert_eq!(checked, counts);
    kpack().arg("check").arg(out.path()).succeeds();
    let archives = fs::read_dir(out.path().join(".kpack")).unwrap();
    let decoded: usize = archives.map(|archive| compare_with_host(&archive.unwrap().path())).sum();
    assert_eq!(decoded, counts[2]);
    assert_eq!(compare(fat, kpack().arg("join").arg(out.path()), &[]), counts[2]);
    let kept = compare(
        fat,
        kpack().args(["slim", "--target", "gfx90a"]).arg(fat),
        &["gfx90a", "gfx90a:xnack+", "gfx90a:xnack-"],
    );
    assert!(0 < kept && kept < counts[2], "{kept} objects");
    make_one_archive_dense(out.path());
    out
}

/// The dense form of an archive is smaller, and has the same objects.
fn make_one_archive_dense(split: &Path) {
    let folder = split.join(".kpack");
    let original = folder.join(&names(&folder)[0]);
    let dir = scratch();
    let dense = dir.path().join("dense.kpack");
    let before = fs::copy(&original, &dense).unwrap();
    kpack().arg("update").arg(&dense).args(["--compression", "dense", "--level", "3"]).succeeds();
    assert!(fs::metadata(&dense).unwrap().len() < before);
    let [original, dense] = [original, dense].map(|path| Archive::open(path).unwrap());
    for Entry { key, target, .. } in original.index().entries() {
        assert!(dense.fetch(key, target).unwrap() == original.fetch(key, target).unwrap(), "{key}");
    }
}

/// Runs a command that writes fat binaries, and has the oracle compare their objects for these
/// targets with the original's. Returns how many there are.
fn compare(fat: &Path, command: &mut Command, targets: &[&str]) -> usize {
    let out = scratch();
    command.arg("-o").arg(out.path()).succeeds();
    let result = out.path().join(if fat.is_dir() { "".as_ref() } else { fat.file_name().unwrap() });
    python("check_fat.py").arg(fat).arg(result).args(targets).succeeds().trim().parse().unwrap()
}

#[test]
fn committed_fixtures() {
    require!(PYTHON_ORACLE);
    split_and_load(&asset("hip"), [3, 9, 45]);
}

#[test]
fn rocrand() {
    require!(PYTHON_ORACLE, ROCRAND);
    split_and_load(&ROCRAND.path(), [1, 1, 7]);
}

#[test]
fn rocsparse() {
    require!(PYTHON_ORACLE, ROCSPARSE);
    let fat = ROCSPARSE.path();
    let out = split_and_load(&fat, [1, 111, 777]);
    let host_size = fs::metadata(out.path().join(fat.file_name().unwrap())).unwrap().len();
    assert!(host_size < 15_000_000, "{host_size} bytes are left");
    assert_eq!(fs::read_dir(out.path().join(".kpack")).unwrap().count(), 7);
}

#[test]
fn cupy() {
    require!(PYTHON_ORACLE, CUPY);
    split_and_load(&CUPY.dir().join("tree"), [3, 3, 27]);
}

#[test]
fn jax() {
    require!(PYTHON_ORACLE, JAX);
    split_and_load(&JAX.dir().join("tree"), [4, 6, 162]);
}

#[test]
fn onnxruntime() {
    require!(PYTHON_ORACLE, ONNXRUNTIME);
    split_and_load(&ONNXRUNTIME.dir().join("tree"), [1, 95, 760]);
}

#[test]
fn cyllama() {
    require!(PYTHON_ORACLE, CYLLAMA);
    split_and_load(&CYLLAMA.dir().join("tree"), [1, 130, 390]);
}

/// Its libraries are each for other GPUs.
#[test]
fn bitsandbytes() {
    require!(PYTHON_ORACLE, BITSANDBYTES);
    split_and_load(&BITSANDBYTES.dir().join("tree"), [6, 12, 218]);
}

/// That reader was written from `core/src/dense/format.md` alone.
#[test]
fn python_reads_every_dense_filter() {
    require!(PYTHON_ORACLE);
    for (name, count) in [("all", 7), ("encodings", 4)] {
        let (dir, path) = (scratch(), asset(&format!("released/dense/{name}.kpack")));
        let listed = python("read_archive.py").arg(&path).arg(dir.path()).succeeds();
        assert_eq!(listed.lines().count(), count);
        let archive = Archive::open(path).unwrap();
        for (number, line) in listed.lines().enumerate() {
            let words = Vec::from_iter(line.split(' '));
            let read = fs::read(dir.path().join(number.to_string())).unwrap();
            assert!(read == archive.fetch(words[0], words[1]).unwrap(), "{line}");
        }
    }
}

#[test]
fn python_reads_each_scheme() {
    require!(PYTHON_ORACLE);
    let large = fs::read(asset("hip/libfat.so")).unwrap().repeat(8);
    let objects: [(&str, &str, &[u8]); 4] = [
        ("a#0", "gfx1100", &large),
        ("a#0", "gfx90a:xnack-", b"x"),
        ("b#0", "gfx1100", b""),
        ("c#0", "gfx1100", &large),
    ];
    for scheme in ["none", "zstd", "lz4", "dense"] {
        let dir = scratch();
        let mut create = kpack();
        create.current_dir(&dir).args(["create", "-o", "a.kpack", "--compression", scheme]);
        for (number, (key, target, bytes)) in objects.iter().enumerate() {
            fs::write(dir.path().join(format!("in{number}")), bytes).unwrap();
            create.args([key, target]).arg(format!("in{number}"));
        }
        create.succeeds();

        let listed = python("read_archive.py").current_dir(&dir).args(["a.kpack", "."]).succeeds();
        let expected = "a#0 gfx1100 0\na#0 gfx90a:xnack- 1\nb#0 gfx1100 2\nc#0 gfx1100 0\n";
        assert_eq!(listed, expected, "{scheme}");
        for (number, (key, _, bytes)) in objects.iter().enumerate() {
            let read = fs::read(dir.path().join(number.to_string())).unwrap();
            assert!(read == *bytes, "{key} differs under {scheme}");
        }
    }
}
