//! `_keywords.py`: a `TypedDict` for the flags of each operation.

use kpack_host::cli::keywords::{self, Kind};
use kpack_host::ops;

const START: &str = r#""""The types of each operation's keywords."""

from typing import Mapping, TypedDict

from ._types import AnyPath, Listener, Names, Required

"#;

const LINE_WIDTH: usize = 100;

/// `positional` names the flags that the function also takes by position, and so declares itself.
fn definition<Options: clap::Args>(positional: &[&str]) -> String {
    let name = std::any::type_name::<Options>().rsplit("::").next().unwrap_or_default();
    let command = keywords::command::<Options>();
    let items = keywords::flags(&command)
        .filter(|flag| !positional.contains(&flag.get_id().as_str()))
        .map(|flag| format!(r#""{}": "{}","#, flag.get_id(), annotation(flag)))
        .chain([r#""progress": "Listener"}, total=False)"#.to_owned()]);
    let mut text = format!(r#"{name} = TypedDict("{name}", {{"#);
    for item in items {
        let column = text.rsplit('\n').next().map_or(0, str::len);
        if column + item.len() >= LINE_WIDTH {
            text += "\n    ";
        } else if text.ends_with(',') {
            text += " ";
        }
        text += &item;
    }
    text + "\n"
}

fn annotation(flag: &clap::Arg) -> String {
    let kind = match Kind::of(flag) {
        Kind::Switch { .. } => "bool",
        Kind::SwitchOrNumber => "bool | int",
        Kind::Number => "int",
        Kind::Path => "AnyPath",
        Kind::Text => "str",
        Kind::Names => "Names",
        Kind::Addresses => "Mapping[str, int]",
    };
    match keywords::default(flag).as_deref() {
        None => format!("Required[{kind}]"),
        Some("None") => format!("{kind} | None"),
        Some(_) => kind.to_owned(),
    }
}

pub fn generate() -> String {
    let definitions = [
        definition::<ops::ArtifactOptions>(&[]),
        definition::<ops::CheckOptions>(&[]),
        definition::<ops::CreateOptions>(&[]),
        definition::<ops::DiffOptions>(&[]),
        definition::<ops::ExtractOptions>(&[]),
        definition::<ops::JoinOptions>(&[]),
        definition::<ops::KernelsOptions>(&[]),
        definition::<ops::ListOptions>(&[]),
        definition::<ops::NormalizeOptions>(&[]),
        definition::<ops::PackTreeOptions>(&[]),
        definition::<ops::PlaceOptions>(&[]),
        definition::<ops::PruneOptions>(&[]),
        definition::<ops::RecombineOptions>(&[]),
        definition::<ops::RelinkOptions>(&[]),
        definition::<ops::ScanOptions>(&[]),
        definition::<ops::SizeOptions>(&[]),
        definition::<ops::SlimOptions>(&[]),
        definition::<ops::SplitOptions>(&[]),
        definition::<ops::UnbundleOptions>(&["output"]),
        definition::<ops::UpdateOptions>(&[]),
        definition::<ops::VerifyOptions>(&[]),
        definition::<ops::WheelOptions>(&[]),
    ];
    format!("{}{START}{}", super::HEADER, definitions.concat())
}
