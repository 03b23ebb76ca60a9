//! The flags that several operations share.
//!
//! Each operation's options derive `clap::Args`. A field's doc comment is its help, and its `id` is
//! its keyword in Python. The derive calls any method that an attribute names, so these traits make
//! `#[arg(jobs())]` and the like work.

use std::ffi::OsStr;

use clap::builder::{
    NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use clap::parser::ValueSource;
use clap::{Arg, Command, value_parser};
use kpack_base::Error;
use kpack_core::archive::Scheme;
use kpack_install::databases::Handler;

/// Each scheme, with its name in `--compression` and its help.
pub const SCHEMES: [(Scheme, &str, &str); 4] = [
    (Scheme::Zstd, "zstd", "Small, and read by AMD's loader"),
    (
        Scheme::Dense,
        "dense",
        "The smallest, and slower to write and load; AMD's loader cannot read it",
    ),
    (
        Scheme::Lz4,
        "lz4",
        "Larger, with the smallest decoder for firmware; AMD's loader cannot read it",
    ),
    (Scheme::None, "none", "Usable in place"),
];

/// For `#[arg(...)]`.
pub trait SharedFlag: Into<Arg> {
    /// `--jobs`, a number of threads.
    fn jobs(self) -> Arg {
        let flag = self.into().short('j').long("jobs").visible_alias("max-workers");
        flag.value_name("N").required(false).default_value("0").hide_default_value(true)
    }

    /// `--level`, a zstd level.
    fn level(self) -> Arg {
        let flag = self.into().long("level").visible_alias("compression-level").value_name("N");
        flag.value_parser(value_parser!(i32).range(1..=22))
    }

    /// `--compress`, a version of compressed bundles.
    fn compress(self) -> Arg {
        let flag = self.into().long("compress").value_name("VERSION").require_equals(true);
        flag.num_args(0..=1)
            .default_missing_value("2")
            .value_parser(value_parser!(u16).range(2..=3))
    }

    /// Any number of values, separated by spaces or commas.
    fn list_of(self, value_name: &'static str) -> Arg {
        self.into().value_name(value_name).num_args(0..).value_delimiter(',')
    }

    /// A text that is empty only when the flag is absent.
    fn empty_if_absent(self) -> Arg {
        self.into()
            .required(false)
            .default_value("")
            .hide_default_value(true)
            .value_parser(NotEmpty)
    }
}

impl SharedFlag for Arg {}

/// For `#[command(...)]`.
pub trait Without: Into<Command> {
    /// Refuses flags of a flattened group that mean nothing here. clap cannot remove them.
    fn without<const N: usize>(self, ids: [&str; N]) -> Command {
        let refuse = |flag: Arg| flag.hide(true).exclusive(true);
        ids.into_iter().fold(self.into(), |command, id| command.mut_arg(id, refuse))
    }
}

impl Without for Command {}

/// Parses each name to the value at its position.
pub fn choice<T: Copy + Send + Sync + 'static, const N: usize>(
    names: [PossibleValue; N],
    values: [T; N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names.clone()).map(move |typed| {
        values[names.iter().position(|name| name.matches(&typed, true)).expect("clap checked it")]
    })
}

/// Parses the name of a scheme.
pub fn schemes() -> impl TypedValueParser<Value = Scheme> {
    let names = SCHEMES.map(|(_, name, help)| PossibleValue::new(name).help(help));
    choice(names, SCHEMES.map(|(scheme, ..)| scheme))
}

/// Parses the name of a database handler.
pub fn handler(name: &str) -> Result<Handler, String> {
    Handler::named(name).map_err(|error| error.to_string())
}

/// Parses an address.
pub fn address(typed: &str) -> Result<u64, String> {
    let digits = typed.trim().replace('_', "").to_ascii_lowercase();
    let parsed = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| "expected a 64-bit address, in decimal or after 0x".to_owned())
}

/// Parses `NAME=ADDR`.
pub fn definition(typed: &str) -> Result<(String, u64), String> {
    let (name, value) = typed.rsplit_once('=').ok_or("expected NAME=ADDR")?;
    Ok((name.to_owned(), address(value)?))
}

/// Refuses an empty text, unless it is the default.
#[derive(Clone)]
struct NotEmpty;

impl TypedValueParser for NotEmpty {
    type Value = String;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, text: &OsStr) -> Parsed {
        NonEmptyStringValueParser::new().parse_ref(command, arg, text)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        text: &OsStr,
        source: ValueSource,
    ) -> Parsed {
        if source == ValueSource::DefaultValue {
            Ok(String::new())
        } else {
            self.parse_ref(command, arg, text)
        }
    }
}

type Parsed = Result<String, clap::Error>;

/// kpack's own error, if that is why a value did not parse. It keeps its kind: that `native` finds
/// no GPU is not wrong usage.
pub fn cause_of(error: &clap::Error) -> Option<Error> {
    std::error::Error::source(error)?.downcast_ref().cloned()
}
