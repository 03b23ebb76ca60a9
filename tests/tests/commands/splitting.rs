//! `kpack split` on the committed fat binaries: what it writes, keeps and refuses.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use kpack_tests::capi::Library;
use kpack_tests::cli::{command, extracted, listed};
use kpack_tests::elf::structure::section;
use kpack_tests::files::{Files, assert_same, files};
use kpack_tests::hip::FIXTURE_TARGETS;
use kpack_tests::libfat::{libfat, objects_of_libfat, units};
use kpack_tests::product::{asset, scratch};
use kpack_tests::run::{Run, assert_mentions};
use tempfile::TempDir;

fn split(input: &Path, flags: &[&str]) -> TempDir {
    let out = scratch();
    command("split", input, out.path()).args(flags).succeeds();
    out
}

fn archives(out: &Path) -> Vec<PathBuf> {
    files(&out.join(".kpack")).into_keys().collect()
}

/// Loads every object of a split copy of `libfat.so` through the C API.
fn assert_loads(binary: &Path) {
    let bytes = fs::read(binary).unwrap();
    let marker = &bytes[section(&bytes, ".rocm_kpack_ref")];
    let cache = Library::ours().cache().unwrap();
    for (unit, index) in units().iter().zip(0..) {
        for (target, code) in &unit.objects {
            let loaded = cache.load_code_object(marker, binary, index, &[target]);
            assert!(loaded.is_ok_and(|it| it == *code), "{binary:?} #{index} for {target}");
        }
    }
}

#[test]
fn one_file_becomes_a_smaller_one_and_an_archive_for_each_target() {
    for scheme in ["zstd", "dense", "lz4", "none"] {
        let out = scratch();
        let table =
            command("split", &libfat(), out.path()).args(["--compression", scheme]).succeeds();
        assert_mentions(&table, &FIXTURE_TARGETS);
        let mut expected = FIXTURE_TARGETS.map(|it| PathBuf::from(format!("libfat.so_{it}.kpack")));
        expected.sort();
        assert_eq!(archives(out.path()), expected);
        assert_eq!(files(out.path()).len(), expected.len() + 1, "no temporary file is left");
        let host = out.path().join("libfat.so");
        assert!(host.metadata().unwrap().len() < libfat().metadata().unwrap().len() / 4);
        assert_loads(&host);
    }
}

#[test]
fn the_split_file_alone_lists_and_extracts_the_original_objects() {
    let out = split(&libfat(), &[]);
    let host = out.path().join("libfat.so");
    assert_eq!(listed(&host), listed(&libfat()));
    assert_same(&extracted(&host, &[]), &objects_of_libfat("libfat.so"));

    fs::remove_dir_all(out.path().join(".kpack")).unwrap();
    let error = command("extract", &host, scratch().path()).fails_with(1);
    assert_mentions(&error, &["libfat.so", ".kpack"]);
}

#[test]
fn splitting_a_split_tree_changes_nothing() {
    let once = split(&asset("hip"), &[]);
    let twice = split(once.path(), &["--name", "hip"]);
    assert_same(&files(twice.path()), &files(once.path()));
}

#[test]
fn a_filter_keeps_one_archive_and_reports_what_it_dropped() {
    let out = scratch();
    let ended =
        command("split", &libfat(), out.path()).args(["--targets", "gfx1100"]).exits_with(0);
    assert_eq!(archives(out.path()), [Path::new("libfat.so_gfx1100.kpack")]);
    let report = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
    assert_mentions(&report, &FIXTURE_TARGETS);
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    let out = scratch();
    let error = command("split", &libfat(), out.path()).args(["--targets", "gfx942"]).fails_with(1);
    assert_mentions(&error, &["libfat.so", "gfx1100"]);
    assert_same(&files(out.path()), &Files::new());
}

#[test]
fn targets_are_taken_as_people_type_them() {
    for (typed, kept) in [
        ("GFX1100", &["gfx1100"][..]),
        ("amdgcn-amd-amdhsa--gfx1100", &["gfx1100"]),
        ("gfx900, gfx1030;gfx1100", &["gfx1030", "gfx1100", "gfx900"]),
        ("gfx900 gfx1030", &["gfx1030", "gfx900"]),
        ("gfx90a", &["gfx90a:xnack+", "gfx90a:xnack-"]),
        ("gfx90a-xnack+", &["gfx90a:xnack+"]),
        ("gfx90a:xnack-:sramecc+", &["gfx90a:xnack-"]),
        ("gfx900:xnack-", &["gfx900"]),
    ] {
        let out = split(&libfat(), &["--name", "g", "--targets", typed]);
        let expected = Vec::from_iter(kept.iter().map(|it| PathBuf::from(format!("g_{it}.kpack"))));
        assert_eq!(archives(out.path()), expected, "{typed}");
    }
}

#[derive(Clone, Copy)]
enum Packing {
    Plain,
    Zlib(u8),
    Zstd(u8),
}

fn pack(plain: &[u8], packing: Packing) -> Vec<u8> {
    let (version, method, stream) = match packing {
        Packing::Plain => return plain.to_vec(),
        Packing::Zlib(version) => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).unwrap();
            (version, 0, encoder.finish().unwrap())
        }
        Packing::Zstd(version) => (version, 1, zstd::bulk::compress(plain, 3).unwrap()),
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [24 + stream.len(), plain.len()].map(|it| (it as u32).to_le_bytes()).concat(),
        _ => [32 + stream.len(), plain.len()].map(|it| (it as u64).to_le_bytes()).concat(),
    };
    [&b"CCOB"[..], &[version, 0, method, 0], &sizes, &[0; 8], &stream].concat()
}

#[test]
fn a_padded_run_of_mixed_bundles_is_three_units_in_order() {
    use Packing::{Plain, Zlib, Zstd};
    for run in [[Zstd(2), Zstd(3), Plain], [Zlib(1), Plain, Zstd(1)], [Zstd(1), Zlib(2), Zlib(3)]] {
        let mut bytes = fs::read(libfat()).unwrap();
        for (unit, packing) in units().into_iter().zip(run) {
            let mut packed = pack(&bytes[unit.bundle.clone()], packing);
            packed.resize(unit.bundle.len(), 0);
            bytes[unit.bundle].copy_from_slice(&packed);
        }
        let dir = scratch();
        let fat = dir.path().join("mixed.so");
        fs::write(&fat, bytes).unwrap();
        assert_same(&extracted(&fat, &[]), &objects_of_libfat("mixed.so"));
        assert_loads(&split(&fat, &[]).path().join("mixed.so"));
    }
}

#[test]
fn a_damaged_bundle_fails_by_name_and_leaves_no_file() {
    let (dir, out) = (scratch(), scratch());
    let mut bytes = fs::read(asset("hip/libfat_compressed.so")).unwrap();
    let start = section(&bytes, ".hip_fatbin").start;
    bytes[start + 24..][..64].fill(0xff);
    fs::copy(libfat(), dir.path().join("a.so")).unwrap();
    fs::write(dir.path().join("damaged.so"), bytes).unwrap();
    assert_mentions(&command("split", dir.path(), out.path()).fails_with(1), &["damaged.so"]);
    assert_same(&files(out.path()), &Files::new());
}

#[test]
fn the_bytes_do_not_depend_on_threads_and_the_input_is_untouched() {
    let before = files(&asset("hip"));
    let single = files(split(&asset("hip"), &["-j", "1"]).path());
    for threads in ["2", "7"] {
        assert_same(&files(split(&asset("hip"), &["-j", threads]).path()), &single);
    }
    assert_same(&files(&asset("hip")), &before);
}

#[test]
fn an_output_that_is_a_hard_link_to_the_input_is_replaced_not_edited() {
    let (dir, out) = (scratch(), scratch());
    let fat = dir.path().join("libfat.so");
    fs::copy(libfat(), &fat).unwrap();
    fs::hard_link(&fat, out.path().join("libfat.so")).unwrap();
    command("split", &fat, out.path()).succeeds();
    assert!(fs::read(fat).unwrap() == fs::read(libfat()).unwrap());
    assert_loads(&out.path().join("libfat.so"));
}

#[test]
fn running_again_finishes_the_job_but_never_drops_other_keys() {
    let out = split(&libfat(), &["--name", "g"]);
    let whole = files(out.path());
    fs::remove_file(out.path().join(".kpack/g_gfx900.kpack")).unwrap();
    command("split", &libfat(), out.path()).args(["--name", "g"]).succeeds();
    assert_same(&files(out.path()), &whole);

    let mut other = command("split", &asset("hip/fat_app"), out.path());
    assert_mentions(&other.args(["--name", "g"]).fails_with(1), &["g_gfx", "libfat.so#0"]);
    assert_same(&files(out.path()), &whole);
}

#[test]
fn a_tree_is_mirrored() {
    let tree = scratch();
    let at = |path: &str| tree.path().join(path);
    let odd = OsStr::from_bytes(b"caf\xe9.txt");
    fs::create_dir_all(at("lib/deep")).unwrap();
    fs::create_dir(at("empty")).unwrap();
    fs::copy(libfat(), at("lib/deep/no-extension")).unwrap();
    fs::hard_link(at("lib/deep/no-extension"), at("twin.so")).unwrap();
    fs::write(at("lib/text.so"), "not a library").unwrap();
    fs::write(tree.path().join(odd), "text").unwrap();
    let links = [("lib/link.so", "deep/no-extension"), ("lib/loop", ".."), ("dangling", "gone")];
    links.iter().for_each(|(link, to)| symlink(to, at(link)).unwrap());
    let modes = [("twin.so", 0o750), ("lib/text.so", 0o444), ("empty", 0o700)];
    for (path, mode) in modes {
        fs::set_permissions(at(path), Permissions::from_mode(mode)).unwrap();
    }

    let out = split(tree.path(), &[]);
    // The second run meets every link, folder and read-only file already there.
    command("split", tree.path(), out.path()).succeeds();
    let at = |path: &str| out.path().join(path);
    assert_loads(&at("lib/deep/no-extension"));
    assert_loads(&at("twin.so"));
    assert_eq!(fs::read(at("lib/text.so")).unwrap(), b"not a library");
    assert_eq!(fs::read(out.path().join(odd)).unwrap(), b"text");
    for (link, to) in links {
        assert_eq!(fs::read_link(at(link)).unwrap(), Path::new(to));
    }
    for (path, mode) in modes {
        assert_eq!(at(path).metadata().unwrap().permissions().mode() & 0o7777, mode, "{path}");
    }
}

#[test]
fn names_that_differ_only_outside_utf_8_get_their_own_keys() {
    let tree = scratch();
    let names = [b"caf\xe8.so", b"caf\xe9.so"].map(|name| OsStr::from_bytes(name));
    for name in names {
        fs::copy(libfat(), tree.path().join(name)).unwrap();
    }
    let out = split(tree.path(), &[]);
    names.iter().for_each(|name| assert_loads(&out.path().join(name)));
    let [first, second] = names.map(|name| listed(&out.path().join(name)));
    assert_eq!((first.len(), second.len()), (15, 15));
    assert!(first.iter().all(|row| !second.contains(row)), "{first:?}");
}

#[test]
fn an_output_that_would_change_the_input_is_refused() {
    let dir = scratch();
    let (tree, alias) = (dir.path().join("tree"), dir.path().join("alias"));
    fs::create_dir(&tree).unwrap();
    symlink("tree", &alias).unwrap();
    let fat = tree.join("libfat.so");
    fs::copy(libfat(), &fat).unwrap();
    let before = files(dir.path());
    for (input, output) in [
        (&tree, &tree),
        (&tree, &tree.join("new/out")),
        (&tree, &alias.join("out")),
        (&fat, &alias),
    ] {
        assert_mentions(&command("split", input, output).fails_with(1), &["input"]);
        assert_same(&files(dir.path()), &before);
        assert_eq!(fs::read_dir(&tree).unwrap().count(), 1, "{output:?}");
    }
}
