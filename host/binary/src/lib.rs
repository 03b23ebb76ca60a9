//! The files that hold GPU code: telling what one is, reading it, and planning its rewrite.
//!
//! This crate serves kpack's operations, and is no public API.

pub mod bundle;
mod code_object;
mod contents;
mod debug_sections;
mod elf;
mod file_type;
mod findings;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host_binary;
mod pe;
mod ranges;
mod rebundle;
mod rewrite;
mod sections;
pub mod shim;
mod split_binary;
mod static_library;
mod tensile_table;
mod wrapper;

pub use code_object::code_object_sections;
pub use debug_sections::{Stripping, debug_bytes, is_debug_section, strip_debug};
pub use elf::{Calls, Linkage, library_names_in};
pub use file_type::{
    FileType, Kind, embeds_code_object, may_hold_code, read_bundles, read_split_binary,
};
pub use findings::Findings;
pub use host_binary::{
    FatBinary, UnusedMarker, is_for_windows, plan_attach, plan_detach, plan_normalize, plan_relink,
    verify,
};
pub use rebundle::{plan_join, plan_rebundle};
pub use rewrite::{Fetch, Rewrite};
pub use split_binary::SplitBinary;
pub use tensile_table::TensileTable;
