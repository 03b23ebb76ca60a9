//! Reading and writing wheels.

pub(crate) mod metadata;
pub(crate) mod record;
pub(crate) mod sink;
pub(crate) mod source;
pub(crate) mod unpacked;
