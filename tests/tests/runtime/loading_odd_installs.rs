//! Loading through the C API from odd folders, with odd names, and under tight limits.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_host::{ArchiveWriter, ErrorKind, Loader, WriteOptions};
use kpack_tests::capi::{Library, code};
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::kpack_in;
use kpack_tests::elf::{DEVICE, run_on, unbundle};
use kpack_tests::files::put;
use kpack_tests::fixtures::marker;
use kpack_tests::hip::{self, Clang, KERNELS};
use kpack_tests::product::{build_dir, root, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions, in_own_process};
use kpack_tests::tools::tool;

/// An archive whose `k#0` is the name of its target.
fn write_archive(path: &Path, target: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = ArchiveWriter::create(path, "g", target, &WriteOptions::default()).unwrap();
    writer.add("k#0", target, target.as_bytes()).unwrap();
    writer.finish().unwrap();
}

/// A program in `dir` that loads `k#0` of `binary` for a gfx900, with the marker in `dir/marker`.
fn load_in_new_process(dir: &Path, binary: &str) -> std::process::Command {
    let library = build_dir().join("librocm_kpack.so");
    let mut cc = tool("cc");
    cc.arg("-I").arg(root().join("ffi/include")).arg(root().join("tests/c/load.c"));
    cc.arg(&library).args(["-o", "load"]).current_dir(dir).succeeds();
    let mut load = std::process::Command::new(dir.join("load"));
    load.current_dir(dir).env("LD_PRELOAD", library).args(["marker", binary, "gfx900"]);
    load
}

#[test]
fn a_tree_under_a_folder_named_like_the_placeholder_loads() {
    let dir = scratch();
    let tree = dir.path().join("@GFXARCH@/tree");
    write_archive(&tree.join(".kpack/g_gfx900.kpack"), "gfx900");
    let cache = Library::ours().cache().unwrap();
    let binary = tree.join("lib/k");
    for path in ["../.kpack/g_@GFXARCH@.kpack", "../.kpack/g_gfx900.kpack"] {
        let load = |gpu| cache.load_code_object(&marker("k", path), &binary, 0, &[gpu]);
        assert_eq!(load("gfx900").unwrap(), "gfx900");
        load("gfx906").unwrap_err();
        assert_mentions(&Library::ours().last_error(), &["installed targets: gfx900"]);
    }

    put(tree.join("marker"), marker("k", "nowhere.kpack"));
    for path in [".kpack", ".kpack/g_@GFXARCH@.kpack"] {
        let loaded = load_in_new_process(&tree, "k").env("ROCM_KPACK_PATH", path).succeeds();
        assert_eq!(loaded, "gfx900");
    }
}

#[test]
fn terminal_escapes_stay_text_in_the_last_error_and_the_log() {
    const NAME: &str = "k\u{1b}[2J\u{9b}\r\u{7}";
    const SHOWN: &str = "k\u{fffd}[2J\u{fffd}\u{fffd}\u{fffd}";
    let assert_text = |text: &str| {
        assert_mentions(text, &[&format!("{SHOWN}#0"), &format!("{SHOWN}.kpack")]);
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    };
    let dir = scratch();
    let archive = format!("{NAME}.kpack");
    write_archive(&dir.path().join(&archive), "gfx900");
    let marker = marker(NAME, &archive);
    let cache = Library::ours().cache().unwrap();
    cache.load_code_object(&marker, dir.path().join(NAME), 0, &["gfx900"]).unwrap_err();
    assert_text(&Library::ours().last_error());

    put(dir.path().join("marker"), marker);
    let mut load = load_in_new_process(dir.path(), NAME);
    assert_text(&load.env("ROCM_KPACK_DEBUG", "1").fails_with(code::KERNEL_NOT_FOUND));
}

/// Opens files until the process may open no more.
fn take_every_descriptor() -> Vec<File> {
    std::iter::from_fn(|| File::open("/").ok()).collect()
}

#[test]
fn the_loader_gives_up_idle_descriptors_and_names_the_cause_when_it_has_none() {
    if !in_own_process() {
        return;
    }
    let dir = scratch();
    let targets = Vec::from_iter((0..40).map(|number| format!("gfx{number}")));
    for target in &targets {
        write_archive(&dir.path().join(format!("all/{target}.kpack")), target);
    }
    let limit = libc::rlimit { rlim_cur: 32, rlim_max: 32 };
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let binary = dir.path().join("k");
    let by_pattern = marker("k", "all/@GFXARCH@.kpack");
    let loader = Loader::default();
    let load = |marker: &[u8], target: &str| loader.load(marker, &binary, 0, &[target]);

    let free = take_every_descriptor().len();
    for target in &targets {
        assert_eq!(load(&by_pattern, target).unwrap(), target.as_bytes());
    }
    let mut taken = take_every_descriptor();
    assert_eq!(taken.len(), free - 8, "the loader keeps a quarter of the limit");
    assert_eq!(load(&by_pattern, "gfx0").unwrap(), b"gfx0");
    taken.extend(take_every_descriptor());
    assert_eq!(load(&marker("k", "all"), "gfx1").unwrap(), b"gfx1");

    taken.extend(take_every_descriptor());
    let starved = Loader::default();
    let error = starved.load(&by_pattern, &binary, 0, &["gfx2"]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_mentions(&error.to_string(), &["too many open files", "gfx2.kpack"]);
    assert!(!error.to_string().contains("installed"), "{error}");
    let error = starved.resolve(&by_pattern, &binary, &["gfx2"]).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
}

#[test]
fn low_memory_is_not_called_damage() {
    let dir = scratch();
    let path = dir.path().join("large.kpack");
    let mut writer = ArchiveWriter::create(&path, "g", "gfx900", &WriteOptions::default()).unwrap();
    writer.add("k#0", "gfx900", &vec![0; 48 << 20]).unwrap();
    writer.finish().unwrap();
    put(dir.path().join("marker"), marker("k", "large.kpack"));
    let load = load_in_new_process(dir.path(), "k");
    let mut capped = tool("sh");
    capped.args(["-c", "ulimit -d 32768 && exec env \"$@\"", "sh", "ROCM_KPACK_DEBUG=1"]);
    capped.arg(format!("LD_PRELOAD={}", build_dir().join("librocm_kpack.so").display()));
    capped.arg(load.get_program()).args(load.get_args()).current_dir(&dir);
    assert_mentions(&capped.fails_with(code::OUT_OF_MEMORY), &["the process is out of memory"]);
}

/// As `uv pip install --link-mode symlink` does, each package lies in a cache folder of its own,
/// and the environment has a link to each file.
#[test]
fn a_library_and_its_archive_that_meet_only_as_links_load() {
    require!(LLVM);
    let scratch = scratch();
    let dir = scratch.path();
    let units = hip::compile_kernels(dir, &[DEVICE], |clang| clang).unwrap();
    fs::create_dir_all(dir.join("fat/lib")).unwrap();
    Clang::link(&units).flags(["-shared"]).build(dir.join("fat/lib/libk.so")).unwrap();
    kpack_in(dir, "split fat -o host --name g").succeeds();
    fs::rename(dir.join("host/.kpack"), dir.join("device")).unwrap();
    let archive = format!("g_{DEVICE}.kpack");
    for folder in ["venv/lib", "venv/.kpack"] {
        fs::create_dir_all(dir.join(folder)).unwrap();
    }
    symlink(dir.join("host/lib/libk.so"), dir.join("venv/lib/libk.so")).unwrap();
    symlink(dir.join("device").join(&archive), dir.join("venv/.kpack").join(&archive)).unwrap();

    let parts = hip::compile_program(dir).unwrap();
    let run_against = |folder: &str| {
        let folder = dir.join(folder).display().to_string();
        let flags = [format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lk".to_owned()];
        run_on(&Clang::link(&parts).flags(flags).build(dir.join("app")).unwrap(), DEVICE)
    };
    let (printed, objects) = run_against("venv/lib");
    for (kernel, unit) in KERNELS.iter().zip(&units) {
        let loaded = fs::read(objects.path().join(kernel)).expect(&printed);
        assert!(loaded == unbundle(unit, DEVICE), "{kernel}");
    }
    // Opened in the cache, the library has nothing to do with the environment.
    assert_mentions(&run_against("host/lib").0, &["saxpy: index 0, error 13"]);
}
