//! Each writing command, cut off after each of its system calls.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::catalog::STRACE;
use kpack_tests::cli::{causes, kpack_in};
use kpack_tests::files::put;
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::{asset, build_dir, scratch};
use kpack_tests::run::Run;
use kpack_tests::tools::tool;
use kpack_tests::{require, wheel};

use crate::disk::{CALLS, Disk, Node, Tree, read_tree, write_tree};
use crate::records::put_package;

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.to_str().unwrap().starts_with(".kpack-"))
}

fn visible(tree: &Tree) -> Tree {
    let files = tree.iter().filter(|(path, node)| !is_hidden(path) && **node != Node::Folder);
    files.map(|(path, node)| (path.clone(), node.clone())).collect()
}

fn put_inputs(dir: &Path) {
    put(dir.join("t/lib/libk.so"), build_of_libfat(0));
    symlink("libk.so", dir.join("t/lib/libk.so.1")).unwrap();
    for gpu in ["gfx900", "gfx1100"] {
        put(dir.join(format!("t/share/miopen/db/{gpu}_64.db.txt")), gpu.repeat(200));
    }
    put_package(&dir.join("t"), "k", &["lib/libk.so"]);
    put(dir.join("k.co"), object_of_build(0, 0, "gfx900"));
    put(dir.join("fw.hsaco"), fs::read(asset("hip/firmware_gfx1100.hsaco")).unwrap());
}

/// Runs the last line after the others. `works` is the tree that must run after any cut, if the
/// command changes one in place.
fn survives(put_inputs: impl Fn(&Path), lines: &[&str], works: Option<&str>) {
    require!(STRACE);
    let (dir, logs) = (scratch(), scratch());
    let (dir, log) = (&dir.path().canonicalize().unwrap(), logs.path().join("log"));
    put_inputs(dir);
    // The shim of a debug build is too large to copy for each cut.
    let shim = logs.path().join("libkpack_hip.so");
    tool("strip").arg(build_dir().join("libkpack_hip.so")).arg("-o").arg(&shim).succeeds();
    let lines = Vec::from_iter(lines.iter().map(|it| it.replace("SHIM", shim.to_str().unwrap())));
    let (line, earlier) = lines.split_last().unwrap();
    earlier.iter().for_each(|line| drop(kpack_in(dir, line).succeeds()));
    let before = read_tree(dir);
    let mut strace = tool("strace");
    strace.current_dir(dir).args(["-fyqq", "-s2000", "-e", CALLS, "-o"]).arg(&log);
    strace.arg(build_dir().join("kpack")).args(line.split(' ')).succeeds();
    let after = read_tree(dir);
    let (states, certain) = Disk::states(dir, &fs::read_to_string(log).unwrap(), &before, &after);
    let (before, finished) = (visible(&before), visible(&after));
    assert!(before != finished && states.len() > 3);
    assert!(visible(&certain) == finished, "it ended before all was on the disk");

    // Trees that differ only in what their hidden files hold behave alike.
    let has_leftover =
        |state: &Tree| state.keys().any(|it| it.extension().is_some_and(|end| end == "tmp"));
    let has_ledger = |state: &Tree| state.keys().any(|it| it.ends_with(".kpack-written"));
    let distinct = states.iter().map(|it| ((visible(it), has_leftover(it), has_ledger(it)), it));
    for ((files, is_unfinished, _), state) in std::collections::BTreeMap::from_iter(distinct) {
        let names = Vec::from_iter(state.keys());
        for (path, node) in &files {
            assert!(
                [&before, &finished].iter().any(|it| it.get(path) == Some(node)),
                "{path:?} is torn"
            );
        }
        assert!(
            before.keys().all(|it| files.contains_key(it) || !finished.contains_key(it)),
            "{names:#?}"
        );
        let cut = scratch();
        write_tree(state, cut.path());
        match works {
            Some(tree) => assert_eq!(
                causes(cut.path(), &format!("{tree} --target gfx1100")),
                [""; 0],
                "{names:#?}"
            ),
            None => {
                let lacks_only_records =
                    finished.keys().all(|it| files.contains_key(it) || it.ends_with("RECORD"));
                assert!(is_unfinished || files == before || lacks_only_records, "{names:#?}");
            }
        }
        if files != finished {
            kpack_in(cut.path(), line).succeeds();
            let mended = read_tree(cut.path());
            assert!(visible(&mended) == finished && !has_leftover(&mended), "{names:#?}");
        }
    }
}

macro_rules! cases {
    ($($name:ident: $($line:literal),+ $(=> $works:literal)?;)*) => {$(
        #[test]
        fn $name() {
            survives(put_inputs, &[$($line),+], None$(.or(Some($works)))?);
        }
    )*};
}

cases! {
    slim: "slim t --keep gfx1100 --yes" => "t";
    slim_and_pack: "slim t --keep gfx1100,gfx900 --pack --shim SHIM --yes" => "t";
    prune: "pack-tree --input t --output p --group-name k --gfx-arch-family all --target gfx1100", "prune p --keep gfx1100 --yes" => "p";
    relink: "split t -o s --target gfx1100", "relink s --shim SHIM" => "s";
    update: "split t -o s --name k --target gfx1100", "update s/.kpack/k_gfx1100.kpack --compression lz4" => "s";
    slim_a_copy: "slim t --keep gfx1100 -o out";
    split: "split t -o out --shim SHIM --target gfx1100";
    split_again: "split t -o out --target gfx1100,gfx900", "split t -o out --target gfx1100,gfx900 --compression none";
    pack_tree: "pack-tree --input t --output out --group-name k --gfx-arch-family all --target gfx1100";
    join: "split t -o s", "join s -o out";
    extract: "extract t/lib/libk.so -o out --target gfx900";
    unbundle: "unbundle t/lib/libk.so -o out --gfx-arch gfx900";
    create: "create -o a.kpack k gfx900 k.co --manifest a.kpm";
    place: "place fw.hsaco --base 0x100000000 --define firmware_gain=0x200001000 -o fw.img";
    draw: "size t --svg t.svg";
}

#[test]
fn pack_enough_to_flush_the_whole_file_system() {
    let put_many = |dir: &Path| {
        (0..17).for_each(|number| put(dir.join(format!("t/lib{number}.so")), build_of_libfat(0)));
    };
    survives(put_many, &["slim t --keep gfx1100 --pack --shim SHIM --yes"], Some("t"));
}

#[test]
fn wheels() {
    let case = wheel::Case::new(&wheel::members());
    let put_wheel = |dir: &Path| put(dir.join(wheel::HOST), fs::read(&case.input).unwrap());
    for line in [
        "wheel split WHEEL -o out --overlay-root pkg --target gfx1100",
        "slim WHEEL --keep gfx1100 -o out",
    ] {
        survives(put_wheel, &[&line.replace("WHEEL", wheel::HOST)], None);
    }
}

#[test]
fn artifacts() {
    let put_artifact = |dir: &Path| {
        put(dir.join("k_all/stage/libk.so"), build_of_libfat(0));
        put(dir.join("k_all/artifact_manifest.txt"), "stage\n");
        let groups = r#"{"primary_shard": "s", "architecture_groups": {"g": {"architectures": ["gfx900"]}}}"#;
        put(dir.join("c.json"), groups);
    };
    let lines = [
        "artifacts split --artifact-dir k_all --artifact-prefix k --target gfx900 --output-dir shards/s",
        "artifacts recombine --input-shards-dir shards --config c.json --output-dir out",
    ];
    survives(put_artifact, &lines[..1], None);
    survives(put_artifact, &lines, None);
}
