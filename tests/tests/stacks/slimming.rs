//! `slim` on a whole install, for the GPU that then runs it.

use kpack_tests::catalog::{GGUF, HIP_7_2, STACK_5_7, STACK_6_4};
use kpack_tests::product::kpack;
use kpack_tests::require;
use kpack_tests::tools::{Tool, must_skip_stacks};

use crate::stack::Client::{Llama, Rocblas};
use crate::stack::{Client, Stack};

/// `require!` for the stacks that only `cargo xtask test --stacks` runs.
macro_rules! require_larger {
    ($($tool:expr),+) => {
        if must_skip_stacks(env!("CARGO_CRATE_NAME")) {
            return;
        }
        require!($($tool),+);
    };
}

fn slim_for_gfx1100(install: &Tool, clients: &[Client]) {
    Stack::on_gfx1100(install).assert_survives_slim(kpack(), "--target gfx1100", clients);
}

fn pack_for_gfx1100(install: &Tool, clients: &[Client]) {
    Stack::on_gfx1100(install).assert_survives_slim(kpack(), "--target gfx1100 --pack", clients);
}

/// The owner names the GPU that they have. `slim` sees neither the machine nor the variable.
fn slim_for_gfx1103(install: &Tool, clients: &[Client]) {
    let mut kpack = kpack();
    kpack.env_remove("HSA_OVERRIDE_GFX_VERSION");
    Stack::on_overridden_gfx1103(install).assert_survives_slim(kpack, "--target gfx1103", clients);
}

fn slim_for_native_gfx1103(install: &Tool, clients: &[Client]) {
    let stack = Stack::on_overridden_gfx1103(install);
    stack.assert_survives_slim(stack.kpack_on_machine(), "--target native", clients);
}

#[test]
fn rocblas_7_2_slimmed() {
    require!(HIP_7_2);
    slim_for_gfx1100(&HIP_7_2, &[Rocblas]);
}

#[test]
fn rocblas_7_2_packed() {
    require!(HIP_7_2);
    pack_for_gfx1100(&HIP_7_2, &[Rocblas]);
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

#[test]
fn rocblas_and_llama_6_4_slimmed() {
    require_larger!(STACK_6_4, GGUF);
    slim_for_gfx1100(&STACK_6_4, &[Rocblas, Llama]);
}

#[test]
fn rocblas_and_llama_6_4_packed() {
    require_larger!(STACK_6_4, GGUF);
    pack_for_gfx1100(&STACK_6_4, &[Rocblas, Llama]);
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
fn rocblas_5_7_slimmed() {
    require_larger!(STACK_5_7);
    slim_for_gfx1100(&STACK_5_7, &[Rocblas]);
}

#[test]
fn rocblas_5_7_packed() {
    require_larger!(STACK_5_7);
    pack_for_gfx1100(&STACK_5_7, &[Rocblas]);
}

/// rocBLAS takes the last library with its name anywhere in the path for itself.
#[test]
fn rocblas_7_2_with_archives_that_are_named_after_it() {
    require!(HIP_7_2);
    let line = "split --target gfx1100 --any-hip --name rocblas --archive-dir usr/lib/rocblas-code";
    Stack::on_gfx1100(&HIP_7_2).assert_survives(kpack(), line, &[Rocblas]);
}

#[test]
fn rocblas_and_llama_6_4_with_archives_that_are_named_after_it() {
    require_larger!(STACK_6_4, GGUF);
    let line =
        "split --target gfx1100 --any-hip --name rocblas --archive-dir usr/lib/kpack --keep-going";
    Stack::on_gfx1100(&STACK_6_4).assert_survives(kpack(), line, &[Rocblas, Llama]);
}
