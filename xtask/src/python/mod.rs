//! The generated files of the Python package.

pub mod keywords;
pub mod reports;

const HEADER: &str = "# Written by `cargo xtask bindings` from the Rust types. Do not edit.\n";
