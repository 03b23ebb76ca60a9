//! The steps that every kind of split shares. The operations only lay out their results.

pub mod binary;
pub(crate) mod databases;
pub mod device_files;
mod options;
mod originals;
pub mod packing;
mod report;
pub mod stale;
pub mod tree;

pub use options::Settings;
pub use options::SplitOptions;
pub use report::{SplitReport, WrittenArchive};
