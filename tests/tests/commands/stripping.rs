//! `--strip-debug` and `--debug-dir`, on every command that takes them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use kpack_core::code_object::CodeObject;
use kpack_core::target::Target;
use kpack_host::Archive;
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{causes, extracted, kpack_in};
use kpack_tests::code_objects::{link, resolve};
use kpack_tests::files::{assert_same, chmod, files, names, put};
use kpack_tests::hip::Clang;
use kpack_tests::product::{asset, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::{require, wheel};
use serde_json::Value;
use tempfile::TempDir;

const NONE: [&str; 0] = [];

/// A library with a plain and a compressed bundle. Only the first has code for gfx900.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let dir = scratch();
    let units = [
        ("a.o", Clang::kernel("saxpy", &["gfx900", "gfx1100"])),
        ("b.o", Clang::kernel("reduce", &["gfx1100"]).compressed()),
    ];
    let units = units.map(|(name, it)| it.flags(["-g"]).build(dir.path().join(name)).unwrap());
    let link = Clang::link(units).linker("lld").flags(["-shared"]);
    fs::read(link.build(dir.path().join("lib.so")).unwrap()).unwrap()
});

/// The tree `t`, with that library.
fn tree() -> TempDir {
    let dir = scratch();
    put(dir.path().join("t/lib/libg.so"), &*LIBRARY);
    dir
}

fn report(dir: &Path, line: &str) -> Value {
    serde_json::from_str(&kpack_in(dir, &format!("{line} --json")).succeeds()).unwrap()
}

fn code(path: &Path, flags: &[&str]) -> Vec<Vec<u8>> {
    let mut objects = Vec::from_iter(extracted(path, flags).into_values());
    objects.sort();
    objects
}

fn pointers_with_debug_sections(flags: &[&str]) -> Vec<u8> {
    let line = "--target=amdgcn-amd-amdhsa -nogpulib -O2 -g -mcpu=gfx1100 -cl-std=CL2.0 \
                -cl-no-stdinc -Duint=unsigned -fPIC -c pointers.cl -o -";
    let mut clang = tool("clang-19");
    link(&clang.current_dir(asset("src")).args(line.split(' ')).exits_with(0).stdout, flags)
}

/// What `create --strip-debug` makes of each object, and its report.
fn stripped(objects: &[Vec<u8>]) -> (Vec<Vec<u8>>, Value) {
    let dir = scratch();
    let mut line = "create -o a.kpack --strip-debug --compression none".to_owned();
    for (n, object) in objects.iter().enumerate() {
        put(dir.path().join(n.to_string()), object);
        line += &format!(" {n} gfx1100 {n}");
    }
    let report = report(dir.path(), &line);
    let archive = Archive::open(dir.path().join("a.kpack")).unwrap();
    let fetch = |n: usize| archive.fetch(&n.to_string(), "gfx1100").unwrap();
    ((0..objects.len()).map(fetch).collect(), report["stripped"].clone())
}

/// The placed image, without `e_shoff`, `e_shnum` and `e_shstrndx`.
fn image(object: &[u8]) -> Option<Vec<u8>> {
    let mut memory = vec![0; 1 << 16];
    let gpu = Target::parse("gfx1100").unwrap();
    let image = CodeObject::parse(object).ok()?.place(&gpu, 1 << 32, &mut memory, resolve).ok()?;
    image.get_mut(40..48)?.fill(0);
    image.get_mut(60..64)?.fill(0);
    Some(image.to_vec())
}

/// What llvm-readelf prints, which must be no warning.
fn readelf(object: &[u8], flag: &str) -> String {
    let dir = scratch();
    put(dir.path().join("o"), object);
    let output = tool("llvm-readelf").current_dir(&dir).args([flag, "o"]).exits_with(0);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_stripped_object_is_sound_and_has_the_same_image() {
    require!(LLVM);
    let originals = [&[][..], &["--emit-relocs"], &["--compress-debug-sections=zlib"]]
        .map(pointers_with_debug_sections);
    let (objects, report) = stripped(&originals);
    let total = |objects: &[Vec<u8>]| objects.iter().map(Vec::len).sum::<usize>();
    assert_eq!(report["objects"], 3);
    assert_eq!(report["bytes"], total(&originals) - total(&objects));
    for (old, new) in originals.iter().zip(&objects) {
        assert!(readelf(old, "-S").contains(".debug_info"));
        let all = readelf(new, "--all");
        assert!(!all.contains(".debug_"), "{all}");
        assert_mentions(&all, &["Symbol table '.symtab'", "gather.kd"]);
        assert!(image(new).unwrap() == image(old).unwrap());

        // The last words of a line are the name of a symbol, or a symbol and an addend.
        let ends = |object, flag, words| {
            let text = readelf(object, flag);
            let tables = text.split("\n\n").filter(|table| !table.contains("'.rela.debug_"));
            let rows = tables.flat_map(str::lines).filter(|row| {
                row.trim_start().starts_with(|c: char| c.is_ascii_digit())
                    && !row.contains(".debug_")
            });
            Vec::from_iter(rows.map(|row| String::from_iter(row.split(' ').rev().take(words))))
        };
        assert_eq!(ends(new, "--symbols", 1), ends(old, "--symbols", 1));
        assert_eq!(ends(new, "--relocs", 3), ends(old, "--relocs", 3));
    }
    let (again, report) = stripped(&objects);
    assert!(again == objects);
    assert_eq!(report["objects"], 0);
}

#[test]
fn what_cannot_be_stripped_stays_and_damage_never_changes_an_image() {
    require!(LLVM);
    let object = pointers_with_debug_sections(&["--emit-relocs"]);
    let signed = [&object[..], b"signature"].concat();
    let odd = [signed, b"no code".to_vec(), object[..object.len() - 1].to_vec(), LIBRARY.clone()];
    let (same, report) = stripped(&odd);
    assert!(same == odd);
    assert_eq!([&report["objects"], &report["left_whole"]], [0, 1]);

    let table = u64::from_le_bytes(object[40..48].try_into().unwrap()) as usize;
    let damaged = Vec::from_iter((0..512).chain(table..object.len()).step_by(3).map(|at| {
        let mut damaged = object.clone();
        damaged[at] ^= [0xff, 0x01, 0x80, 0x10][at % 4];
        damaged
    }));
    let (results, report) = stripped(&damaged);
    assert!(report["objects"] != 0 && report["left_whole"] != 0, "{report}");
    for (old, new) in damaged.iter().zip(&results) {
        assert!(new == old || (new.len() < old.len() && image(new) == image(old)));
    }
}

#[test]
fn every_command_strips_to_the_same_objects() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    let expected = code(&dir.join("t"), &["--strip-debug"]);
    assert!(expected.iter().all(|object| !readelf(object, "-S").contains(".debug_")));
    assert!(report(dir, "split t -o whole")["stripped"].is_null());
    assert!(code(&dir.join("whole"), &[]) == code(&dir.join("t"), &[]));
    for (n, line) in [
        "split t -o",
        "split t --plain -o",
        "pack-tree --input t --group-name g --gfx-arch-family f --target gfx900 --output",
        "slim t --keep gfx900,gfx1100 -o",
        "slim t --keep gfx900,gfx1100 --compress -o",
        "slim t --keep gfx900,gfx1100 --pack -o",
        "slim whole --keep gfx900,gfx1100 -o",
        "join whole -o",
    ]
    .into_iter()
    .enumerate()
    {
        let out = dir.join(n.to_string());
        assert_eq!(report(dir, &format!("{line} {n} --strip-debug"))["stripped"]["objects"], 3);
        assert!(code(&out, &[]) == expected, "{line}");
        assert_eq!(causes(dir, &format!("{n} --target gfx1100")), NONE, "{line}");
        let once = files(&out);
        kpack_in(dir, &format!("{line} {n} --strip-debug")).succeeds();
        kpack_in(dir, &format!("slim {n} --keep gfx900,gfx1100 --strip-debug --yes")).succeeds();
        assert_same(&files(&out), &once);
    }
    kpack_in(dir, "extract t lib/libg.so#0 gfx900 -o one --strip-debug").succeeds();
    assert!(expected.contains(&fs::read(dir.join("one")).unwrap()));
    // The stripped archive for gfx900 that stays is not another build's.
    kpack_in(dir, "split t -o 0 --target gfx1100").succeeds();
}

#[test]
fn stripping_in_place_does_what_its_plan_says() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    kpack_in(
        dir,
        "pack-tree --input t --group-name g --gfx-arch-family f --target gfx900 --output t2",
    )
    .succeeds();
    Clang::kernel("matmul", &["gfx1100"]).flags(["-g"]).build(dir.join("t/m.o")).unwrap();
    tool("llvm-ar").current_dir(dir).args(["rcs", "t/libm.a", "t/m.o"]).succeeds();
    for tree in ["t", "t2"] {
        let expected = code(&dir.join(tree), &["--strip-debug", "--target", "gfx1100"]);
        let before = files(&dir.join(tree));
        let plan = report(dir, &format!("slim {tree} --keep gfx1100 --strip-debug"));
        assert_same(&files(&dir.join(tree)), &before);
        let done = report(dir, &format!("slim {tree} --keep gfx1100 --strip-debug --yes"));
        assert_eq!((&plan["files"], &plan["stripped"]), (&done["files"], &done["stripped"]));
        assert!(code(&dir.join(tree), &[]) == expected);
    }
}

#[test]
fn check_still_tells_code_that_was_never_built_from_code_that_is_lost() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    kpack_in(dir, "split t -o early --strip-debug").succeeds();
    kpack_in(dir, "split t -o late").succeeds();
    let partly_built = causes(dir, "late --target gfx900");
    for target in ["gfx900", "gfx1100", "gfx900"] {
        kpack_in(dir, &format!("update late/.kpack/t_{target}.kpack --strip-debug")).succeeds();
    }
    assert!(code(&dir.join("late"), &[]) == code(&dir.join("early"), &[]));
    for tree in ["early", "late"] {
        assert_eq!(causes(dir, tree), NONE);
        assert_eq!(causes(dir, &format!("{tree} --target gfx900")), partly_built);
        let remove = format!("update {tree}/.kpack/t_gfx1100.kpack --remove lib/libg.so#1");
        kpack_in(dir, &remove).succeeds();
        assert_ne!(causes(dir, tree), NONE);
    }
}

#[test]
fn debug_archives_are_those_of_a_split_that_does_not_strip() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    fs::create_dir(dir.join("debug")).unwrap();
    chmod(&dir.join("debug"), 0o700);
    kpack_in(dir, "split t -o whole").succeeds();
    let report = report(dir, "split t -o out --strip-debug --debug-dir debug");
    assert_eq!(report["stripped"]["debug_archives"][0], "debug/t_gfx1100.kpack");
    assert_same(&files(&dir.join("debug")), &files(&dir.join("whole/.kpack")));
    assert_same(&files(&dir.join("out/lib")), &files(&dir.join("whole/lib")));
    assert_eq!(dir.join("debug").metadata().unwrap().mode() & 0o777, 0o700);
    kpack_in(dir, "split out -o again --strip-debug --debug-dir none").succeeds();
    assert!(!dir.join("none").exists());
    fs::remove_dir_all(dir.join("out/.kpack")).unwrap();
    kpack_in(dir, "check out").fails_with(1);
    kpack_in(dir, "check out").env("ROCM_KPACK_PATH_PREFIX", dir.join("debug")).succeeds();

    put(dir.join("t/other/libg.so"), &*LIBRARY);
    let slim = "slim t --keep gfx1100 --pack --strip-debug --debug-dir packed";
    kpack_in(dir, slim).succeeds();
    assert!(!dir.join("packed").exists());
    kpack_in(dir, &format!("{slim} --yes")).succeeds();
    assert_eq!(names(&dir.join("packed")).len(), 2);
}

#[test]
fn wheels_and_artifacts_keep_their_originals_too() {
    require!(LLVM);
    let mut members = wheel::members();
    members.insert(wheel::LIBRARY.into(), LIBRARY.clone());
    let case = wheel::Case::new(&members);
    let dir = case.folder.path();
    put(dir.join("a/stage/libg.so"), &*LIBRARY);
    put(dir.join("a/artifact_manifest.txt"), "stage\n");
    let only = ["--target", "gfx1100"];
    let originals = code(&dir.join("a"), &only);
    let expected = code(&dir.join("a"), &["--target", "gfx1100", "--strip-debug"]);

    case.split().arg("--strip-debug").arg("--debug-dir").arg(dir.join("d1")).succeeds();
    let artifacts = "artifacts split --artifact-dir a --artifact-prefix a --output-dir shard";
    kpack_in(dir, &format!("{artifacts} --strip-debug --debug-dir d2")).succeeds();
    let slim = format!("slim {} --keep gfx1100 --pack -o slim", wheel::HOST);
    kpack_in(dir, &format!("{slim} --strip-debug --debug-dir d3")).succeeds();
    let outputs = [case.device("gfx1100"), dir.join("shard"), dir.join("slim").join(wheel::HOST)];
    for (output, debug) in outputs.iter().zip(["d1", "d2", "d3"]) {
        assert!(code(output, &only) == expected, "{output:?}");
        assert!(code(&dir.join(debug), &only) == originals, "{debug}");
    }
}

#[test]
fn the_guard_sees_debug_archives() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    put(dir.join("taken/t_gfx900.kpack"), "somebody's file");
    let before = files(dir);
    for (line, status, words) in [
        ("split t -o out --strip-debug --debug-dir t/debug", 1, "inside the input"),
        ("split t -o out --strip-debug --debug-dir out/.kpack", 1, "two outputs"),
        ("split t -o out --strip-debug --debug-dir taken", 1, "taken/t_gfx900.kpack"),
        ("slim t --keep gfx900 -y --pack --strip-debug --debug-dir t/d", 1, "inside the input"),
        ("split t -o out --debug-dir debug", 2, "--strip-debug"),
        ("slim t --keep gfx900 -y --strip-debug --debug-dir debug", 2, "--pack"),
    ] {
        assert_mentions(&kpack_in(dir, line).fails_with(status), &[words]);
        assert_same(&files(dir), &before);
    }
}

#[test]
fn scan_and_size_say_when_stripping_would_help() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    kpack_in(dir, "split t -o whole").succeeds();
    kpack_in(dir, "split t -o small --strip-debug").succeeds();
    assert_mentions(&kpack_in(dir, "scan t").notes(), &["libg.so", "sample of 2 of its 3 objects"]);
    // A joined library has only plain bundles, of which just the headers are read.
    kpack_in(dir, "join whole -o plain").succeeds();
    for command in ["scan", "size"] {
        assert_mentions(&kpack_in(dir, &format!("{command} plain")).notes(), &["--strip-debug"]);
        assert_mentions(&kpack_in(dir, &format!("{command} whole")).notes(), &["--strip-debug"]);
        assert_eq!(kpack_in(dir, &format!("{command} small")).notes(), "");
    }
}

#[test]
fn code_without_debug_sections_never_replaces_the_originals() {
    require!(LLVM);
    let dir = tree();
    let run = |line| kpack_in(dir.path(), line).notes();
    run("split t -o first --strip-debug --debug-dir debug");
    let originals = files(&dir.path().join("debug"));
    run("join first -o again/t");
    let notes = run("split again/t -o second --strip-debug --debug-dir debug");
    assert!(!notes.contains("original"), "{notes}");
    assert_same(&files(&dir.path().join("debug")), &originals);
}

#[test]
fn what_debug_dir_cannot_keep_is_not_stripped_in_place() {
    require!(LLVM);
    let dir = tree();
    kpack_in(dir.path(), "split t -o out --any-hip").succeeds();
    let before = files(&dir.path().join("out"));
    let slim = "slim out --keep gfx1100 --pack --strip-debug --debug-dir debug";
    let refusal = kpack_in(dir.path(), &format!("{slim} --yes")).exits_with(1).stderr;
    assert_mentions(&String::from_utf8(refusal).unwrap(), &["cannot keep", "-o"]);
    assert_same(&files(&dir.path().join("out")), &before);
    for (line, word) in [
        (&*format!("{slim} -o copy"), "cannot keep"),
        ("split out -o resplit --strip-debug", "copied as they are"),
        ("split t -o both --strip-debug --debug-dir both/debug", "inside the output"),
        ("slim out --keep gfx1100 --pack --compression dense", "keep their compression"),
    ] {
        assert_mentions(&kpack_in(dir.path(), line).notes(), &[word]);
    }
}

#[test]
fn commands_see_each_object_once_during_a_debugging_run() {
    require!(LLVM);
    let dir = tree();
    // A second binary of the same name, whose debug archives are another build to the first.
    let unit =
        Clang::kernel("matmul", &["gfx1100"]).flags(["-g"]).build(dir.path().join("c.o")).unwrap();
    fs::create_dir(dir.path().join("t/other")).unwrap();
    Clang::link([unit]).flags(["-shared"]).build(dir.path().join("t/other/libg.so")).unwrap();
    let originals = code(&dir.path().join("t"), &["--target", "gfx1100"]);
    kpack_in(dir.path(), "slim t --keep gfx1100 --pack --strip-debug --debug-dir debug --yes")
        .succeeds();
    let debugging =
        |line| kpack_in(dir.path(), line).env("ROCM_KPACK_PATH_PREFIX", "debug").succeeds();
    for (line, count) in [("list t/lib/libg.so --json", 2), ("list t --json", 3)] {
        let rows: Vec<Value> = serde_json::from_str(&debugging(line)).unwrap();
        assert_eq!(rows.len(), count, "{line}");
    }
    debugging("join t -o joined");
    assert!(code(&dir.path().join("joined"), &[]) == originals);
}
