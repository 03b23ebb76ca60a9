//! What kpack's crates share. Programs use `kpack-host`, which re-exports the public part.

pub mod debug_log;
pub mod env;
mod error;
pub mod input;
pub mod output;
pub mod parallel;
pub mod paths;
mod progress;
pub mod ranges;
pub mod rocm;
pub mod sys;
pub mod text;
pub mod topology;

pub use error::{Error, ErrorKind, InFile, Refusal, Result};
pub use progress::Progress;
