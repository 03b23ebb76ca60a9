//! The system-call boundary: what differs between operating systems.

mod lock;
mod maps;
mod unix;
#[cfg(feature = "pack")]
mod unix_tree;

pub(crate) use lock::ForkSafeMutex;
pub use maps::binary_containing;
pub(crate) use unix::*;
#[cfg(feature = "pack")]
pub(crate) use unix_tree::*;
