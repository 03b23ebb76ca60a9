//! The steps that every kind of split shares. The operations only lay out their results.

pub(crate) mod binary;
mod options;
mod originals;
pub(crate) mod packing;
mod report;
pub(crate) mod stale;
pub(crate) mod tree;

pub(crate) use options::Settings;
pub use options::SplitOptions;
pub use report::{SplitReport, WrittenArchive};
