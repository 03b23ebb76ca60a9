//! AMD's tools read what we write, and we read what they write. Needs `KPACK_PEER`.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_tests::capi::Library;
use kpack_tests::catalog::{LLVM, PYTHON_ORACLE, ROCRAND};
use kpack_tests::cli::{extracted, kpack_in};
use kpack_tests::files::{assert_same, files};
use kpack_tests::peer::{PEER, Peer};
use kpack_tests::product::{asset, build_dir, kpack, scratch};
use kpack_tests::run::Run;
use kpack_tests::tools::{given_path, python, tool};
use kpack_tests::{fixtures, require};

fn peer() -> Option<Peer> {
    given_path(env!("CARGO_CRATE_NAME"), PEER).map(Peer)
}

/// The last one repeats the first, so our writer gives the two one ordinal.
fn objects() -> Vec<fixtures::Object> {
    let [first, ..] = fixtures::noop();
    let twin = fixtures::Object { key: "twin#0", ..first };
    fixtures::noop().into_iter().chain(fixtures::zstd()).chain([twin]).collect()
}

fn create(dir: &Path, compression: &str) -> PathBuf {
    let archive = dir.join(format!("{compression}.kpack"));
    let mut create = kpack();
    create.args(["create", "--compression", compression, "-o"]).arg(&archive);
    for (number, object) in objects().iter().enumerate() {
        let file = dir.join(number.to_string());
        fs::write(&file, &object.bytes).unwrap();
        create.args([object.key, object.target]).arg(file);
    }
    create.succeeds();
    archive
}

fn assert_holds_the_objects(library: &Library, archive: &Path) {
    let archive = library.open(archive).unwrap();
    for object in objects() {
        assert_eq!(archive.get_kernel(object.key, object.target).unwrap(), object.bytes);
    }
}

/// The number of objects that `library` loads for `split`, each as it is in `fat`.
fn verified_loads(library: &Path, fat: &Path, split: &Path) -> usize {
    let counts = python("check_split.py").args([library, fat, split]).succeeds();
    counts.split_whitespace().next_back().unwrap().parse().unwrap()
}

fn fat_libraries() -> [(PathBuf, usize); 2] {
    [(asset("hip/libfat.so"), 15), (ROCRAND.path(), 7)]
}

#[test]
fn amds_loader_reads_our_archives() {
    let Some(peer) = peer() else { return };
    let (dir, amd) = (scratch(), Library::load(&peer.library()).unwrap());
    for compression in ["none", "zstd"] {
        assert_holds_the_objects(&amd, &create(dir.path(), compression));
    }
}

#[test]
fn amds_loader_finds_nothing_in_our_own_schemes() {
    let Some(peer) = peer() else { return };
    let (dir, amd) = (scratch(), Library::load(&peer.library()).unwrap());
    for path in ["lz4", "dense"].map(|compression| create(dir.path(), compression)) {
        for object in objects() {
            let opened = amd.open(&path);
            assert!(
                opened.and_then(|archive| archive.get_kernel(object.key, object.target)).is_err()
            );
        }
    }
}

#[test]
fn amds_readers_take_a_window_as_large_as_the_object() {
    let Some(peer) = peer() else { return };
    let dir = scratch();
    let object = fixtures::far_repeat();
    fs::write(dir.path().join("object"), &object).unwrap();
    kpack_in(dir.path(), "create -o ours.kpack key gfx1100 object").succeeds();
    let [ours, theirs] = ["ours.kpack", "theirs.kpack"].map(|name| dir.path().join(name));
    peer.repack(&ours, &theirs, "none").succeeds();
    let amd = Library::load(&peer.library()).unwrap();
    for archive in [ours, theirs] {
        assert!(amd.open(&archive).unwrap().get_kernel("key", "gfx1100").unwrap() == object);
    }
}

#[test]
fn objects_survive_amds_python_reader_and_writer() {
    let Some(peer) = peer() else { return };
    let dir = scratch();
    let theirs = dir.path().join("theirs.kpack");
    for compression in ["none", "zstd"] {
        peer.repack(&create(dir.path(), compression), &theirs, compression).succeeds();
        assert_holds_the_objects(Library::ours(), &theirs);
    }
}

#[test]
fn amds_loader_serves_binaries_that_we_split() {
    let Some(peer) = peer() else { return };
    require!(PYTHON_ORACLE, ROCRAND);
    for (fat, loads) in fat_libraries() {
        let out = scratch();
        kpack().arg("split").arg(&fat).arg("-o").arg(out.path()).succeeds();
        let split = out.path().join(fat.file_name().unwrap());
        assert_eq!(verified_loads(&peer.library(), &fat, &split), loads);
    }
}

#[test]
fn we_serve_and_list_binaries_that_amd_split() {
    let Some(peer) = peer() else { return };
    require!(PYTHON_ORACLE, LLVM, ROCRAND);
    for (fat, loads) in fat_libraries() {
        let (dir, installed) = (scratch(), scratch());
        peer.split(&fat, dir.path()).unwrap().succeeds();
        for artifact in fs::read_dir(dir.path().join("out"))
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().is_dir())
        {
            let stage = artifact.unwrap().path().join("stage");
            tool("cp").arg("-r").arg(stage).arg(installed.path()).succeeds();
        }
        let split = installed.path().join("stage/lib").join(fat.file_name().unwrap());
        assert_eq!(verified_loads(&build_dir().join("librocm_kpack.so"), &fat, &split), loads);

        let listed = kpack().args(["list", "--json"]).arg(&split).succeeds();
        assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&listed).unwrap().len(), loads);
    }
}

#[test]
fn artifacts_split_gives_the_folders_keys_and_objects_of_amds() {
    let Some(peer) = peer() else { return };
    require!(LLVM, ROCRAND);
    let dir = scratch();
    peer.split(&ROCRAND.path(), dir.path()).unwrap().succeeds();
    let line = "artifacts split --artifact-dir in --artifact-prefix peer --output-dir ours";
    kpack_in(dir.path(), line).succeeds();
    let [theirs, ours] = ["out", "ours"].map(|name| dir.path().join(name));
    let (their_files, our_files) = (files(&theirs), files(&ours));
    assert!(our_files.keys().eq(their_files.keys()));
    let mut archives = 0;
    for (path, bytes) in &their_files {
        if path.extension().is_some_and(|it| it == "txt") {
            assert_eq!(&our_files[path], bytes);
        } else if path.extension().is_some_and(|it| it == "kpack") {
            let [theirs, ours] = [&theirs, &ours].map(|root| extracted(&root.join(path), &[]));
            assert_same(&ours, &theirs);
            archives += 1;
        }
    }
    assert_eq!(archives, 7);
    kpack_in(dir.path(), "artifacts verify --artifacts-dir out").succeeds();
}
