//! Reading wheels.

pub mod metadata;
pub mod source;
pub(crate) mod unpacked;
