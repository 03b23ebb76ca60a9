//! Split HIP libraries into one archive per GPU, and load them back.
//!
//! [`Archive`] reads one archive. [`Loader`] follows a split binary's marker as HIP does.
//!
//! | Feature | Adds |
//! |---|---|
//! | `pack` | Writing archives, scanning trees and splitting binaries |
//! | `roctx` | Sending ranges to AMD's profilers |
//! | `trace` | Capturing KFD events, and converting them for Perfetto and ROCpd |
//! | `hsa` | Loading onto GPUs through the HSA runtime, which is opened at run time |
//! | `cli` (default) | The `kpack` command |

// Some private items serve only the command. The full build is the one that finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod archive;
mod error;
mod input;
mod loader;
mod ranges;
mod sys;

pub use archive::Archive;
pub use error::{Error, ErrorKind, Result};
pub use kpack_core as core;
pub use loader::{Loader, LoaderOptions};
pub use sys::binary_containing;

#[cfg(feature = "pack")]
mod binary;
#[cfg(feature = "pack")]
mod bundle;
#[cfg(feature = "pack")]
mod mirror;
#[cfg(feature = "pack")]
mod output;
#[cfg(feature = "pack")]
mod parallel;
#[cfg(feature = "pack")]
pub mod scan;
#[cfg(feature = "pack")]
mod split;
#[cfg(feature = "pack")]
mod targets;
#[cfg(feature = "pack")]
mod writer;

#[cfg(feature = "pack")]
pub use {
    split::{Progress, SplitOptions, SplitReport, WrittenArchive, split},
    targets::normalize_target,
    writer::{ArchiveWriter, WriteOptions, write_manifest},
};

#[cfg(feature = "cli")]
mod artifacts;
#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
mod text;
#[cfg(feature = "cli")]
mod wheel;

#[cfg(any(feature = "roctx", feature = "hsa"))]
mod rocm;
#[cfg(feature = "roctx")]
pub mod roctx;

#[cfg(feature = "hsa")]
pub mod hsa;

#[cfg(feature = "trace")]
mod topology;
#[cfg(feature = "trace")]
pub mod trace;

// The command lives here so that what only it needs can stay private.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(all(fuzzing, feature = "pack"))]
#[doc(hidden)]
pub use binary::fuzzing::rewrite_binary;
