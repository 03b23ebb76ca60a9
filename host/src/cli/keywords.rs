//! An operation's flags as Python's keywords, for the native module and `cargo xtask bindings`.

use std::any::TypeId;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command};

/// What a keyword takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A `bool`. The flag is given when it is not `default`.
    Switch {
        /// It is true for a flag that starts with `no-`.
        default: bool,
    },
    /// A `bool`, or the number that the flag may take.
    SwitchOrNumber,
    /// An `int`.
    Number,
    /// A path.
    Path,
    /// A `str`.
    Text,
    /// One `str` or several.
    Names,
    /// A mapping from names to addresses.
    Addresses,
}

impl Kind {
    /// That of a flag of a built command.
    pub fn of(flag: &Arg) -> Self {
        let is = |parsed: TypeId| flag.get_value_parser().type_id() == parsed;
        let numbers = [
            TypeId::of::<u16>(),
            TypeId::of::<i32>(),
            TypeId::of::<u32>(),
            TypeId::of::<u64>(),
            TypeId::of::<usize>(),
        ];
        match flag.get_action() {
            ArgAction::SetTrue | ArgAction::SetFalse => Self::Switch {
                default: flag.get_long().is_some_and(|long| long.starts_with("no-")),
            },
            ArgAction::Append if is(TypeId::of::<(String, u64)>()) => Self::Addresses,
            ArgAction::Append => Self::Names,
            _ if flag.is_require_equals_set() => Self::SwitchOrNumber,
            _ if is(TypeId::of::<PathBuf>()) => Self::Path,
            _ if numbers.into_iter().any(is) => Self::Number,
            _ => Self::Text,
        }
    }
}

/// A command with only the flags of `Options`.
pub fn command<Options: clap::Args>() -> Command {
    let command = Command::new("kpack").no_binary_name(true).disable_help_flag(true);
    let mut command = Options::augment_args(command);
    command.build();
    command
}

/// The flags that are keywords, in the order of `--help`. Each is named by its ID.
pub fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    let mut flags = Vec::from_iter(command.get_arguments().filter(|flag| !flag.is_hide_set()));
    flags.sort_by_key(|flag| flag.get_display_order());
    flags.into_iter()
}

/// A keyword's default as a Python literal, unless it is required.
pub fn default(flag: &Arg) -> Option<String> {
    let values = Vec::from_iter(flag.get_default_values().iter().filter(|value| !value.is_empty()));
    Some(match (Kind::of(flag), &values[..]) {
        _ if flag.is_required_set() => return None,
        (Kind::Switch { default: true }, _) => "True".into(),
        (Kind::Switch { .. } | Kind::SwitchOrNumber, _) => "False".into(),
        (Kind::Number, [value]) => value.display().to_string(),
        (Kind::Text | Kind::Path, [value]) => format!("{:?}", value.to_string_lossy()),
        (Kind::Names, []) => "()".into(),
        _ => "None".into(),
    })
}
