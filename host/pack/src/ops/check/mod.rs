//! Finding out, with no GPU, whether an install will run, and why not.

mod archives;
mod diagnosis;
mod kernel_names;
mod packed_files;
mod report;
mod run;
mod runtime;
mod structure;
mod verdicts;
mod wheels;

pub use report::{Cause, CheckReport, CheckedBinary, Problem};
pub use run::{CheckOptions, check};
