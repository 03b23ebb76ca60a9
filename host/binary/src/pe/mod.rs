//! Windows executables and DLLs. `docs/binaries.md` explains the rewrite.

mod checksum;
mod headers;
mod inspect;
mod marker;
mod sections;
mod split;
mod verify;

pub(crate) use self::inspect::{Fat, inspect};
pub(crate) use self::marker::{plan_join, plan_relink};
pub(crate) use self::verify::verify;
