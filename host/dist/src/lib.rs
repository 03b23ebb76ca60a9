//! The forms in which ROCm is distributed: the artifacts of a sharded build, and split wheels.
//!
//! Programs use `kpack-host`, which re-exports these operations in `ops`.

mod artifacts;
mod text_file;
mod wheel;

pub use artifacts::*;
pub use wheel::*;
