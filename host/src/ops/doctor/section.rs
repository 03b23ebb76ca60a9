//! One part of the report, as text and as JSON.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One thing that was found, or missed.
#[derive(Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `ok`, `miss`, or `note` for a step of a search or a plain fact.
    pub status: String,
    /// What it is.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// What was found out about one subject.
#[derive(Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Section {
    /// For programs to read.
    #[serde(flatten)]
    pub facts: Map<String, Value>,
    /// For people to read, in order.
    pub trail: Vec<Finding>,
}

impl Section {
    pub(super) fn ok(&mut self, message: impl Display) {
        self.trail.push(Finding { status: "ok".into(), message: message.to_string(), hint: None });
    }

    pub(super) fn note(&mut self, message: impl Display, hint: Option<&str>) {
        let hint = hint.map(str::to_owned);
        self.trail.push(Finding { status: "note".into(), message: message.to_string(), hint });
    }

    pub(super) fn miss(&mut self, message: impl Display, hint: &str) {
        let hint = Some(hint.to_owned());
        self.trail.push(Finding { status: "miss".into(), message: message.to_string(), hint });
    }

    pub(super) fn fact(&mut self, name: &str, value: impl Into<Value>) {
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
