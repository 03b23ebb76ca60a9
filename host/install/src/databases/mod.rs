//! Kernel databases: files that a library reads at run time, each of which serves one target.

mod layouts;
mod recognizer;

pub use layouts::{DatabaseFile, Handler, targets_in};
pub use recognizer::{Artifact, Database, Recognizer};
