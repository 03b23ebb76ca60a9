//! Split HIP libraries into one archive per GPU, and load them back.
//!
//! [`Archive`] reads one archive. [`Loader`] follows a split binary's marker as HIP does.
//!
//! | Feature | Adds |
//! |---|---|
//! | `pack` | Writing archives, scanning trees and splitting binaries |
//! | `cli` (default) | The `kpack` command |

mod archive;
#[cfg(feature = "pack")]
mod binary;
mod error;
mod input;
mod loader;
mod sys;

pub use archive::Archive;
pub use error::{Error, ErrorKind, Result};
pub use kpack_core as core;
pub use loader::{Loader, LoaderOptions};
pub use sys::binary_containing;
