//! A HIP program, once split, hands its runtime exactly the code that clang compiled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kpack_tests::catalog::LLVM;
use kpack_tests::elf::{DEVICE, bundle, run_on, split, synthetic, unbundle};
use kpack_tests::hip::{self, Clang, FIXTURE_TARGETS, KERNELS};
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;

fn link_program(dir: &Path, kernels: &[PathBuf], flags: &[&str]) -> PathBuf {
    let host = hip::compile_program(dir).unwrap();
    Clang::link(kernels.iter().chain(&host)).flags(flags).build(dir.join("app")).unwrap()
}

#[test]
fn the_committed_program_runs_fat_and_split() {
    let (fat, out) = (asset("hip/fat_app"), scratch());
    // It needs the C library that it was linked against, as does the toolchain that built it.
    require!(LLVM);
    assert_eq!(Command::new(&fat).succeeds(), "saxpy: fat\nreduce: fat\nmatmul: fat\n");
    kpack().arg("split").arg(&fat).arg("-o").arg(out.path()).succeeds();
    let (output, _) = run_on(&out.path().join("fat_app"), "amdgcn-amd-amdhsa--gfx1151");
    let skipped =
        "saxpy: index 0, error 13\nreduce: index 1, error 13\nmatmul: index 2, error 13\n";
    assert_eq!(output, skipped);
}

#[test]
fn every_kernel_gets_its_object_on_every_device() {
    require!(LLVM);
    let dir = scratch();
    let units = KERNELS.map(|name| {
        let unit = Clang::kernel(name, &FIXTURE_TARGETS);
        let unit = if name == "reduce" { unit.compressed() } else { unit };
        unit.build(dir.path().join(format!("{name}.o"))).unwrap()
    });
    let split = split(&link_program(dir.path(), &units, &[]));
    for (isa, target) in [
        ("gfx900:xnack-", "gfx900"),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-"),
        ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+"),
        ("gfx1030", "gfx1030"),
        ("gfx1100", "gfx1100"),
    ] {
        let (_, objects) = run_on(&split.path, &format!("amdgcn-amd-amdhsa--{isa}"));
        for (kernel, unit) in KERNELS.iter().zip(&units) {
            let got = fs::read(objects.path().join(kernel)).unwrap();
            assert!(got == unbundle(unit, target), "{kernel} on {isa}");
        }
    }
}

#[test]
fn a_unit_that_lacks_a_target_never_gets_a_later_units_code() {
    require!(LLVM);
    let dir = scratch();
    let targets: [&[&str]; 3] = [&["gfx900"], &["gfx900", "gfx1100"], &["gfx1100"]];
    let compile =
        |(name, targets)| Clang::kernel(name, targets).build(dir.path().join(name)).unwrap();
    let units: Vec<_> = KERNELS.into_iter().zip(targets).map(compile).collect();
    let split = split(&link_program(dir.path(), &units, &[]));
    for device in ["gfx900", "gfx1100"] {
        let (output, objects) = run_on(&split.path, device);
        for (n, kernel) in KERNELS.iter().enumerate() {
            let expected = targets[n].contains(&device).then(|| unbundle(&units[n], device));
            assert!(fs::read(objects.path().join(kernel)).ok() == expected, "{output}");
        }
        assert_eq!(output.matches("error 5\n").count(), 1, "{output}");
    }
}

#[test]
fn relocatable_device_code_is_one_bundle_for_all_units() {
    require!(LLVM);
    let dir = scratch();
    let units = hip::compile_kernels(dir.path(), &[DEVICE], |it| it.flags(["-fgpu-rdc"])).unwrap();
    let flags = ["-fgpu-rdc", "--hip-link", "-no-hip-rt", "-nogpulib", "--offload-arch=gfx1100"];
    let fat = link_program(dir.path(), &units, &flags);
    let split = split(&fat);
    let (output, objects) = run_on(&split.path, DEVICE);
    assert_eq!(output.matches("index 0,").count(), KERNELS.len(), "{output}");
    for kernel in KERNELS {
        assert!(fs::read(objects.path().join(kernel)).unwrap() == unbundle(&fat, DEVICE));
    }
}

#[test]
fn wrappers_may_be_out_of_order_share_a_bundle_or_skip_one() {
    require!(LLVM);
    const LEN: usize = 8192;
    let dir = scratch();
    let (bundles, code): (Vec<_>, Vec<_>) = (0..4).map(|seed| bundle(LEN, seed)).unzip();
    let order = [3, 0, 3, 1, 0];
    let link = synthetic(dir.path(), &bundles.concat(), 4096, &order.map(|n| n * LEN));
    // In a library, the wrappers' relocations name a symbol.
    for kind in ["-pie", "-no-pie", "-Wl,-z,pack-relative-relocs", "-shared"] {
        let split = split(&link.clone().flags([kind]).build(dir.path().join("fat")).unwrap());
        let program = match kind {
            "-shared" => Clang::link([&split.path]).build(dir.path().join("caller")).unwrap(),
            _ => split.path.clone(),
        };
        let (output, objects) = run_on(&program, DEVICE);
        for (wrapper, bundle) in order.into_iter().enumerate() {
            assert!(output.contains(&format!("{wrapper}: index {bundle},")), "{kind}\n{output}");
            assert!(fs::read(objects.path().join(wrapper.to_string())).unwrap() == code[bundle]);
        }
    }
}
