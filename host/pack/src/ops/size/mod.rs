//! Where the bytes of GPU code go.

mod measure;
mod on_disk;
mod picture;
mod report;

pub use measure::{SizeOptions, size};
pub use picture::plan_size_picture;
pub use report::{FileSize, Share, SizeReport, TreeSize};
