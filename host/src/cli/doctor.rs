//! `kpack doctor`

mod gpus;
mod hip;
mod libraries;
mod section;
mod variables;

use kpack_base::Result;
use serde_json::{Map, json};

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

pub(super) fn run(arguments: Arguments) -> Result<()> {
    if arguments.start_hsa {
        return terminal::print(format_args!("\n{}", json!(libraries::start_hsa())));
    }
    let sections = [
        ("driver", "Driver and GPUs", gpus::examine()),
        ("hip", "HIP", hip::examine()),
        ("hsa", "HSA", libraries::hsa()),
        ("roctx", "roctx", libraries::roctx()),
        ("variables", "Variables", variables::examine()),
    ];
    if arguments.json {
        let fields = sections.map(|(key, _, section)| (key.to_owned(), json!(section)));
        return terminal::print_json(&Map::from_iter(fields));
    }
    terminal::print(sections.map(|(_, title, section)| format!("{title}{section}")).join("\n\n"))
}
