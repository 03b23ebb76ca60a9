//! The system-call boundary: what differs between operating systems.

#[cfg(all(feature = "trace", target_os = "linux"))]
pub(crate) mod kfd;
mod lock;
#[cfg(unix)]
mod maps;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod signals;
#[cfg(unix)]
mod unix;
#[cfg(all(unix, feature = "pack"))]
mod unix_tree;
#[cfg(windows)]
mod windows;
#[cfg(all(windows, feature = "pack"))]
mod windows_tree;

pub(crate) use lock::ForkSafeMutex;
#[cfg(unix)]
pub use maps::binary_containing;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(all(unix, feature = "pack"))]
pub(crate) use unix_tree::*;
#[cfg(windows)]
pub use windows::*;
#[cfg(all(windows, feature = "pack"))]
pub(crate) use windows_tree::*;
