//! One part of the report, as text and as JSON.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize, Serialize)]
pub(super) struct Finding {
    /// `ok`, `miss`, or `note` for a step of a search or a plain fact.
    status: String,
    message: String,
    hint: Option<String>,
}

/// What was found out about one subject.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Section {
    /// The same for programs to read.
    #[serde(flatten)]
    pub facts: Map<String, Value>,
    pub trail: Vec<Finding>,
}

impl Section {
    pub fn ok(&mut self, message: impl Display) {
        self.trail.push(Finding { status: "ok".into(), message: message.to_string(), hint: None });
    }

    pub fn note(&mut self, message: impl Display, hint: Option<&str>) {
        let hint = hint.map(str::to_owned);
        self.trail.push(Finding { status: "note".into(), message: message.to_string(), hint });
    }

    pub fn miss(&mut self, message: impl Display, hint: &str) {
        let hint = Some(hint.to_owned());
        self.trail.push(Finding { status: "miss".into(), message: message.to_string(), hint });
    }

    pub fn fact(&mut self, name: &str, value: impl Into<Value>) {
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
