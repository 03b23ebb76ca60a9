//! What this machine has of the GPUs, libraries and variables that loading needs.

mod gpus;
mod hip;
mod libraries;
mod section;
mod variables;
mod verdicts;

use std::ffi::OsString;
use std::path::PathBuf;

pub use libraries::start_hsa;
pub use section::{Finding, Section};

/// How to run the [`doctor`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DoctorOptions {
    /// A program, with its arguments, that prints the JSON of [`start_hsa`] on a line. The HSA
    /// runtime aborts its process on some GPUs. With no program, that process is this one.
    pub hsa_starter: Vec<OsString>,
    /// The install to judge for this machine. The default is ROCm's libraries beside the installed HIP.
    pub install: Option<PathBuf>,
}

/// Facts about this machine. Each part also has a `trail` of findings and hints.
#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct DoctorReport {
    /// The driver and its GPUs.
    pub driver: Section,
    /// The HIP that a program would get.
    pub hip: Section,
    /// Whether ROCm's libraries run on those GPUs, as `check --target native` tells.
    pub libraries: Section,
    /// The HSA runtime.
    pub hsa: Section,
    /// The search for roctx.
    pub roctx: Section,
    /// The variables that change what kpack does.
    pub variables: Section,
}

/// Examines this machine. What is missing is in the report, with a hint.
///
/// ```no_run
/// let report = kpack_host::ops::doctor(&Default::default());
/// println!("HIP{}", report.hip);
/// ```
pub fn doctor(options: &DoctorOptions) -> DoctorReport {
    DoctorReport {
        driver: gpus::examine(),
        hip: hip::examine(),
        libraries: verdicts::examine(options.install.as_deref()),
        hsa: libraries::hsa(&options.hsa_starter),
        roctx: libraries::roctx(),
        variables: variables::examine(),
    }
}
