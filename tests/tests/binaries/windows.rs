//! The command and `rocm_kpack.dll`, built for Windows and run under Wine.

use std::fs;
use std::path::Path;

use kpack_tests::catalog::{WINDOWS_TARGET, WINE};
use kpack_tests::cli::{extracted, kpack_in};
use kpack_tests::files::{assert_same, files, put};
use kpack_tests::product::{asset, cargo, root, scratch, target_dir};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{tool, wine};

const TRIPLE: &str = "x86_64-pc-windows-gnu";
/// No ANSI code page has all these letters.
const FOLDER: &str = "пакет 核 é";

fn install(dir: &Path) {
    let built = cargo().args(["build", "--quiet", "--target", TRIPLE]).exits_with(0);
    // Nothing else compiles the Windows code, so its warnings are caught here.
    assert_eq!(String::from_utf8_lossy(&built.stderr), "");
    for name in ["kpack.exe", "rocm_kpack.dll"] {
        fs::copy(target_dir().join(TRIPLE).join("debug").join(name), dir.join(name)).unwrap();
    }
    let compile = |source: &str, flags: &str| {
        let mut gcc = tool("x86_64-w64-mingw32-gcc");
        gcc.current_dir(dir).arg("-I").arg(root().join("ffi/include"));
        gcc.arg(root().join("tests/c/windows").join(source)).args(flags.split(' ')).succeeds();
    };
    compile("bcryptprimitives.c", "-shared -o bcryptprimitives.dll");
    compile("load.c", "-municode rocm_kpack.dll -o load.exe");
}

#[test]
fn a_dll_is_split_and_loaded_back_through_wide_paths() {
    require!(WINE, WINDOWS_TARGET);
    let scratch = scratch();
    let (dir, fat) = (scratch.path(), asset("windows/fat.dll"));
    install(dir);
    let run = |words: &[&str]| wine().current_dir(dir).args(words).succeeds();
    put(dir.join("in/bin/fat.dll"), fs::read(&fat).unwrap());
    run(&["kpack.exe", "split", "in", "-o", FOLDER, "--name", "g"]);
    kpack_in(dir, "split in -o native --name g").succeeds();
    assert_same(&files(&dir.join(FOLDER)), &files(&dir.join("native")));
    assert_mentions(&run(&["kpack.exe", "check", FOLDER]), &["3 wrappers", "9 objects"]);

    let dll = format!("{FOLDER}\\bin\\fat.dll");
    let offsets = run(&["load.exe", &dll, "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"]);
    let (split, objects) =
        (fs::read(dir.join(FOLDER).join("bin/fat.dll")).unwrap(), extracted(&fat, &[]));
    assert_eq!(offsets.lines().count(), 3);
    for (index, offset) in offsets.lines().enumerate() {
        assert!(split[offset.trim().parse().unwrap()..].starts_with(b"HIPK"));
        let expected = &objects[Path::new(&format!("fat.dll#{index}.gfx90a:xnack-.hsaco"))];
        assert!(fs::read(dir.join(format!("{index}.hsaco"))).unwrap() == *expected);
    }

    run(&["kpack.exe", "extract", &dll, "-o", "objects"]);
    assert_eq!(files(&dir.join("objects")).len(), objects.len());
}

#[test]
fn a_path_in_the_ansi_code_page_loads() {
    require!(WINE, WINDOWS_TARGET);
    let scratch = scratch();
    let dir = scratch.path();
    install(dir);
    let fat = asset("windows/fat.dll");
    put(dir.join("in/fat.dll"), fs::read(&fat).unwrap());
    let expected = &extracted(&fat, &[])[Path::new("fat.dll#0.gfx1100.hsaco")];
    // In code page 1252, the second name's bytes are sound UTF-8 too, for another name.
    for folder in ["café", "Ã¼"] {
        kpack_in(dir, &format!("split in -o {folder} --name g")).succeeds();
        let dll = format!("{folder}\\fat.dll");
        wine().current_dir(dir).args(["load.exe", &dll, "gfx1100", "ansi"]).succeeds();
        assert!(fs::read(dir.join("0.hsaco")).unwrap() == *expected, "{folder}");
        fs::remove_file(dir.join("0.hsaco")).unwrap();
    }
}
