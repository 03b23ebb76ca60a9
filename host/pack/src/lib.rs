//! kpack's operations. Programs use `kpack-host`, which re-exports the public part.

pub mod any_hip;
pub mod artifacts;
pub mod check;
pub mod hip_runtime;
pub mod mirror;
pub mod scan;
pub mod split;
pub mod targets;
pub mod wheel;
pub mod writer;

pub use split::{SplitOptions, SplitReport, WrittenArchive, split};
pub use targets::normalize_target;
pub use writer::{ArchiveWriter, WriteOptions, write_manifest};
