//! `kpack create`, `list` and `extract`, and what all commands have in common.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use kpack_core::archive::{Header, Toc};
use kpack_core::manifest::Manifest;
use kpack_tests::cli::{command, extracted, listed};
use kpack_tests::files::{Files, assert_same, files};
use kpack_tests::fixtures::{self, Object};
use kpack_tests::libfat::{libfat, objects_of_libfat, units};
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::run::{Run, assert_mentions};

const SCHEMES: [&str; 3] = ["none", "zstd", "lz4"];

/// The command that writes `dir/a.kpack`, and that path.
fn create(dir: &Path, objects: &[Object]) -> (Command, PathBuf) {
    let (mut create, archive) = (kpack(), dir.join("a.kpack"));
    create.args(["create", "-o"]).arg(&archive);
    for (number, object) in objects.iter().enumerate() {
        let file = dir.join(format!("input{number}"));
        fs::write(&file, &object.bytes).unwrap();
        create.args([object.key, object.target]).arg(file);
    }
    (create, archive)
}

fn created(objects: &[Object], flags: &[&str]) -> Vec<u8> {
    let dir = scratch();
    let (mut create, archive) = create(dir.path(), objects);
    create.args(flags).succeeds();
    fs::read(archive).unwrap()
}

fn toc(archive: &[u8]) -> Toc<'_> {
    let header = Header::parse(archive, archive.len() as u64).unwrap();
    Toc::parse(&header, &archive[header.toc_range().start as usize..]).unwrap()
}

fn object(key: &'static str, bytes: &[u8]) -> Object {
    Object { key, target: "gfx900", bytes: bytes.to_vec() }
}

fn as_files(objects: &[Object]) -> Files {
    let file = |it: &Object| (format!("{}.{}.hsaco", it.key, it.target).into(), it.bytes.clone());
    objects.iter().map(file).collect()
}

#[test]
fn what_is_created_is_listed_and_extracted() {
    let objects = Vec::from_iter(fixtures::noop().into_iter().chain([object("é \"empty\"", b"")]));
    let row = |it: &Object| (it.key.to_owned(), it.target.to_owned(), it.bytes.len() as u64);
    let mut rows = Vec::from_iter(objects.iter().map(row));
    rows.sort();
    for scheme in SCHEMES {
        for layout in [&[][..], &["--plain"]] {
            let dir = scratch();
            let (mut create, archive) = create(dir.path(), &objects);
            create.args(["--compression", scheme]).args(layout).succeeds();
            assert_eq!(listed(&archive), rows);
            assert_same(&extracted(&archive, &[]), &as_files(&objects));
            let table = kpack().arg("list").arg(&archive).succeeds();
            assert_mentions(&table, &["lib/libtest.so#0", "bin/testapp#0", "gfx906"]);
        }
    }
}

#[test]
fn extract_selects_by_key_and_target() {
    let (archive, objects) = (asset("archives/test_zstd.kpack"), fixtures::zstd());
    assert_same(&extracted(&archive, &["--key", "lib/libhip.so#0"]), &as_files(&objects[..2]));
    assert_same(&extracted(&archive, &["--target", "GFX1101"]), &as_files(&objects[1..2]));
    let error = command("extract", &archive, scratch().path()).args(["--key", "no"]).fails_with(1);
    assert_mentions(&error, &["test_zstd.kpack"]);
}

#[test]
fn fat_binaries_and_bare_bundles_are_told_by_content() {
    assert_same(&extracted(&libfat(), &[]), &objects_of_libfat("libfat.so"));
    // Three binaries, and three loose code objects.
    assert_eq!(listed(&asset("hip")).len(), 3 * 15 + 3);

    let (dir, unit) = (scratch(), units().remove(1));
    let bundle = dir.path().join("misnamed.kpack");
    fs::write(&bundle, &fs::read(libfat()).unwrap()[unit.bundle]).unwrap();
    assert!(extracted(&bundle, &[]).values().eq(unit.objects.values()));
}

#[test]
fn identical_objects_share_an_ordinal_unless_the_layout_is_plain() {
    let objects = [object("a", b"same"), object("b", b"else"), object("c", b"same")];
    let ordinals = |flags: &[&str]| {
        Vec::from_iter(toc(&created(&objects, flags)).entries().map(|entry| entry.ordinal))
    };
    for scheme in SCHEMES {
        assert_eq!(ordinals(&["--compression", scheme]), [0, 1, 0]);
        assert_eq!(ordinals(&["--compression", scheme, "--plain"]), [0, 1, 2]);
    }
}

#[test]
fn uncompressed_objects_start_on_256_byte_boundaries() {
    let starts = |flags: &[&str]| {
        let archive = created(&fixtures::noop(), flags);
        let toc = toc(&archive);
        let start = |entry| toc.locate(&entry, &mut &archive[..]).unwrap().range().start;
        Vec::from_iter(toc.entries().map(start))
    };
    assert_eq!(starts(&["--compression", "none"]), [256, 512, 768]);
    assert_eq!(starts(&["--compression", "none", "--plain"]), [64, 183, 402]);
}

#[test]
fn only_lz4_comes_with_a_warning() {
    for scheme in SCHEMES {
        let dir = scratch();
        let split = command("split", &libfat(), &dir.path().join("out"));
        for mut command in [create(dir.path(), &fixtures::noop()).0, split] {
            let stderr = command.args(["--compression", scheme]).exits_with(0).stderr;
            let stderr = String::from_utf8(stderr).unwrap();
            assert_eq!(stderr.contains("AMD"), scheme == "lz4", "{command:?}: {stderr}");
        }
    }
}

#[test]
fn labels_and_the_manifest_describe_the_archive() {
    let dir = scratch();
    let (mut create, archive) = create(dir.path(), &fixtures::noop());
    let manifest = dir.path().join("a.kpm");
    create.args(["--group", "blas", "--family", "gfx9", "--manifest"]).arg(&manifest).succeeds();
    let (archive, manifest) = (fs::read(archive).unwrap(), fs::read(manifest).unwrap());
    assert_eq!((toc(&archive).group(), toc(&archive).family()), ("blas", "gfx9"));
    let listed = Manifest::parse(&manifest).unwrap().archives();
    let listed = Vec::from_iter(listed.map(|it| (it.target, it.file, it.size, it.kernel_count)));
    let size = Some(archive.len() as u64);
    assert_eq!(
        listed,
        [("gfx900", "a.kpack", size, Some(2)), ("gfx906", "a.kpack", size, Some(1))]
    );
}

#[test]
fn create_never_loses_an_object() {
    let dir = scratch();
    let (mut twice, archive) = create(dir.path(), &[object("key", b"one"), object("key", b"two")]);
    assert_mentions(&twice.fails_with(2), &["key", "gfx900"]);
    assert!(!archive.exists());

    create(dir.path(), &[object("earlier", b"one")]).0.succeeds();
    let before = fs::read(&archive).unwrap();
    let error = create(dir.path(), &[object("later", b"two")]).0.fails_with(1);
    assert_mentions(&error, &["a.kpack", "earlier"]);
    assert_eq!(fs::read(&archive).unwrap(), before);
}

#[test]
fn keys_never_lead_out_of_the_output_folder() {
    let root = scratch();
    let (out, beside) = (root.path().join("a/b/out"), root.path().join("beside"));
    fs::create_dir_all(&out).unwrap();
    fs::create_dir(&beside).unwrap();
    let absolute = beside.join("absolute").to_str().unwrap().to_owned().leak();
    for key in ["../up", "x/../../../up", absolute, ".."] {
        let dir = scratch();
        let (mut create, archive) = create(dir.path(), &[object(key, b"code")]);
        create.succeeds();
        let ended = command("extract", &archive, &out).output().unwrap();
        assert!(matches!(ended.status.code(), Some(0 | 1)), "{key}: {ended:?}");
        let written = Vec::from_iter(files(root.path()).into_keys());
        assert!(written.iter().all(|path| path.starts_with("a/b/out")), "{key}: {written:?}");
        assert_eq!(written.len(), usize::from(ended.status.success()), "{key}: {ended:?}");
        written.iter().for_each(|path| fs::remove_file(root.path().join(path)).unwrap());
    }
}

#[test]
fn a_key_never_leads_through_a_link_in_the_output_folder() {
    let (dir, out, beside) = (scratch(), scratch(), scratch());
    symlink(beside.path(), out.path().join("link")).unwrap();
    let (mut create, archive) = create(dir.path(), &[object("link/through", b"code")]);
    create.succeeds();
    assert_mentions(&command("extract", &archive, out.path()).fails_with(1), &["link/through"]);
    assert_same(&files(beside.path()), &Files::new());
}

#[test]
fn a_failure_exits_with_1_and_names_the_file() {
    let dir = scratch();
    let whole = created(&fixtures::noop(), &[]);
    fs::write(dir.path().join("cut.kpack"), &whole[..whole.len() - 1]).unwrap();
    fs::write(dir.path().join("notes.txt"), "no GPU code here").unwrap();
    for name in ["absent", "cut.kpack", "notes.txt"] {
        let ended = kpack().arg("list").arg(dir.path().join(name)).exits_with(1);
        assert_mentions(&String::from_utf8_lossy(&ended.stderr), &[name]);
        assert_eq!(ended.stdout, b"");
    }
}

#[test]
fn a_damaged_object_is_never_extracted() {
    let (dir, out) = (scratch(), scratch());
    let mut bytes = created(&[object("key", b"code")], &["--compression", "none"]);
    bytes[256] ^= 1;
    let archive = dir.path().join("flipped.kpack");
    fs::write(&archive, bytes).unwrap();
    let error = command("extract", &archive, out.path()).fails_with(1);
    assert_mentions(&error, &["flipped.kpack", "checksum"]);
    assert_same(&files(out.path()), &Files::new());
}

#[test]
fn a_usage_error_exits_with_2() {
    let dir = scratch();
    for line in [
        "",
        "shrink",
        "list",
        "split lib.so",
        "split lib.so -o out --compression brotli",
        "create -o a.kpack key gfx900",
        "create -o a.kpack key gfx900 file key",
    ] {
        let error = kpack().current_dir(dir.path()).args(line.split_whitespace()).fails_with(2);
        assert!(!error.is_empty(), "{line}");
    }
    assert_mentions(&kpack().arg("--help").succeeds(), &["split", "list", "extract", "create"]);
}
