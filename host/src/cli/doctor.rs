//! `kpack doctor`

mod gpus;
mod hip;
mod libraries;
mod variables;

use std::fmt::{self, Display};

use kpack_base::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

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

#[derive(Deserialize, Serialize)]
struct Finding {
    /// `ok`, `miss`, or `note` for a step of a search or a plain fact.
    status: String,
    message: String,
    hint: Option<String>,
}

/// What was found out about one subject.
#[derive(Default, Deserialize, Serialize)]
struct Section {
    /// The same for programs to read.
    #[serde(flatten)]
    facts: Map<String, Value>,
    trail: Vec<Finding>,
}

impl Section {
    fn ok(&mut self, message: impl Display) {
        self.trail.push(Finding { status: "ok".into(), message: message.to_string(), hint: None });
    }

    fn note(&mut self, message: impl Display, hint: Option<&str>) {
        let (message, hint) = (message.to_string(), hint.map(str::to_owned));
        self.trail.push(Finding { status: "note".into(), message, hint });
    }

    fn miss(&mut self, message: impl Display, hint: &str) {
        let (message, hint) = (message.to_string(), Some(hint.to_owned()));
        self.trail.push(Finding { status: "miss".into(), message, hint });
    }

    fn fact(&mut self, name: &str, value: impl Into<Value>) {
        self.facts.insert(name.to_owned(), value.into());
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names and values come from outside, and must not steer the terminal.
        let tame = |text: &str| {
            let lines = text.lines().map(|line| line.replace(char::is_control, "\u{fffd}"));
            lines.collect::<Vec<_>>().join("\n        ")
        };
        for Finding { status, message, hint } in &self.trail {
            write!(f, "\n  {status:4}  {}", tame(message))?;
            hint.iter().try_for_each(|hint| write!(f, "\n        hint: {}", tame(hint)))?;
        }
        Ok(())
    }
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
        return terminal::print_json(&Map::from_iter(fields).into());
    }
    terminal::print(sections.map(|(_, title, section)| format!("{title}{section}")).join("\n\n"))
}
