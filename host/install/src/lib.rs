//! An install, a machine, and the verdict on one for the other. This crate only reads.
//!
//! It serves kpack's operations. Programs use `kpack-host`, which re-exports the public part.

mod archives;
pub mod component;
pub mod databases;
mod equal;
pub mod examiner;
mod found;
mod hip_runtime;
pub mod image;
mod install;
pub mod json;
pub mod key;
pub mod linking;
mod links;
mod loadable;
pub mod machine;
pub mod names;
mod needs;
pub mod note;
pub mod objects;
pub mod outcome;
pub mod packed;
pub mod reach;
pub mod readers;
pub mod records;
mod scanner;
mod source;
pub mod support;
pub mod targets;
pub mod verdict;
mod walk;
pub mod wheel;

pub use archives::{ArchiveContents, Listings, owner_of};
pub use found::{Found, Kind, target_of_code_object};
pub use hip_runtime::HipRuntime;
pub use install::Install;
pub use needs::Unneeded;
pub use scanner::Scanner;
pub use walk::list;
