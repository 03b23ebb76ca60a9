//! ELF executables and shared libraries. `docs/binaries.md` explains the rewrite.
//!
//! A split goes through these files in turn: `headers` reads, `validate` makes the arithmetic of
//! the rest safe, `pointers` and `repoint` follow and change the wrappers, `layout` and `room`
//! decide what is cut and moved, and `split` turns it all into edits.

mod attach;
mod detach;
mod free_space;
mod headers;
mod inspect;
mod join;
mod layout;
mod linkage;
mod moves;
mod normalize;
mod object_file;
mod pointers;
mod relink;
mod repoint;
mod room;
mod split;
mod tables;
mod validate;
mod verify;

pub use self::attach::Calls;
pub(crate) use self::attach::plan_attach;
pub(crate) use self::detach::plan_detach;
pub(crate) use self::headers::Elf;
pub(crate) use self::inspect::inspect;
pub(crate) use self::join::plan_join;
pub use self::linkage::{Linkage, library_names_in};
pub(crate) use self::normalize::plan_normalize;
pub(crate) use self::object_file::{ObjectFile, has_offloading_section};
pub(crate) use self::relink::plan_relink;
pub(crate) use self::verify::verify;
