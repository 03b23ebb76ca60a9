//! The one check of everything that an operation will write, made before its first byte.
//!
//! 1. No output lands on an input, by any path or link, or outside the output folder: `places`.
//! 2. Nothing is replaced that could not be read, or is not known to be superseded: `replacing`.
//! 3. No archive of another build stays where a new binary would find it. That takes the code
//!    itself, so `splitting::stale` and `recombine` decide it, from the outputs listed here.

mod places;
mod replacing;

pub use places::{Guard, check_apart};
pub use replacing::{Content, Entries, have_same_bytes};
