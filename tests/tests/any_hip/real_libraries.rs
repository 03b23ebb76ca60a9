//! Debian's libraries, split, launch on Debian's HIP what the originals do.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::catalog::{HIP_5, LLVM, ROCRAND, ROCSPARSE};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::Run;

use crate::case::{Case, GFX900, GFX1030};
use crate::objects::{Object, ROCRAND_CALLS, ROCSPARSE_CALLS};

/// Takes the steps on two kinds of GPU, where at least `kernels` different ones must be launched.
fn compare(library: &Path, calls: &Object, steps: &str, kernels: usize) {
    let mut case = Case::new(Hip::V5);
    let name = library.file_name().unwrap().to_str().unwrap();
    fs::create_dir(case.path("fat")).unwrap();
    symlink(library, case.path("fat").join(name)).unwrap();
    case.kpack("split --any-hip -o split").arg(library).succeeds();
    case.link("calls.so", &[calls], &["-shared", library.to_str().unwrap()]);

    for gpu in [GFX900, GFX1030] {
        case.gpus = vec![gpu];
        // The twin that is opened first answers to the soname that `calls.so` needs.
        let outcome = case.compare(&format!("../run open=./{name} open=../calls.so {steps}"));
        assert!(outcome.results.iter().all(|&result| result == 0), "{outcome:#?}");
        let mut launched = outcome.kernels();
        launched.sort_unstable();
        launched.dedup();
        assert!(launched.len() >= kernels, "{launched:#?}");
    }
}

#[test]
fn rocrand() {
    require!(LLVM, HIP_5, ROCRAND);
    // XORWOW, MRG32k3a and Philox.
    compare(&ROCRAND.path(), &ROCRAND_CALLS, "generate=401 generate=402 generate=404", 6);
}

#[test]
fn rocsparse() {
    require!(LLVM, HIP_5, ROCSPARSE);
    compare(&ROCSPARSE.path(), &ROCSPARSE_CALLS, "create_handle use_three_modules", 4);
}
