//! Writing archives and manifests.

mod archive;
mod codec;
mod dense;
mod encoder;
mod manifest;
mod msgpack;
mod options;
pub(crate) mod packed_file;
pub(crate) mod revision;
mod toc;

pub use archive::ArchiveWriter;
pub(crate) use encoder::Encoder;
pub use manifest::write_manifest;
pub use msgpack::text_map;
pub use options::WriteOptions;
pub(crate) use options::compatibility_note;
pub use revision::{ArchiveReport, ManifestOptions, NewObject};
