//! The reverse of a split: binaries get the code from their archives back.

mod sources;
mod tree;

pub use tree::{JoinOptions, JoinReport, JoinedBinary, join, plan_join};
