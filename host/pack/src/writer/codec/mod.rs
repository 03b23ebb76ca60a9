//! One file for each way of compressing an object.

pub(super) mod lz4;
pub(super) mod zstd;
