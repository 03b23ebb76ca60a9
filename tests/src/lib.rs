//! What the end-to-end suites and `cargo xtask` share.

pub mod capi;
pub mod catalog;
pub mod cli;
pub mod code_objects;
pub mod debian_root;
pub mod dense;
pub mod driver;
pub mod elf;
pub mod files;
pub mod fixtures;
pub mod hip;
pub mod libfat;
pub mod no_heap;
pub mod notes;
pub mod packets;
pub mod pe;
pub mod peer;
pub mod product;
pub mod python_package;
pub mod real_hip;
pub mod roctx;
pub mod run;
pub mod stack;
pub mod tensile;
pub mod tools;
pub mod wheel;
