//! Reading archives, and following a split binary's marker: all of kpack that enters a HIP process.
//!
//! Programs use `kpack-host`, which re-exports the public part.

pub mod archive;
pub mod loader;
pub mod packed_file;
pub mod profiling;

pub use archive::Archive;
pub use loader::{Loader, LoaderOptions};
