//! Split HIP libraries into one archive per GPU, and load them back.
//!
//! [`Archive`] reads one archive. [`Loader`] follows a split binary's marker as HIP does.
//!
//! | Feature | Adds |
//! |---|---|
//! | `pack` | Every operation of the command, in `ops`, and writing archives |
//! | `roctx` | Sending ranges to AMD's profilers |
//! | `trace` | Capturing KFD events, and converting them for Perfetto and ROCpd |
//! | `hsa` | Loading onto GPUs through the HSA runtime, which is opened at run time |
//! | `cli` (default) | The `kpack` command |

#[doc(hidden)]
pub use kpack_base::ranges::log_to as log_ranges_to;
pub use kpack_base::sys::binary_containing;
pub use kpack_base::{Error, ErrorKind, Refusal, Result};
pub use kpack_core as core;
#[cfg(feature = "hsa")]
#[doc(inline)]
pub use kpack_hsa as hsa;
#[doc(hidden)]
pub use kpack_load::profiling::configure_from_env;
pub use kpack_load::{Archive, Loader, LoaderOptions};
#[cfg(feature = "roctx")]
#[doc(inline)]
pub use kpack_roctx as roctx;
#[cfg(feature = "trace")]
#[doc(inline)]
pub use kpack_trace as trace;
#[cfg(feature = "pack")]
pub use {
    kpack_base::Progress,
    kpack_pack::{ArchiveWriter, WriteOptions},
};

#[cfg(feature = "pack")]
pub mod ops;

/// Walking a tree, with your own visitor and your own kinds of kernel database.
#[cfg(feature = "pack")]
pub mod scan {
    pub use kpack_install::databases::{Artifact, Database, DatabaseFile, Handler, Recognizer};
    pub use kpack_install::{Found, Kind, Scanner};
}

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(all(doctest, feature = "pack"))]
#[doc = include_str!("../../docs/rust.md")]
struct RustGuide;

#[cfg(all(doctest, feature = "roctx"))]
#[doc = include_str!("../../docs/roctx.md")]
struct RoctxGuide;
