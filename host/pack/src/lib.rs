//! kpack's operations, and the steps that they share. Programs use `kpack-host`, which re-exports
//! the public part.

mod any_hip;
mod bundle_stamp;
pub mod flags;
mod guard;
mod hip_runtime;
mod json;
mod kernel_names;
mod key;
mod mirror;
mod names;
mod note;
pub mod ops;
mod plan;
mod pruning;
mod records;
mod rewriting;
pub mod scan;
mod slimming;
mod splitting;
mod stripping;
mod targets;
mod text_file;
mod wheel_file;
mod writer;

pub use hip_runtime::HipRuntime;
pub use scan::contents;
pub use writer::{ArchiveWriter, WriteOptions};
