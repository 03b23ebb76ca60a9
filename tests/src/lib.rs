//! What the end-to-end suites and `cargo xtask` share.

#![allow(clippy::print_stdout, clippy::print_stderr, clippy::disallowed_methods)]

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
pub mod image;
pub mod libfat;
pub mod no_heap;
pub mod notes;
pub mod packets;
pub mod pages;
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
