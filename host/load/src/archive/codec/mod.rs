//! One file for each way in which an archive stores its objects.

pub(super) mod dense;
pub(super) mod lz4;
pub(super) mod none;
pub(super) mod zstd;
