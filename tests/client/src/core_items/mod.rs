//! The items of `kpack-core`, but for those that its documentation hides.

pub mod archive;
#[cfg(any(feature = "alloc", feature = "zstd", feature = "host"))]
pub mod archive_alloc;
pub mod bundle;
pub mod code_object;
#[cfg(any(feature = "alloc", feature = "zstd", feature = "host"))]
pub mod device;
pub mod kfd;
pub mod limits;
pub mod manifest;
pub mod marker;
pub mod processor;
pub mod root;
pub mod search;
pub mod target;
