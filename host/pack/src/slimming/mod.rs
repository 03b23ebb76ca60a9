//! The steps of `slim`.

pub(crate) mod archives;
pub(crate) mod pack;
pub(crate) mod rebundle;
pub(crate) mod survey;
