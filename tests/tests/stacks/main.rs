//! Whole ROCm installs from Debian: slimmed, they do what their originals do, and `check` agrees
//! with what happens when they run.

/// `require!` for the stacks that only `cargo xtask test --stacks` runs.
macro_rules! require_larger {
    ($($tool:expr),+) => {
        if kpack_tests::tools::must_skip_stacks(env!("CARGO_CRATE_NAME")) {
            return;
        }
        kpack_tests::require!($($tool),+);
    };
}

mod agreement;
mod databases;
mod images;
mod recipes;
mod slimming;
