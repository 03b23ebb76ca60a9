//! `kpack doctor`

mod gpus;
mod hip;
mod libraries;
mod section;
mod variables;

use kpack_base::Result;
use serde_json::json;

use self::section::Section;
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print one object with driver, hip, hsa, roctx and variables
    #[arg(long)]
    json: bool,
    /// Only start the HSA runtime, and print what it found. The command runs itself with this
    #[arg(long, hide = true)]
    start_hsa: bool,
}

/// Facts about this machine. Each part also has a `trail` of findings and hints.
#[derive(serde::Serialize)]
struct DoctorReport {
    driver: Section,
    hip: Section,
    hsa: Section,
    roctx: Section,
    variables: Section,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    if arguments.start_hsa {
        return terminal::print(format_args!("\n{}", json!(libraries::start_hsa())));
    }
    let (driver, hip) = (gpus::examine(), hip::examine());
    let (hsa, roctx, variables) = (libraries::hsa(), libraries::roctx(), variables::examine());
    if arguments.json {
        return terminal::print_json(&DoctorReport { driver, hip, hsa, roctx, variables });
    }
    terminal::print(format_args!(
        "Driver and GPUs{driver}\n\nHIP{hip}\n\nHSA{hsa}\n\nroctx{roctx}\n\nVariables{variables}"
    ))
}
