//! The JSON file that says which architectures are packaged together.

use std::collections::BTreeMap;
use std::path::Path;

use kpack_base::Result;
use kpack_install::names::check_name;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::{TargetId, TargetKind};
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::layout::GENERIC;
use crate::text_file;

#[derive(Deserialize)]
pub(super) struct Config {
    pub primary_shard: Name,
    #[serde(deserialize_with = "groups")]
    pub architecture_groups: BTreeMap<Name, Group>,
    #[serde(default)]
    pub validation: Validation,
}

const EMPTY: &str = "this must not be empty";
const KEYS: &str = "primary_shard, architecture_groups, validation";
const GROUP_KEYS: &str = "display_name, architectures";

#[derive(Deserialize)]
pub(super) struct Group {
    pub display_name: Option<String>,
    #[serde(deserialize_with = "architectures")]
    pub architectures: Vec<TargetId>,
}

/// A misspelt option must not pass for a check that is on.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Validation {
    pub error_on_duplicate_device_code: bool,
    pub verify_generic_artifacts_match: bool,
    pub error_on_missing_architecture: bool,
}

impl Default for Validation {
    fn default() -> Self {
        Self {
            error_on_duplicate_device_code: true,
            verify_generic_artifacts_match: false,
            error_on_missing_architecture: false,
        }
    }
}

// Each value is checked as it is read, so that an error has its line.

/// Part of a folder's name.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub(super) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let name = typed.trim();
        check_name(name).map_err(|error| error.to_string())?;
        if name == GENERIC {
            return Err("\"generic\" is the host artifact's name; choose another".to_owned());
        }
        Ok(Self(name.to_owned()))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Architecture(TargetId);

impl TryFrom<String> for Architecture {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let is_architecture = |target: &TargetId| {
            target.as_str().starts_with("gfx") || target.kind() == TargetKind::Spirv
        };
        let target = typed.parse().ok().filter(is_architecture);
        target.map(Self).ok_or_else(|| format!("{typed:?} is not an architecture such as gfx1100"))
    }
}

fn architectures<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<TargetId>, D::Error> {
    let listed = Vec::<Architecture>::deserialize(input)?;
    let targets = Vec::from_iter(listed.into_iter().map(|architecture| architecture.0));
    if targets.is_empty() { Err(D::Error::custom(EMPTY)) } else { Ok(targets) }
}

/// A map would keep only the last of two groups with one name.
fn groups<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<Name, Group>, D::Error> {
    struct Groups;

    impl<'de> Visitor<'de> for Groups {
        type Value = BTreeMap<Name, Group>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a map of groups")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut groups = BTreeMap::new();
            while let Some(name) = map.next_key::<Name>()? {
                if groups.contains_key(&name) {
                    return Err(A::Error::custom(format!("two groups are called {:?}", name.0)));
                }
                groups.insert(name, map.next_value()?);
            }
            if groups.is_empty() { Err(A::Error::custom(EMPTY)) } else { Ok(groups) }
        }
    }

    input.deserialize_map(Groups)
}

impl Config {
    /// Keys that mean nothing to us get a note, since one may be a misspelling.
    pub fn read(path: &Path, notes: &mut Notes) -> Result<Self> {
        let text = text_file::read(path)?;
        let note = |ignored: serde_ignored::Path<'_>| {
            let serde_ignored::Path::Map { parent, key } = ignored else { return };
            let known = if matches!(parent, serde_ignored::Path::Root) { KEYS } else { GROUP_KEYS };
            let note = format_args!("the key {key:?} is ignored; the keys there are {known}");
            notes.about(path, NoteKind::NotExamined, note);
        };
        let mut json = serde_json::Deserializer::from_str(&text);
        let config = serde_ignored::deserialize(&mut json, note);
        config.and_then(|config| json.end().map(|()| config)).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            text_file::at_line(path, &text, error.line(), cause)
        })
    }
}
