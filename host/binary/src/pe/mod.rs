//! Windows executables and DLLs. `docs/binaries.md` explains the rewrite.

mod checksum;
mod headers;
mod marker;
mod split;
mod verify;

pub(crate) use self::headers::Pe;
pub(crate) use self::marker::{plan_join, plan_relink};
pub(crate) use self::verify::verify;
