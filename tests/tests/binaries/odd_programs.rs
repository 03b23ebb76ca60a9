//! Binaries that real toolchains write, and that differ from the usual HIP program.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{kpack_in, listed};
use kpack_tests::elf::structure::{BUNDLES, WRAPPERS, find_section, section};
use kpack_tests::elf::{DEVICE, run_on, split, synthetic, unbundle};
use kpack_tests::files::put;
use kpack_tests::hip::{self, Clang, KERNELS};
use kpack_tests::libfat::libfat;
use kpack_tests::product::scratch;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;

/// The program `dir/in/app`, with one bundle that has an entry for each ID. Its code is the ID.
fn program_with_ids(dir: &Path, ids: &[&str]) -> PathBuf {
    let mut table = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    table.extend((ids.len() as u64).to_le_bytes());
    let mut offset = 4096;
    for id in ids {
        table.extend(
            [offset, id.len(), id.len()].map(|field| (field as u64).to_le_bytes()).concat(),
        );
        table.extend(id.as_bytes());
        offset += id.len();
    }
    table.resize(4096, 0);
    table.extend(ids.concat().as_bytes());
    fs::create_dir_all(dir.join("in")).unwrap();
    synthetic(dir, &table, 4096, &[0]).build(dir.join("in/app")).unwrap()
}

/// Splits the tree `in` beside an ordinary library, and returns all that the command printed.
fn split_tree(dir: &Path) -> String {
    put(dir.join("in/libfat.so"), fs::read(libfat()).unwrap());
    let output = kpack_in(dir, "split in -o out --name g").exits_with(0);
    assert!(!is_copied(dir, "libfat.so"));
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn is_copied(dir: &Path, name: &str) -> bool {
    let [before, after] = ["in", "out"].map(|tree| fs::read(dir.join(tree).join(name)).unwrap());
    before == after
}

#[test]
fn every_form_of_bundle_id_is_listed_split_and_loaded() {
    require!(LLVM);
    let forms = [
        ("hcc-amdgcn--amdhsa-gfx803", "gfx803"),
        ("hip-amdgcn-amd-amdhsa-gfx900", "gfx900"),
        ("hip-amdgcn-amd-amdhsa-gfx90a:xnack-", "gfx90a:xnack-"),
        ("hipv4-amdgcn-amd-amdhsa-unknown-gfx942", "gfx942"),
        ("hipv4-amdgcn-amd-amdhsa--gfx950", "gfx950"),
    ];
    let dir = scratch();
    let fat = program_with_ids(dir.path(), &forms.map(|(id, _)| id));
    let targets = Vec::from_iter(listed(&fat).into_iter().map(|(_, target, _)| target));
    assert_eq!(targets, forms.map(|(_, target)| target));
    let split = split(&fat);
    for (id, target) in forms {
        let (_, objects) = run_on(&split.path, target);
        assert_eq!(fs::read_to_string(objects.path().join("0")).unwrap(), id);
    }
}

#[test]
fn wrappers_with_address_sanitizers_red_zones_split() {
    require!(LLVM);
    let dir = scratch();
    let host = hip::compile_program(dir.path()).unwrap();
    // GCC's runtime serves Clang's checks, and comes with the C compiler.
    let runtime = tool("cc").arg("-print-file-name=libasan.so").succeeds();
    // A plain unit leaves the next instrumented one to be aligned.
    for (sanitized, size) in [([true; 3], 192), ([false, true, false], 120)] {
        let compile = |(name, is_sanitized)| {
            let flags = ["-Xarch_host", "-fsanitize=address"];
            let flags = if is_sanitized { &flags[..] } else { &[] };
            Clang::kernel(name, &[DEVICE]).flags(flags).build(dir.path().join(name)).unwrap()
        };
        let units = Vec::from_iter(KERNELS.into_iter().zip(sanitized).map(compile));
        let link = Clang::link([runtime.trim()]).flags(&units).flags(&host);
        let fat = link.build(dir.path().join("app")).unwrap();
        assert_eq!(section(&fs::read(&fat).unwrap(), WRAPPERS).len(), size);

        let split = split(&fat);
        let objects = scratch();
        let library = kpack_tests::product::build_dir().join("librocm_kpack.so");
        let mut run = hip::on_device(&split.path, &library, DEVICE, objects.path());
        run.env("ASAN_OPTIONS", "detect_leaks=0").succeeds();
        for (kernel, unit) in KERNELS.iter().zip(&units) {
            assert!(fs::read(objects.path().join(kernel)).unwrap() == unbundle(unit, DEVICE));
        }
        let checked = kpack_in(split.path.parent().unwrap(), "check .").succeeds();
        assert_mentions(&checked, &["3 wrappers"]);
    }
}

#[test]
fn a_wrapper_that_was_zeroed_is_not_taken_for_a_red_zone() {
    for wrapper in 0..3 {
        let dir = scratch();
        let mut bytes = fs::read(libfat()).unwrap();
        let start = section(&bytes, WRAPPERS).start + wrapper * 24;
        bytes[start..start + 24].fill(0);
        put(dir.path().join("lib.so"), bytes);
        let error = kpack_in(dir.path(), "split lib.so -o out").fails_with(1);
        assert_mentions(&error, &[&format!("wrapper {wrapper}: unknown magic")]);
    }
}

#[test]
fn a_host_only_program_with_a_bundle_and_no_wrapper_is_copied_with_a_note() {
    require!(LLVM);
    let scratch = scratch();
    let dir = scratch.path();
    let unit = Clang::kernel("saxpy", &[DEVICE]).flags(["-fgpu-rdc"]);
    unit.build(dir.join("saxpy.o")).unwrap();
    tool("llvm-ar").args(["rc", "libk.a", "saxpy.o"]).current_dir(dir).succeeds();
    put(dir.join("main.c"), "int main(void) { return 0; }");
    let main = Clang::compile(dir.join("main.c")).build(dir.join("main.o")).unwrap();
    let flags = ["-fgpu-rdc", "--hip-link", "-no-hip-rt", "-nogpulib", "--offload-arch=gfx1100"];
    fs::create_dir(dir.join("in")).unwrap();
    let app = Clang::link([main, dir.join("libk.a")]).flags(flags).build(dir.join("in/app"));
    let bytes = fs::read(app.unwrap()).unwrap();
    assert!(find_section(&bytes, BUNDLES).is_some() && find_section(&bytes, WRAPPERS).is_none());

    assert_mentions(&split_tree(dir), &["app", "copied whole", "never gives to HIP"]);
    assert!(is_copied(dir, "app"));
}

const SPIRV: &str = "hip-spirv64-amd-amdhsa--amdgcnspirv";

#[test]
fn a_binary_with_only_spirv_stays_fat() {
    require!(LLVM);
    for id in [SPIRV, "hip-spirv64-amd-amdhsa-unknown-amdgcnspirv"] {
        let dir = scratch();
        program_with_ids(dir.path(), &[id]);
        assert_mentions(&split_tree(dir.path()), &["app", "copied whole", "only SPIR-V"]);
        assert!(is_copied(dir.path(), "app"));
    }
}

#[test]
fn a_binary_with_spirv_and_gpu_code_is_split_with_a_note() {
    require!(LLVM);
    const NATIVE: &str = "hipv4-amdgcn-amd-amdhsa--gfx1100";
    let dir = scratch();
    program_with_ids(dir.path(), &[NATIVE, SPIRV]);
    assert_mentions(&split_tree(dir.path()), &["app", "SPIR-V", "fallback"]);
    for (target, code) in [(DEVICE, NATIVE), ("amdgcnspirv", SPIRV)] {
        let (_, objects) = run_on(&dir.path().join("out/app"), target);
        assert_eq!(fs::read_to_string(objects.path().join("0")).unwrap(), code);
    }
}
