//! ELF executables and shared libraries.
//!
//! A split goes through these files in turn: `headers` reads, `validate` makes the arithmetic of
//! the rest safe, `pointers` and `repoint` follow and change the wrappers, `layout` and `room`
//! decide what is cut and moved, and `split` turns it all into edits.
//!
//! Code and data keep their addresses, and the program header table keeps its place: old kernels,
//! `strip` and `patchelf` mishandle a table that has moved. The whole change is planned before a
//! byte is written.
//!
//! 1. The marker goes where the bundles began, and that section is renamed. Up to 4 KiB of
//!    addresses are reserved for it, but the section is exactly as long as the marker, as AMD's
//!    Python reader requires. If it does not fit, its second search path is dropped.
//! 2. Each wrapper, and its relocation, is pointed at the marker, as is each symbol that named a
//!    bundle. RELA, RELR, non-PIE and static links all work.
//! 3. The rest of the section is cut from the file, in a multiple of the segments' alignment, and
//!    is no longer mapped. Its `PT_LOAD` becomes two, or just shorter if nothing followed the
//!    bundles.
//! 4. Two segments need one more program header. A library or dynamic PIE also gets room after the
//!    table, where `patchelf` adds headers without checking. To make that room, the build ID moves
//!    further into the first page, and what was there moves behind the marker. Only `.interp`,
//!    notes, hash tables, `.dynsym`, `.dynstr` and version tables ever move.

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
