//! Walking a tree and telling what each file is.

#[doc(hidden)]
pub mod contents;
mod database;
pub(crate) mod debug_sample;
mod found;
pub(crate) mod handlers;
pub(crate) mod inventory;
mod scanner;
pub(crate) mod walk;

pub use database::{Artifact, Database, Recognizer};
pub(crate) use found::Form;
pub use found::{Found, Kind};
pub use handlers::Handler;
pub use scanner::Scanner;
pub(crate) use scanner::classify_file;
