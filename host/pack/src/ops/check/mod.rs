//! Finding out, with no GPU, whether an install will run, and why not.

mod archives;
mod diagnosis;
mod kernel_names;
mod loading;
mod report;
mod run;
mod runtime;
mod split_binaries;
mod survey;
mod unsplit;
mod wheels;

pub use report::{Cause, CheckReport, CheckedBinary, Problem};
pub use run::{CheckOptions, check};
