//! `kpack doctor`

use kpack_base::Result;
use serde_json::json;

use super::{relaunch, terminal};
use crate::ops::{self, DoctorOptions, DoctorReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An install to judge for this machine. The default is ROCm's libraries beside HIP
    path: Option<std::path::PathBuf>,
    /// Print one object with driver, hip, libraries, hsa, roctx and variables
    #[arg(long)]
    json: bool,
    /// Only start the HSA runtime, and print what it found. The command runs itself with this
    #[arg(long, hide = true)]
    start_hsa: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    if arguments.start_hsa {
        return terminal::print(format_args!("\n{}", json!(ops::start_hsa())));
    }
    let mut hsa_starter = relaunch::words()?;
    hsa_starter.extend(["doctor".into(), "--start-hsa".into()]);
    let report = ops::doctor(&DoctorOptions { hsa_starter, install: arguments.path });
    if arguments.json {
        return terminal::print_json(&report);
    }
    let DoctorReport { driver, hip, libraries, hsa, roctx, variables } = report;
    terminal::print(format_args!(
        "Driver and GPUs{driver}\n\nHIP{hip}\n\nLibraries{libraries}\n\nHSA{hsa}\n\nroctx{roctx}\n\nVariables{variables}"
    ))
}
