//! Split binaries on HIP runtimes that know nothing of archives, beside their fat twins.

/// Makes a test for each runtime out of each of these functions, which take a `Hip`.
macro_rules! on_both_runtimes {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use kpack_tests::catalog::{HIP_5, HIP_6, LLVM};
            use kpack_tests::real_hip::Hip;
            use kpack_tests::require;

            #[test]
            fn hip_5() {
                require!(LLVM, HIP_5);
                super::$test(Hip::V5);
            }

            #[test]
            fn hip_6() {
                require!(LLVM, HIP_6);
                super::$test(Hip::V6);
            }
        }
    )+};
}

mod attaching;
mod case;
mod diagnosis;
mod exports;
mod failures;
mod gpus;
mod headers;
mod installing;
mod launches;
mod laziness;
mod linking;
mod objects;
mod operators;
mod other_builds;
mod packaging;
mod real_libraries;
mod slimming;
mod stripping;
mod variables;
