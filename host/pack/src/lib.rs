//! kpack's operations, and the steps that they share. Programs use `kpack-host`, which re-exports
//! the public part. The other modules are open only for `kpack-dist`, which runs the same steps.

pub mod any_hip;
mod bundle_stamp;
#[expect(missing_docs, missing_debug_implementations)]
pub mod change;
mod databases;
mod debug_sample;
mod filter;
pub mod flags;
mod image;
mod kernel_names;
mod kernel_sizes;
pub mod ops;
mod outlook;
#[expect(missing_docs, missing_debug_implementations)]
pub mod rewriting;
#[expect(missing_docs, missing_debug_implementations)]
pub mod splitting;
mod stripping;
#[expect(missing_docs, missing_debug_implementations)]
pub mod wheel_file;
mod writer;

pub use writer::{ArchiveWriter, WriteOptions, text_map};
