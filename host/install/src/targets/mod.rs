//! Targets, and choosing code by them. They are parsed once, where they enter.

mod cards;
mod family;
mod id;
mod selection;

pub use id::{TargetId, TargetKind};
pub use selection::{Reach, Selection};
