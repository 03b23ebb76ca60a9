//! The system-call boundary: what differs between operating systems.

mod lock;
mod maps;
mod unix;

pub(crate) use lock::ForkSafeMutex;
pub use maps::binary_containing;
pub(crate) use unix::*;
