//! The command's own flags that several subcommands share. An operation's are on its options.

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::{Error, ErrorKind, Result};
use serde::Serialize;

use super::terminal;
use crate::ops::{NewObject, Selection, TargetId};

/// Flags of AMD's tools that change nothing here: kpack runs no bundler and unpacks nothing.
#[derive(clap::Args)]
pub(super) struct Ignored {
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<PathBuf>,
    #[arg(short, long, hide = true)]
    verbose: bool,
}

/// An error that exits with status 2.
pub(super) fn usage(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause)
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Format {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints a report as JSON, or has `show` print it as text.
    pub fn print<R: Serialize>(
        self,
        report: &R,
        show: impl FnOnce(&R) -> Result<()>,
    ) -> Result<()> {
        if self.json { terminal::print_json(report) } else { show(report) }
    }
}

#[derive(clap::Args)]
#[command(mut_arg("targets", |flag| flag.required(true).visible_alias("keep")))]
#[command(mut_arg("targets", |flag| flag.help("The GPUs that must still work: targets, cards, `native` for this machine's, or `all`")))]
pub(super) struct Keep {
    #[command(flatten)]
    pub targets: Selection,
}

/// Parses words that come as KEY TARGET FILE.
pub(super) fn new_objects(words: &[OsString]) -> Result<Vec<NewObject>> {
    let (triples, []) = words.as_chunks() else {
        return Err(usage("each object takes three words: KEY TARGET FILE"));
    };
    let text = |word: &OsString| {
        word.to_str().map(str::to_owned).ok_or_else(|| usage(format!("{word:?} is not UTF-8")))
    };
    let object = |[key, target, file]: &[OsString; 3]| {
        Ok(NewObject::new(text(key)?, TargetId::parse_typed(&text(target)?)?, file))
    };
    triples.iter().map(object).collect()
}
