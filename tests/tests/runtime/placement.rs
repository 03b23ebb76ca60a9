//! Our placed image against the one that AMD's HSA runtime makes, on the stand-in driver.

use std::fs;
use std::process::Command;

use kpack_core::code_object::{CodeObject, Error, Location};
use kpack_core::target::Target;
use kpack_tests::catalog::{HIP_6, HSA_RUNTIME, LLVM, ROCRAND};
use kpack_tests::code_objects::relocation::{ABS32, ABS32_HI, ABS32_LO};
use kpack_tests::code_objects::{EXTERNALS, Embedded, pointers, resolve, retype_abs64};
use kpack_tests::driver::{Gpu, Machine, dump_image};
use kpack_tests::product::{asset, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::tool;

const GFX900: u32 = 90000;

fn gfx900() -> Machine {
    Machine::new(&[Gpu::discrete(GFX900)])
}

/// Has the runtime load `file`. The image goes to `image` in the machine's folder.
fn runtime(machine: &Machine, gpu: usize, file: &[u8], externals: &[(&str, u64)]) -> Command {
    fs::write(machine.topology().join("object"), file).unwrap();
    let mut command = machine.command(dump_image());
    command.current_dir(machine.topology()).args(["object", "image", &gpu.to_string()]);
    command.args(externals.iter().map(|(name, address)| format!("{name}={address}")));
    command
}

/// Compares the images and the kernels' addresses, and returns how many kernels there are.
#[track_caller]
fn compare(machine: &Machine, gpu: usize, file: &[u8]) -> usize {
    let object = CodeObject::parse(file).unwrap();
    let symbols: Vec<_> = object.metadata().unwrap().kernels().map(|it| it.symbol).collect();
    let printed = runtime(machine, gpu, file, &EXTERNALS).args(&symbols).succeeds();
    let mut lines = printed.lines();
    let isa = Target::parse(lines.next().unwrap()).unwrap();
    let mut addresses = lines.map(|line| line.parse::<u64>().unwrap());
    let base = addresses.next().unwrap();

    let theirs = fs::read(machine.topology().join("image")).unwrap();
    let mut dirty = vec![0xa5; theirs.len() + 1];
    let ours = object.place(&isa, base, &mut dirty, resolve).unwrap();
    assert_eq!(ours.len(), theirs.len());
    assert_eq!(ours.iter().zip(&theirs).position(|(a, b)| a != b), None, "the first difference");

    let descriptors = symbols.iter().map(|name| base + object.descriptor(name).unwrap().offset);
    assert_eq!(descriptors.collect::<Vec<_>>(), addresses.collect::<Vec<_>>());
    symbols.len()
}

/// Checks with llvm-readelf that `pointers.cl` has what the comparison is meant to cover.
#[track_caller]
fn assert_relocations(file: &[u8], kind: &str) {
    let dir = scratch();
    fs::write(dir.path().join("object"), file).unwrap();
    let listed =
        tool("llvm-readelf").current_dir(&dir).args(["-rS", "--dyn-syms", "object"]).succeeds();
    let has = |words: &[&str]| {
        let on = |line: &str| words.iter().all(|word| line.split(' ').any(|it| it == *word));
        assert!(listed.lines().any(on), "no line has {words:?}:\n{listed}");
    };
    has(&["R_AMDGPU_RELATIVE64"]);
    has(&[kind, "exported", "+", "8"]);
    has(&[kind, "outside", "+", "c"]);
    has(&[kind, "outside", "-", "14"]);
    has(&["UND", "outside"]);
    has(&[".bss", "NOBITS"]);
}

#[test]
fn relocations_externals_and_bss() {
    require!(HSA_RUNTIME, LLVM);
    for version in [4, 5] {
        let file = pointers("gfx900", version);
        assert_relocations(&file, "R_AMDGPU_ABS64");
        assert_eq!(compare(&gfx900(), 0, &file), 2);
    }
}

#[test]
fn halves_of_addresses() {
    require!(HSA_RUNTIME, LLVM);
    let linked = pointers("gfx900", 5);
    for (kind, name) in [(ABS32_LO, "R_AMDGPU_ABS32_LO"), (ABS32_HI, "R_AMDGPU_ABS32_HI")] {
        let file = retype_abs64(&linked, kind);
        assert_relocations(&file, name);
        assert_eq!(compare(&gfx900(), 0, &file), 2);
    }
}

#[test]
fn truncated_addresses_on_a_newer_runtime() {
    // ROCr 5.2.3 refuses ABS32.
    require!(HSA_RUNTIME, HIP_6, LLVM);
    let file = retype_abs64(&pointers("gfx900", 5), ABS32);
    assert_relocations(&file, "R_AMDGPU_ABS32");
    assert_eq!(compare(&gfx900().with_rocr_6(), 0, &file), 2);
}

#[test]
fn version_6_on_a_newer_runtime() {
    require!(HSA_RUNTIME, HIP_6, LLVM);
    let machine =
        Machine::new(&[Gpu::discrete(110000), Gpu::discrete(90402).with_sramecc()]).with_rocr_6();
    for (gpu, target) in ["gfx1100", "gfx942:sramecc+"].into_iter().enumerate() {
        let file = pointers(target, 6);
        assert_relocations(&file, "R_AMDGPU_ABS64");
        assert_eq!(compare(&machine, gpu, &file), 2);
    }
}

#[test]
fn committed_fixtures_on_each_of_several_gpus() {
    require!(HSA_RUNTIME);
    let machine = Machine::new(&[GFX900, 90010, 100300].map(Gpu::discrete));
    let objects = Embedded::list(&asset("hip/libfat.so")).unwrap();
    for (gpu, target) in ["gfx900", "gfx90a:xnack-", "gfx1030"].into_iter().enumerate() {
        let own = objects.iter().filter(|object| object.target == target);
        assert_eq!(own.map(|it| compare(&machine, gpu, &it.read().unwrap())).sum::<usize>(), 3);
    }
}

#[test]
fn an_apu() {
    require!(HSA_RUNTIME, LLVM);
    assert_eq!(compare(&Machine::new(&[Gpu::apu(90012)]), 0, &pointers("gfx90c", 5)), 2);
}

#[test]
fn rocrand() {
    require!(HSA_RUNTIME, ROCRAND);
    let objects = Embedded::list(&ROCRAND.path()).unwrap();
    let object = objects.iter().find(|object| object.target.starts_with("gfx900")).unwrap();
    let file = object.read().unwrap();
    // Its compiler left LDS variables as undefined symbols. Nothing refers to them.
    let symbols = CodeObject::parse(&file).unwrap().symbols();
    assert_eq!(symbols.filter(|it| it.unwrap().location == Location::External).count(), 39);
    assert!(compare(&gfx900(), 0, &file) > 10);
}

#[test]
fn both_refuse_a_missing_external_and_another_gpu() {
    require!(HSA_RUNTIME, LLVM);
    let (machine, gpu) = (gfx900(), Target::parse("gfx900:xnack-").unwrap());
    let mut buffer = vec![0; 1 << 16];

    let file = pointers("gfx900", 5);
    assert!(runtime(&machine, 0, &file, &EXTERNALS[..1]).fails_with(1).contains("status 0x1015"));
    let only_outside = |name: &str| resolve(name).filter(|_| name == "outside");
    let placed = CodeObject::parse(&file).unwrap().place(&gpu, 0, &mut buffer, only_outside);
    assert_eq!(placed, Err(Error::UnresolvedSymbol("elsewhere")));

    for target in ["gfx906", "gfx900:xnack+"] {
        let file = pointers(target, 5);
        assert!(runtime(&machine, 0, &file, &EXTERNALS).fails_with(1).contains("status 0x100d"));
        let object = CodeObject::parse(&file).unwrap();
        let placed = object.place(&gpu, 0, &mut buffer, resolve);
        assert_eq!(placed, Err(Error::WrongGpu(object.identity())));
    }
}

#[test]
fn other_programs_see_the_topology_and_the_device() {
    let machine = gfx900();
    for topology in ["/sys/class/kfd/kfd/topology", "/sys/devices/virtual/kfd/kfd/topology"] {
        assert_eq!(machine.command("ls").arg(format!("{topology}/nodes")).succeeds(), "0\n1\n");
        let read = machine.command("cat").arg(format!("{topology}/nodes/1/properties")).succeeds();
        assert!(read.contains("gfx_target_version 90000\n"), "{read}");
    }
    machine.command("test").args(["-c", "/dev/kfd", "-a", "-w", "/dev/kfd"]).succeeds();
}
