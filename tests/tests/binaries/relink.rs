//! `kpack relink`

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use kpack_tests::cli::command;
use kpack_tests::files::files;
use kpack_tests::hip::on_device;
use kpack_tests::libfat::libfat;
use kpack_tests::pe;
use kpack_tests::pe::{assert_checksum, get, set, signed};
use kpack_tests::peer::{PEER, PEER_PYTHON, Peer};
use kpack_tests::product::{asset, build_dir, kpack, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{given_path, tool};

fn split(fat: &Path, out: &Path) -> PathBuf {
    command("split", fat, out).args(["--name", "g"]).succeeds();
    out.join(fat.file_name().unwrap())
}

fn relink(binary: &Path, search_path: &str) -> Command {
    let mut relink = kpack();
    relink.arg("relink").arg(binary).args(["--search-path", search_path]);
    relink
}

fn check(path: &Path, status: i32) -> String {
    let said = kpack().arg("check").arg(path).exits_with(status);
    String::from_utf8([said.stdout, said.stderr].concat()).unwrap()
}

fn assert_runs(program: &Path) {
    let loaded = scratch();
    let library = build_dir().join("librocm_kpack.so");
    on_device(program, &library, "amdgcn-amd-amdhsa--gfx1100", loaded.path()).succeeds();
    assert_eq!(files(loaded.path()).len(), 3);
}

#[test]
fn the_command_that_check_prints_mends_a_binary_that_an_app_freezer_moved() {
    for fat in ["hip/libfat.so", "hip/fat_app", "windows/fat.dll"] {
        let tree = scratch();
        let split = split(&asset(fat), tree.path());
        let moved = tree.path().join("_internal/libs").join(split.file_name().unwrap());
        fs::create_dir_all(moved.parent().unwrap()).unwrap();
        fs::rename(split, &moved).unwrap();
        let said = check(tree.path(), 1);
        assert_mentions(&said, &["was moved"]);
        let advice = said.split_once("`kpack ").unwrap().1.split_once('`').unwrap().0;
        kpack().args(advice.split(' ')).succeeds();
        assert_mentions(&check(tree.path(), 0), &["gfx1100", "gfx90a:xnack+"]);
        if fat.ends_with("app") {
            assert_runs(&moved);
        }
    }
}

#[test]
fn the_real_file_is_replaced_and_keeps_its_mode() {
    let tree = scratch();
    let (real, at) = (split(&libfat(), tree.path()), |name| tree.path().join(name));
    let before = fs::read(&real).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o550)).unwrap();
    symlink("libfat.so", at("soft")).unwrap();
    fs::hard_link(&real, at("hard")).unwrap();
    relink(&at("soft"), "first.kpack").arg("second.kpack").succeeds();
    assert_mentions(&String::from_utf8_lossy(&fs::read(&real).unwrap()), &["first.k", "second.k"]);
    assert!(at("soft").is_symlink() && fs::read(at("hard")).unwrap() == before);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o7777, 0o550);
    relink(&real, ".kpack/g_@GFXARCH@.kpack").succeeds();
    assert!(fs::read(&real).unwrap() == before);
}

#[test]
fn a_refusal_changes_nothing() {
    let tree = scratch();
    let binaries = [libfat(), asset("windows/fat.dll")]
        .map(|fat| split(&fat, &tree.path().join(fat.extension().unwrap())));
    let fat = tree.path().join("fat.so");
    fs::copy(libfat(), &fat).unwrap();
    let before = files(tree.path());
    for binary in &binaries {
        let said = relink(binary, &"x".repeat(70_000)).fails_with(1);
        assert_mentions(&said, &["the marker needs 70", "there is room for"]);
    }
    assert_mentions(&relink(&fat, "a").fails_with(1), &["fat.so", "not a split binary"]);
    relink(&binaries[0], "").fails_with(2);
    relink(&binaries[0], "a").arg("--check").fails_with(2);
    assert!(files(tree.path()) == before);
}

#[test]
fn a_signed_dll_is_relinked_only_without_its_signature() {
    let tree = scratch();
    let dll = split(&asset("windows/fat.dll"), tree.path());
    fs::write(&dll, signed(fs::read(&dll).unwrap())).unwrap();
    assert_mentions(&relink(&dll, "a").fails_with(1), &["signed", "--drop-signature"]);
    let said = relink(&dll, "a").arg("--drop-signature").notes();
    assert_mentions(&said, &["signature dropped"]);
    assert_checksum(&fs::read(&dll).unwrap());
    relink(&dll, "b").succeeds();
}

/// Moves the program header table to the file's end, mapped far above that offset.
fn move_header_table(program: &Path) {
    let mut bytes = fs::read(program).unwrap();
    let (start, count) = (get(&bytes, 32), get(&bytes, 56) & 0xffff);
    let mut table = bytes[start..][..count * 56].to_vec();
    bytes.resize(bytes.len().next_multiple_of(4096), 0);
    let (offset, address, size) = (bytes.len(), 1 << 20, (count + 1) * 56);
    assert_eq!(get(&table, 0), 6, "PT_PHDR comes first");
    for (field, value) in [(8, offset), (16, address), (24, address), (32, size), (40, size)] {
        set(&mut table, field, value);
    }
    table.extend_from_within(..56);
    set(&mut table, count * 56, 1);
    set(&mut table, count * 56 + 48, 4096);
    set(&mut bytes, 32, offset);
    bytes[56] += 1;
    fs::write(program, [bytes, table].concat()).unwrap();
}

#[test]
fn normalize_pins_a_moved_header_table_once() {
    let tree = scratch();
    let program = split(&asset("hip/fat_app"), tree.path());
    let normalize = |flags: &[&str], status| {
        let mut relink = kpack();
        relink.args(["relink", "--normalize"]).arg(tree.path()).args(flags);
        String::from_utf8(relink.exits_with(status).stdout).unwrap()
    };
    normalize(&["--check"], 0);
    move_header_table(&program);
    let moved = fs::read(&program).unwrap();
    assert_mentions(&check(tree.path(), 0), &["kpack relink --normalize"]);
    assert_mentions(&normalize(&["--check"], 1), &["fat_app"]);
    assert!(fs::read(&program).unwrap() == moved);

    normalize(&[], 0);
    let pinned = fs::read(&program).unwrap();
    let table = get(&pinned, 32);
    assert_eq!([get(&pinned, table + 8), get(&pinned, table + 16)], [table; 2]);
    assert_runs(&program);
    assert!(!check(tree.path(), 0).contains("note"));
    assert_mentions(&normalize(&["-v"], 0), &["fat_app: nothing to do"]);
    assert!(fs::read(&program).unwrap() == pinned);
}

#[test]
fn what_amds_tools_split_is_checked_and_takes_a_longer_marker() {
    let Some(peer) = given_path(env!("CARGO_CRATE_NAME"), PEER).map(Peer) else { return };
    for fat in ["hip/libfat.so", "hip/fat_app"].map(asset) {
        let dir = scratch();
        peer.split(&fat, dir.path()).unwrap().succeeds();
        let binary = dir.path().join("out/peer_generic/stage/lib").join(fat.file_name().unwrap());
        let archives = "../../../peer_@GFXARCH@/stage/.kpack/peer_@GFXARCH@.kpack";
        relink(&binary, &archives.replace("@GFXARCH@", "gfx1100")).arg("x".repeat(3000)).succeeds();
        // Not every release of those tools pins the table of a program.
        kpack().args(["relink", "--normalize"]).arg(&binary).succeeds();
        let (said, note) = (check(&binary, 0), format!("note: {}", binary.display()));
        assert!(said.contains("(3 wrappers) loads on gfx1100") && !said.contains(&note), "{said}");
        if fat.ends_with("fat_app") {
            assert_runs(&binary);
        }
    }
}

#[test]
fn a_dll_that_amds_tools_split_takes_a_longer_marker() {
    const SPLIT: &str = "from pathlib import Path; from rocm_kpack.coff import kpack_transform as t\n\
        t.kpack_offload_binary(Path('in.dll'), Path('amd.dll'), ['nowhere'], 'fat.dll')";
    let Some(peer) = given_path(env!("CARGO_CRATE_NAME"), PEER) else { return };
    let tree = scratch();
    // Those tools misplace the marker if anything follows the last section, so the symbols go.
    let mut fat = pe::fat_dll();
    let symbols = get(&fat, 60) + 12;
    fat.truncate(get(&fat, symbols));
    fat[symbols..symbols + 8].fill(0);
    fs::write(tree.path().join("in.dll"), fat).unwrap();
    let mut python = tool(&std::env::var(PEER_PYTHON).unwrap_or_else(|_| "python3".into()));
    python.env("PYTHONPATH", peer.join("python")).current_dir(&tree).args(["-c", SPLIT]).succeeds();

    split(&asset("windows/fat.dll"), tree.path());
    let dll = tree.path().join("amd.dll");
    assert_mentions(&check(&dll, 1), &["nowhere"]);
    relink(&dll, ".kpack/g_@GFXARCH@.kpack").arg("x".repeat(5000)).succeeds();
    assert_mentions(&check(&dll, 0), &["(3 wrappers) loads on gfx1100"]);
    assert_checksum(&fs::read(&dll).unwrap());
}
