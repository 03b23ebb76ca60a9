//! Finding out, with no GPU, whether an install will run, and why not.

mod archives;
mod cures;
mod diagnosis;
mod kernel_names;
mod libraries;
mod packed_files;
mod report;
mod run;
mod runtime;
mod structure;
mod table;
mod verdicts;
mod wheels;

pub use report::{Allowance, Cause, CheckReport, CheckedBinary, ComponentSupport, Problem};
pub(super) use run::check_start;
pub use run::{CheckOptions, check};
