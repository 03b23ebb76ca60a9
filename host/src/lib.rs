//! Split HIP libraries into one archive per GPU, and load them back.

#[cfg(feature = "pack")]
mod binary;
mod error;
mod input;
mod sys;

pub use error::{Error, ErrorKind, Result};
