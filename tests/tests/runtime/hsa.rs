//! `kpack load` and the HSA types, with AMD's real runtime on the stand-in driver.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use kpack_core::code_object::CodeObject;
use kpack_host::hsa::{Code, Runtime, SplitBinary};
use kpack_host::{Archive, ArchiveWriter, ErrorKind, WriteOptions};
use kpack_tests::catalog::{HSA_RUNTIME, LLVM, ROCRAND};
use kpack_tests::cli::command;
use kpack_tests::code_objects::{EXTERNALS, Embedded, pointers};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::elf::structure::section;
use kpack_tests::files::put;
use kpack_tests::libfat::{libfat, units};
use kpack_tests::product::{asset, build_dir, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions, rerun_this_test};
use kpack_tests::tools::{record_skip, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

const GFX900: u32 = 90000;
const GFX906: u32 = 90006;
const GFX90A: u32 = 90010;
const GFX1030: u32 = 100300;

fn machine(versions: &[u32]) -> Machine {
    Machine::new(&Vec::from_iter(versions.iter().copied().map(Gpu::discrete)))
}

fn load(machine: &Machine, path: impl AsRef<Path>) -> Command {
    let mut command = machine.command(build_dir().join("kpack"));
    command.arg("load").arg(path.as_ref());
    command
}

fn report(command: &mut Command, status: i32) -> Value {
    serde_json::from_slice(&command.arg("--json").exits_with(status).stdout).unwrap()
}

/// One field of each element of an array.
fn each(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

fn kernel_names(gpu: &Value) -> BTreeSet<String> {
    let objects = gpu["objects"].as_array().unwrap().iter();
    let kernels = objects.flat_map(|it| it["kernels"].as_array().unwrap());
    kernels.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

fn split(binary: &Path, flags: &[&str]) -> TempDir {
    let out = scratch();
    command("split", binary, out.path()).args(flags).succeeds();
    out
}

fn fixture(unit: usize, target: &str) -> Vec<u8> {
    units()[unit].objects[target].clone()
}

fn write_archive(path: &Path, entries: &[(&str, &str, &[u8])]) {
    let mut writer = ArchiveWriter::create(path, "test", "any", &WriteOptions::default()).unwrap();
    for (key, target, bytes) in entries {
        writer.add(key, target, bytes).unwrap();
    }
    writer.finish().unwrap();
}

/// Starts the calling test again on a machine with these GPUs. Only that second process gets the
/// input, which is made outside because compilers may not start under a preloaded runtime.
fn on_machine(versions: &[u32], input: impl FnOnce() -> Vec<u8>) -> Option<Vec<u8>> {
    if let Some(folder) = env::var_os("STANDIN_TOPOLOGY") {
        return Some(fs::read(Path::new(&folder).join("input")).unwrap());
    }
    let machine = machine(versions);
    put(machine.topology().join("input"), input());
    rerun_this_test(&mut machine.command(env::current_exe().unwrap()));
    None
}

#[test]
fn each_gpu_gets_its_own_code_from_every_kind_of_path() {
    require!(HSA_RUNTIME);
    let (out, machine) = (split(&libfat(), &[]), machine(&[GFX900, GFX90A, GFX1030]));
    let (tree, compressed) = (out.path(), asset("hip/libfat_compressed.so"));
    for path in [&tree.join("libfat.so"), tree, &tree.join(".kpack"), &libfat(), &compressed] {
        let report = report(&mut load(&machine, path), 0);
        let gpus = report["gpus"].as_array().unwrap();
        assert_eq!(gpus.len(), 3);
        for (gpu, target) in gpus.iter().zip(["gfx900", "gfx90a:xnack-", "gfx1030"]) {
            assert_eq!(each(&gpu["objects"], "target"), json!([target, target, target]));
            assert!(kernel_names(gpu).iter().eq(["matmul", "reduce", "saxpy"]), "{gpu}");
            for step in ["read_ms", "load_ms", "freeze_ms", "find_ms", "unload_ms"] {
                assert!(gpu["objects"][0][step].is_f64(), "{step}");
            }
        }
    }
    let mut one = load(&machine, tree.join("libfat.so"));
    let text = one.args(["--gpu", "1", "--key", "libfat.so#2"]).succeeds();
    assert_mentions(&text, &["GPU 1: gfx90a:sramecc-:xnack-", "libfat.so#2", "1 object with 1 k"]);
    assert_mentions(&load(&machine, tree).args(["--gpu", "3"]).fails_with(1), &["no GPU 3"]);
    assert_mentions(&load(&machine, tree).args(["--key", "x"]).fails_with(1), &["no key x"]);
}

#[test]
fn split_rocrand_freezes_every_kernel_that_llvm_lists() {
    require!(HSA_RUNTIME, ROCRAND, LLVM);
    let out = split(&ROCRAND.path(), &["--targets", "gfx900,gfx1030"]);
    let binary = out.path().join(ROCRAND.path().file_name().unwrap());
    let report = report(&mut load(&machine(&[GFX900, GFX1030]), binary), 0);
    let objects = Embedded::list(&ROCRAND.path()).unwrap();
    for (index, target) in ["gfx900", "gfx1030"].into_iter().enumerate() {
        let original = objects.iter().find(|it| it.target.starts_with(target)).unwrap();
        put(out.path().join("object"), original.read().unwrap());
        let listed =
            tool("llvm-readelf").current_dir(&out).args(["--dyn-syms", "object"]).succeeds();
        let kernels = listed.split_whitespace().filter_map(|it| it.strip_suffix(".kd"));
        let kernels: BTreeSet<_> = kernels.map(str::to_owned).collect();
        assert!(kernels.len() > 10);
        assert_eq!(kernel_names(&report["gpus"][index]), kernels);
    }
}

#[test]
fn without_the_driver_it_says_so() {
    if Path::new("/dev/kfd").exists() {
        return record_skip(env!("CARGO_CRATE_NAME"), "a machine without /dev/kfd");
    }
    let error = kpack().arg("load").arg(libfat()).fails_with(1);
    assert_mentions(&error, &["no AMD GPU driver", "amdgpu"]);

    // The linker stops at a file that is no library, so the system's runtime is out of reach.
    let dir = scratch();
    put(dir.path().join("libhsa-runtime64.so.1"), "not a library");
    let mut load = kpack();
    load.env("LD_LIBRARY_PATH", dir.path()).env("ROCM_PATH", dir.path());
    let error = load.arg("load").arg(libfat()).fails_with(1);
    assert_mentions(&error, &["no AMD GPU driver", "no HSA runtime", "tried"]);
}

#[test]
fn a_gpu_with_no_code_is_passed_over_but_one_with_half_fails() {
    require!(HSA_RUNTIME);
    let out = split(&libfat(), &[]);
    let binary = out.path().join("libfat.so");
    for path in [&binary, &libfat(), &out.path().join(".kpack")] {
        let mixed = report(&mut load(&machine(&[GFX906, GFX900]), path), 0);
        assert_eq!(mixed["gpus"][0]["objects"], json!([]));
        assert_eq!(mixed["gpus"][0]["skipped"].as_array().unwrap().len(), 3);
        assert_eq!(kernel_names(&mixed["gpus"][1]).len(), 3);
        let error = load(&machine(&[GFX906]), path).fails_with(1);
        assert_mentions(&error, &["no code for any GPU", "gfx906", "gfx1030"]);
    }

    let archive = out.path().join(".kpack/libfat.so_gfx900.kpack");
    fs::remove_file(&archive).unwrap();
    write_archive(&archive, &[("libfat.so#0", "gfx900", &fixture(0, "gfx900"))]);
    let error = load(&machine(&[GFX900]), &binary).fails_with(1);
    assert_mentions(&error, &["libfat.so#1", "libfat.so#2", "2 objects did not load"]);
    assert_mentions(&load(&machine(&[]), &binary).fails_with(1), &["lists no GPU"]);
}

/// Loads under a trace's log, and returns standard error and the ranges' texts.
fn traced(command: &mut Command, status: i32) -> (String, Vec<String>) {
    let dir = scratch();
    let log = dir.path().join("log");
    put(&log, "");
    let error = command.env("ROCM_KPACK_TRACE_LOG", &log).fails_with(status);
    let text = |line: &str| line.splitn(6, ' ').last().unwrap().to_owned();
    (error, fs::read_to_string(log).unwrap().lines().map(text).collect())
}

#[test]
fn every_step_is_a_range() {
    require!(HSA_RUNTIME);
    let (out, machine) = (split(&libfat(), &[]), machine(&[GFX900]));
    let mut load = load(&machine, out.path().join("libfat.so"));
    let (_, ranges) = traced(load.args(["--key", "libfat.so#1"]), 0);
    let steps: Vec<_> = ranges.iter().map(|it| it.split(' ').nth(1).unwrap()).collect();
    assert_eq!(steps, ["resolve", "read", "decode", "load", "HSA", "freeze"]);
    assert_eq!(ranges[4..], ["kpack HSA load libfat.so#1", "kpack freeze libfat.so#1"]);
}

#[test]
fn mislabelled_or_damaged_code_never_reaches_the_runtime() {
    require!(HSA_RUNTIME);
    let sound = fixture(0, "gfx90a:xnack-");
    let patched = |at: usize, byte: u8| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let table = u64::from_le_bytes(*sound[40..].first_chunk().unwrap()) as usize;
    let mut symbols = section(&sound, ".symtab").step_by(24);
    let descriptor = symbols.find(|&at| sound[at + 4] & 15 == 1 && sound[at + 16] == 64).unwrap();
    let (dir, machine) = (scratch(), machine(&[GFX90A]));
    for (number, (bytes, cause)) in [
        (fixture(0, "gfx1030"), "is for gfx1030, which this GPU cannot run"),
        (fixture(0, "gfx90a:xnack+"), "is for gfx90a:xnack+, which this GPU cannot run"),
        (b"text".to_vec(), "not an AMDGPU code object"),
        (sound[..sound.len() - 1].to_vec(), "bad section headers"),
        // The index of the sections' names; then the second section's size, link and name.
        (patched(63, 1), "bad section headers"),
        (patched(table + 64 + 36, 1), "bad section headers"),
        (patched(table + 64 + 41, 1), "bad section headers"),
        (patched(table + 64 + 2, 1), "bad section headers"),
        // The type of the last section, which holds the symbols' names.
        (patched(sound.len() - 60, 1), "bad symbol"),
        // The descriptor's symbol: its name, its section and its address.
        (patched(descriptor + 2, 1), "bad symbol"),
        (patched(descriptor + 7, 1), "bad symbol"),
        (patched(descriptor + 12, 1), "bad symbol"),
    ]
    .into_iter()
    .enumerate()
    {
        let archive = dir.path().join(format!("{number}.kpack"));
        write_archive(&archive, &[("k#0", "gfx90a", &bytes)]);
        let (error, ranges) = traced(&mut load(&machine, &archive), 1);
        assert_mentions(&error, &[archive.to_str().unwrap(), "k#0", cause]);
        assert!(!ranges.is_empty() && !ranges.iter().any(|it| it.contains("HSA")), "{ranges:?}");
    }
}

#[test]
fn relocations_outside_the_image_or_the_symbols_are_refused() {
    require!(LLVM);
    let sound = pointers("gfx900", 5);
    let table = section(&sound, ".rela.dyn");
    for at in [table.start + 4, table.start + 14] {
        let mut damaged = sound.clone();
        damaged[at] = 1;
        assert_mentions(&Code::new("p", damaged).unwrap_err().to_string(), &["bad relocation"]);
    }
    assert_eq!(Code::new("p", sound).unwrap().kernels(), ["gather", "rotate"]);
}

#[test]
fn externals_are_asked_for_by_name_and_an_old_runtime_is_explained() {
    require!(HSA_RUNTIME, LLVM);
    let (dir, machine) = (scratch(), machine(&[GFX900]));
    let object = dir.path().join("object");
    let defines = ["--define", "outside=0x1000", "--define", "elsewhere=4096"];
    put(&object, pointers("gfx900", 5));
    let error = load(&machine, &object).args(&defines[..2]).fails_with(1);
    assert_mentions(&error, &["elsewhere has no address"]);
    assert_mentions(&load(&machine, &object).args(defines).succeeds(), &["with 2 kernels"]);

    // Neither ROCr 5.2 nor 6.3 takes a generic target.
    put(&object, pointers("gfx9-generic", 6));
    let error = load(&machine, &object).args(defines).fails_with(1);
    assert_mentions(&error, &["HSA_STATUS_ERROR_INVALID_", "too old", "6 for gfx9-generic"]);
}

#[test]
fn a_stripped_object_is_explained() {
    require!(HSA_RUNTIME, LLVM);
    let (dir, machine) = (scratch(), machine(&[GFX900]));
    let object = dir.path().join("object");
    put(&object, fixture(0, "gfx900"));
    tool("llvm-strip").arg(&object).succeeds();
    assert_mentions(&load(&machine, &object).fails_with(1), &["saxpy", "stripped"]);
}

/// Reads device memory, which on the stand-in is this process's.
fn peek<T: Copy>(address: u64) -> T {
    // SAFETY: the callers read within an executable that is still frozen.
    unsafe { std::ptr::with_exposed_provenance::<T>(address as usize).read_unaligned() }
}

#[test]
fn frozen_addresses_lead_to_the_relocated_image() {
    require!(HSA_RUNTIME, LLVM);
    let Some(file) = on_machine(&[GFX900], || pointers("gfx900", 5)) else { return };
    let runtime = Runtime::start().unwrap();
    let [gpu] = &runtime.gpus().unwrap()[..] else { panic!("one GPU") };
    assert_eq!(gpu.isas()[0], "amdgcn-amd-amdhsa--gfx900:xnack-");
    let code = Code::new("pointers", file).unwrap();
    let frozen = gpu.load_with_externals(&code, &EXTERNALS).unwrap().freeze().unwrap();

    let object = CodeObject::parse(code.bytes()).unwrap();
    for stated in object.metadata().unwrap().kernels() {
        let kernel = frozen.kernel(stated.name).unwrap();
        assert_eq!(frozen.kernel(stated.symbol).unwrap(), kernel);
        let sizes = [stated.group_size, stated.private_size, stated.kernarg_size];
        assert_eq!([kernel.group_size, kernel.private_size, kernel.kernarg_size], sizes);
        assert_eq!(peek::<[u32; 3]>(kernel.address), sizes);
        assert!(kernel.kernarg_alignment >= stated.kernarg_alignment);
    }
    assert_eq!(frozen.kernel("rotate").unwrap().group_size, 256);
    let table: [u64; 6] = peek(frozen.variable_address("pointers").unwrap());
    assert_eq!([peek::<i32>(table[0]), peek(table[1])], [6, 3]);
    assert_eq!([table[3], table[5]], [EXTERNALS[0].1 + 12, EXTERNALS[1].1]);

    assert_eq!(
        frozen.kernel("exported").unwrap_err().to_string(),
        "pointers has no kernel exported"
    );
    assert_eq!(frozen.variable_address("gather.kd").unwrap_err().kind(), ErrorKind::KernelNotFound);
    assert_eq!(frozen.kernel("a\0b").unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn the_best_entry_is_chosen_and_threads_share_the_runtime() {
    require!(HSA_RUNTIME);
    let Some(best) = on_machine(&[GFX900, GFX90A], || fixture(0, "gfx900")) else { return };
    let dir = scratch();
    let path = dir.path().join("a.kpack");
    let other = fixture(1, "gfx900");
    let labels = ["gfx9-generic:xnack-", "gfx900", "gfx900:xnack+"];
    let mut entries = labels.map(|target| ("k", target, &other[..])).to_vec();
    entries.insert(2, ("k", "gfx900:xnack-", &best));
    write_archive(&path, &entries);
    let archive = Archive::open(&path).unwrap();
    kpack_host::ops::split(&libfat(), &dir.path().join("out"), &Default::default()).unwrap();
    let binary = SplitBinary::open(dir.path().join("out/libfat.so")).unwrap();

    // Dropping a second user must leave the runtime up.
    let runtime = Runtime::start().unwrap();
    drop(Runtime::start().unwrap());
    let gpus = runtime.gpus().unwrap();
    let code = Code::from_archive(&archive, "k", &gpus[0]).unwrap();
    assert!(code.bytes() == best);
    let kind = |key| Code::from_archive(&archive, key, &gpus[1]).unwrap_err().kind();
    assert_eq!([kind("k"), kind("x")], [ErrorKind::TargetNotFound, ErrorKind::KernelNotFound]);
    assert_eq!(gpus[1].load(&code).unwrap_err().kind(), ErrorKind::TargetNotFound);

    assert!(binary.indices().eq(0..3));
    let freeze = &|gpu: &kpack_host::hsa::Gpu<'_>, index| {
        let code = binary.code(index, gpu).unwrap();
        let frozen = gpu.load(&code).unwrap().freeze().unwrap();
        assert_ne!(frozen.kernel(code.kernels()[0]).unwrap().address, 0);
    };
    thread::scope(|scope| {
        for gpu in &gpus {
            (0..3).for_each(|index| drop(scope.spawn(move || freeze(gpu, index))));
        }
    });
}
