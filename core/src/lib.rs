//! Every format that a kpack loader reads, without `std`, I/O or `unsafe`.
//!
//! Parsers borrow bytes that the caller lends and answer with views and byte ranges, so the same
//! code serves a file, a slice in flash and a flash chip behind a callback.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | All parsers, zstd and LZ4 decoding, placement and dispatch, with no allocator |
//! | `safe-decode` (default) | LZ4 decoding without `unsafe` in `lz4_flex` |
//! | `alloc` | Dense archives, a hashed index, a registry of archives, and device memory |
//! | `zstd` | zstd decoding with no [`Workspace`](archive::Workspace) to lend; implies `alloc` |

#![no_std]
#![forbid(unsafe_code)]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "alloc")]
extern crate alloc;

pub mod archive;
pub mod bundle;
mod checksum;
pub mod code_object;
#[cfg(feature = "alloc")]
pub mod dense;
#[cfg(feature = "alloc")]
pub mod device;
pub mod dispatch;
mod error;
pub mod kfd;
pub mod limits;
pub mod manifest;
pub mod marker;
mod msgpack;
pub mod processor;
pub mod search;
mod source;
pub mod stamp;
pub mod target;
pub mod wrapper;
mod zstd;

#[cfg(all(doctest, feature = "zstd"))]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingGuide;

pub use error::{Error, Name, Result};
pub use msgpack::Malformed;
