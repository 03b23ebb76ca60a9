//! The items of `kpack-host`, each under every feature that gave it in the release.

#[cfg(any(feature = "cli", feature = "host-default"))]
pub mod cli;
#[cfg(any(feature = "hsa", feature = "cli"))]
pub mod hsa;
#[cfg(any(all(feature = "hsa", any(feature = "pack", feature = "trace")), feature = "cli"))]
pub mod hsa_pack;
#[cfg(any(feature = "pack", feature = "trace", feature = "cli"))]
pub mod pack;
#[cfg(any(feature = "roctx", feature = "cli"))]
pub mod roctx;
pub mod root;
#[cfg(any(feature = "pack", feature = "trace", feature = "cli"))]
pub mod scan;
#[cfg(any(feature = "trace", feature = "cli"))]
pub mod trace;
#[cfg(all(any(feature = "trace", feature = "cli"), target_os = "linux"))]
pub mod trace_capture;
