//! Split binaries on HIP runtimes that know nothing of archives, beside their fat twins.

/// Makes a test for each runtime out of each of these functions, which take a `Hip`.
macro_rules! on_each_runtime {
    ($($test:ident),+ $(,)?) => {
        on_runtimes!([hip_5_2, hip_5_7, hip_6_3, hip_6_4, hip_7_2], $($test),+);
    };
}

/// The same for some of the runtimes. A comment says why not for the others.
macro_rules! on_runtimes {
    ($runtimes:tt, $($test:ident),+ $(,)?) => {
        $(on_runtimes!(@module $test $runtimes);)+
    };
    (@module $test:ident [$($runtime:ident),+]) => {
        mod $test {$(
            #[test]
            fn $runtime() {
                let hip = runtime!($runtime);
                kpack_tests::require!(kpack_tests::catalog::LLVM, hip.tool());
                super::$test(hip);
            }
        )+}
    };
}

/// The runtime that a test is named after.
macro_rules! runtime {
    (hip_5_2) => {
        kpack_tests::real_hip::Hip::V5
    };
    (hip_5_7) => {
        kpack_tests::real_hip::Hip::V5_7
    };
    (hip_6_3) => {
        kpack_tests::real_hip::Hip::V6
    };
    (hip_6_4) => {
        kpack_tests::real_hip::Hip::V6_4
    };
    (hip_7_2) => {
        kpack_tests::real_hip::Hip::V7_2
    };
}

mod attaching;
mod case;
mod databases;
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
mod parity;
mod real_libraries;
mod refusals;
mod slimming;
mod stripping;
mod upgrades;
mod variables;
