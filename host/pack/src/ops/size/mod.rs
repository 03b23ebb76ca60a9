//! Where the bytes of GPU code go.

mod measure;
mod picture;
mod report;

pub use measure::{SizeOptions, size};
pub use picture::plan_size_picture;
pub use report::{FileSize, Share, SizeReport};
