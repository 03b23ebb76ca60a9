//! `slim` on a whole install, for the GPU that then runs it.

use std::fs;
use std::process::Command;

use kpack_tests::catalog::{GGUF, HIP_7_2, STACK_5_7, STACK_6_4, STACK_7_2};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::driver::Gpu;
use kpack_tests::product::{build_dir, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::stack::Client::{self, Hipblaslt, Llama, Miopen, Rocblas, RocblasUnderStrain};
use kpack_tests::stack::{Desk, OVERRIDE, database, library};
use kpack_tests::tools::Tool;

/// Writes a smaller copy with `kpack`, and checks that each client does the same there.
#[track_caller]
fn assert_survives(
    install: &Tool,
    desk: &Desk,
    mut kpack: Command,
    line: &str,
    clients: &[Client],
) {
    let folder = scratch();
    let (original, slimmed) =
        (DebianRoot(install.dir()), DebianRoot(folder.path().join("slimmed")));
    kpack.args(line.split(' ')).arg(&original.0).arg("-o").arg(&slimmed.0).succeeds();

    // A plain copy would do the same too.
    let [before, after] =
        [&original, &slimmed].map(|root| fs::read(library(root, "librocblas.so.")).unwrap());
    assert!(
        after.len() < before.len() / 2,
        "rocBLAS went from {} to {}",
        before.len(),
        after.len()
    );
    let is_packed = ["--pack", "--any-hip", "--smallest"].iter().any(|flag| line.contains(flag));
    assert_eq!(memchr::memmem::find(&after, b"libkpack_hip").is_some(), is_packed);
    let files = fs::read_dir(database(&slimmed, "rocblas")).unwrap().map(|it| it.unwrap().path());
    let helpers = files.filter(|it| it.to_str().unwrap().contains("Kernels.so")).min().unwrap();
    let has_packed_database = fs::read(helpers).unwrap().starts_with(b"KPAK");
    assert_eq!(has_packed_database, is_packed && !line.contains("--keep-databases"));

    for &client in clients {
        let expected = desk.run(&original, client).unwrap();
        assert_eq!(desk.run(&slimmed, client).unwrap(), expected, "{client:?}");
        // Without its database, MIOpen guesses round numbers.
        assert!(client != Miopen || expected.printed.contains("takes 0."), "{expected:?}");
    }
}

fn on_gfx1100(install: &Tool, line: &str, clients: &[Client]) {
    assert_survives(install, &Desk::gfx1100(), kpack(), line, clients);
}

/// A Radeon 780M, whose owner has it pass for a gfx1100.
fn overridden_gfx1103() -> Desk {
    Desk::new(&[Gpu::apu(110003)]).with(OVERRIDE, "11.0.0")
}

/// The owner names the GPU that they have. `slim` sees neither the machine nor the variable.
fn slim_for_gfx1103(install: &Tool, clients: &[Client]) {
    let mut kpack = kpack();
    kpack.env_remove(OVERRIDE);
    assert_survives(install, &overridden_gfx1103(), kpack, "slim --target 780M", clients);
}

fn slim_for_native_gfx1103(install: &Tool, clients: &[Client]) {
    let desk = overridden_gfx1103();
    let kpack = desk.command(&build_dir().join("kpack"));
    assert_survives(install, &desk, kpack, "slim --target native", clients);
}

#[test]
fn rocblas_7_2_packed() {
    require!(HIP_7_2);
    on_gfx1100(&HIP_7_2, "slim --target gfx1100 --pack", &[Rocblas, RocblasUnderStrain]);
}

#[test]
fn rocblas_7_2_on_an_overridden_gfx1103_by_name() {
    require!(HIP_7_2);
    slim_for_gfx1103(&HIP_7_2, &[Rocblas]);
}

#[test]
fn rocblas_7_2_on_an_overridden_gfx1103_as_native() {
    require!(HIP_7_2);
    slim_for_native_gfx1103(&HIP_7_2, &[Rocblas]);
}

/// rocBLAS takes the last library with its name anywhere in the path for itself.
#[test]
fn rocblas_7_2_with_archives_that_are_named_after_it() {
    require!(HIP_7_2);
    let line = "split --target gfx1100 --any-hip --keep-databases --name rocblas --archive-dir usr/lib/rocblas-code";
    on_gfx1100(&HIP_7_2, line, &[Rocblas]);
}

#[test]
fn all_of_7_2_at_its_smallest() {
    require_larger!(STACK_7_2);
    on_gfx1100(&STACK_7_2, "slim --target gfx1100 --smallest", &[RocblasUnderStrain, Hipblaslt]);
}

#[test]
fn miopen_7_2_packed() {
    require_larger!(STACK_7_2);
    let desk = Desk::new(&[Gpu::discrete(90402).with_sramecc().with_compute_units(304)]);
    assert_survives(&STACK_7_2, &desk, kpack(), "slim --target MI300X --pack", &[Miopen]);
}

#[test]
fn rocblas_and_llama_6_4_slimmed() {
    require_larger!(STACK_6_4, GGUF);
    on_gfx1100(&STACK_6_4, "slim --target gfx1100", &[Rocblas, Llama]);
}

#[test]
fn rocblas_and_llama_6_4_at_their_smallest() {
    require_larger!(STACK_6_4, GGUF);
    on_gfx1100(&STACK_6_4, "slim --target gfx1100 --smallest", &[RocblasUnderStrain, Llama]);
}

#[test]
fn rocblas_and_llama_6_4_on_an_overridden_gfx1103_by_name() {
    require_larger!(STACK_6_4, GGUF);
    slim_for_gfx1103(&STACK_6_4, &[Rocblas, Llama]);
}

#[test]
fn rocblas_and_llama_6_4_on_an_overridden_gfx1103_as_native() {
    require_larger!(STACK_6_4, GGUF);
    slim_for_native_gfx1103(&STACK_6_4, &[Rocblas, Llama]);
}

#[test]
fn rocblas_and_llama_6_4_with_archives_that_are_named_after_it() {
    require_larger!(STACK_6_4, GGUF);
    let line =
        "split --target gfx1100 --any-hip --name rocblas --archive-dir usr/lib/kpack --keep-going";
    on_gfx1100(&STACK_6_4, line, &[Rocblas, Llama]);
}

#[test]
fn rocblas_5_7_slimmed() {
    require_larger!(STACK_5_7);
    on_gfx1100(&STACK_5_7, "slim --target gfx1100", &[Rocblas]);
}

#[test]
fn rocblas_5_7_packed() {
    require_larger!(STACK_5_7);
    on_gfx1100(&STACK_5_7, "slim --target gfx1100 --pack", &[RocblasUnderStrain]);
}
