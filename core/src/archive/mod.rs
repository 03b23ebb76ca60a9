//! The `.kpack` archive: a header, a payload of objects, and a table of contents (TOC).
//!
//! [`Archive`] is the way in. The parts that it is made of serve loaders that do their own I/O:
//!
//! ```
//! use kpack_core::archive::{Header, Toc};
//!
//! # let bytes = &include_bytes!("../../../test_assets/archives/test_noop.kpack")[..];
//! let header = Header::parse(bytes, bytes.len() as u64)?;
//! let toc = Toc::parse(&header, &bytes[header.toc_range().start as usize..])?;
//! let entry = toc.find("bin/testapp#0", "gfx900").unwrap();
//! let stored = toc.locate(&entry, &mut &*bytes)?.range();
//! assert!(bytes[stored.start as usize..].starts_with(b"KERNEL3"));
//! # Ok::<(), kpack_core::Error>(())
//! ```

mod chain;
mod entry;
mod header;
#[cfg(feature = "alloc")]
mod index;
mod reader;
#[cfg(feature = "alloc")]
mod registry;
mod stored;
mod toc;

pub use chain::Chain;
pub use entry::Entry;
pub use header::Header;
#[cfg(feature = "alloc")]
pub use index::Index;
pub use reader::Archive;
#[cfg(feature = "alloc")]
pub use registry::Registry;
pub use stored::{Scheme, Stored};
pub use toc::Toc;

pub use crate::checksum::checksum;
pub use crate::source::{Callback, Source};
pub use crate::zstd::Workspace;
