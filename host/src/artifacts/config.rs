//! The JSON file that says which architectures are packaged together.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::split::check_name;
use crate::{Result, normalize_target, text};

#[derive(Deserialize)]
pub(crate) struct Config {
    pub primary_shard: Name,
    pub architecture_groups: NotEmpty<BTreeMap<Name, Group>>,
    #[serde(default)]
    pub validation: Validation,
}

#[derive(Deserialize)]
pub(crate) struct Group {
    pub display_name: Option<String>,
    pub architectures: NotEmpty<Vec<Architecture>>,
}

/// A misspelt option must not pass for a check that is on.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Validation {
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
pub(crate) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let name = typed.trim();
        check_name(name).map_err(|error| error.to_string())?;
        if name == super::GENERIC {
            return Err("\"generic\" is the host artifact's name; choose another".to_owned());
        }
        Ok(Self(name.to_owned()))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Architecture(pub String);

impl TryFrom<String> for Architecture {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let target = normalize_target(&typed).ok();
        let target = target.filter(|it| it.starts_with("gfx") || it == "amdgcnspirv");
        target.map(Self).ok_or_else(|| format!("{typed:?} is not an architecture such as gfx1100"))
    }
}

pub(crate) struct NotEmpty<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NotEmpty<T>
where
    for<'a> &'a T: IntoIterator,
{
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let items = T::deserialize(input)?;
        if (&items).into_iter().next().is_none() {
            return Err(serde::de::Error::custom("this must not be empty"));
        }
        Ok(Self(items))
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&text::read(path)?).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            text::at_line(path, error.line(), cause)
        })
    }
}
