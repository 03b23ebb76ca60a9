//! The system-call boundary: what differs between operating systems.

#[cfg(all(feature = "trace", target_os = "linux"))]
pub(crate) mod kfd;
mod lock;
mod maps;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod signals;
mod unix;
#[cfg(feature = "pack")]
mod unix_tree;

pub(crate) use lock::ForkSafeMutex;
pub use maps::binary_containing;
pub(crate) use unix::*;
#[cfg(feature = "pack")]
pub(crate) use unix_tree::*;
