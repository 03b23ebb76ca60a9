//! Two builds of one library, with their files mixed up, through the C API and on HSA.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_tests::capi::{Library, code};
use kpack_tests::catalog::{HSA_RUNTIME, LLVM, PYTHON_ORACLE};
use kpack_tests::cli::kpack_in;
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::elf::structure::{MARKER, section};
use kpack_tests::elf::unbundle;
use kpack_tests::hip::Clang;
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions, in_own_process};
use kpack_tests::tools::{python, tool};
use tempfile::TempDir;

const ARCHIVE: &str = ".kpack/g_gfx900.kpack";

/// Links the library `dir/name` of one kernel, and returns its code for the first target.
fn build(dir: &Path, name: &str, targets: &[&str], level: &str) -> Vec<u8> {
    let unit = Clang::kernel("reduce", targets).flags([level]).build(dir.join("unit.o")).unwrap();
    fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
    Clang::link([&unit]).flags(["-shared"]).build(dir.join(name)).unwrap();
    unbundle(&unit, targets[0])
}

fn load(binary: &Path, gpu: &str) -> Result<Vec<u8>, i32> {
    let bytes = fs::read(binary).unwrap();
    let cache = Library::ours().cache().unwrap();
    let loaded = cache.load_code_object(&bytes[section(&bytes, MARKER)], binary, 0, &[gpu]);
    loaded.map(|object| object.to_vec())
}

/// The split trees `a` and `b`, where `a` has been given the archive of `b`.
struct Mixed {
    dir: TempDir,
    binary: PathBuf,
    other_code: Vec<u8>,
}

impl Mixed {
    fn new() -> Self {
        let dir = scratch();
        let [own_code, other_code] = [("a", "-O2"), ("b", "-O0")].map(|(tree, level)| {
            let code = build(dir.path(), &format!("fat_{tree}/libk.so"), &["gfx900"], level);
            kpack_in(dir.path(), &format!("split fat_{tree} -o {tree} --name g")).succeeds();
            code
        });
        let binary = dir.path().join("a/libk.so");
        assert!(load(&binary, "gfx900").unwrap() == own_code && own_code != other_code);
        fs::copy(dir.path().join("b").join(ARCHIVE), dir.path().join("a").join(ARCHIVE)).unwrap();
        Self { dir, binary, other_code }
    }
}

#[test]
fn the_c_api_refuses_another_builds_archive_unless_the_user_names_it() {
    require!(LLVM);
    if !in_own_process() {
        return;
    }
    let mixed = Mixed::new();
    assert_eq!(load(&mixed.binary, "gfx900"), Err(code::KERNEL_NOT_FOUND));
    assert_mentions(&Library::ours().last_error(), &[ARCHIVE, "from another build"]);

    // SAFETY: the test has its process to itself.
    let set = |name| unsafe { std::env::set_var(name, mixed.dir.path().join("b").join(ARCHIVE)) };
    set("ROCM_KPACK_PATH_PREFIX");
    assert_eq!(load(&mixed.binary, "gfx900"), Err(code::KERNEL_NOT_FOUND));
    set("ROCM_KPACK_PATH");
    assert!(load(&mixed.binary, "gfx900").unwrap() == mixed.other_code);
}

#[test]
fn hsa_refuses_another_builds_archive_unless_the_user_names_it() {
    require!(LLVM, HSA_RUNTIME);
    let mixed = Mixed::new();
    let machine = Machine::new(&[Gpu::discrete(90000)]);
    let mut load = machine.command(build_dir().join("kpack"));
    let refused = load.arg("load").arg(&mixed.binary).exits_with(1);
    let printed = String::from_utf8([refused.stdout, refused.stderr].concat()).unwrap();
    assert_mentions(&printed, &[ARCHIVE, "from another build"]);
    load.env("ROCM_KPACK_PATH", mixed.dir.path().join("b").join(ARCHIVE));
    assert_mentions(&load.env("ROCM_KPACK_DEBUG", "1").fails_with(0), &["loaded libk.so#0"]);
}

#[test]
fn a_gpu_that_only_a_neighbour_was_built_for_gives_14() {
    require!(LLVM);
    let dir = scratch();
    build(dir.path(), "fat/libk.so", &["gfx900"], "-O2");
    let neighbours = build(dir.path(), "fat/libn.so", &["gfx1100"], "-O2");
    kpack_in(dir.path(), "split fat -o out --name g").succeeds();
    assert!(load(&dir.path().join("out/libn.so"), "gfx1100").unwrap() == neighbours);
    assert_eq!(load(&dir.path().join("out/libk.so"), "gfx1100"), Err(code::ARCH_NOT_FOUND));
    assert_mentions(&Library::ours().last_error(), &["built for: gfx900"]);
}

#[test]
fn stamps_are_plain_messagepack_beside_the_keys_that_other_readers_use() {
    require!(LLVM, PYTHON_ORACLE);
    let dir = scratch();
    let code = build(dir.path(), "fat/libk.so", &["gfx900"], "-O2");
    kpack_in(dir.path(), "split fat -o out --name g").succeeds();
    let mut objcopy = tool("llvm-objcopy");
    objcopy.args(["-O", "binary", "-j", MARKER, "out/libk.so", "marker"]);
    objcopy.current_dir(&dir).succeeds();
    let mut read = python("read_stamps.py");
    let printed = read.current_dir(&dir).args(["marker", &format!("out/{ARCHIVE}")]).succeeds();
    let object = (0, code.len() as u64, kpack_core::archive::checksum(&code));
    let stamp = kpack_core::stamp::Stamp::of([object]);
    assert_eq!(printed, format!("libk.so#0 gfx900 {stamp} {stamp}\n"));
}
