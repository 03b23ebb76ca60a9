//! What the end-to-end suites and `cargo xtask` share.

pub mod capi;
pub mod catalog;
pub mod code_objects;
pub mod driver;
pub mod fixtures;
pub mod hip;
pub mod notes;
pub mod peer;
pub mod product;
pub mod run;
pub mod tools;
