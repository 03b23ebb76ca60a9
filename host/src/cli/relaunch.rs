//! Starting this command in another process.

use std::ffi::OsString;
use std::sync::OnceLock;
use std::{env, io};

/// The program and its first arguments, where that is not the running executable alone.
static WORDS: OnceLock<Vec<OsString>> = OnceLock::new();

pub(super) fn set(words: Vec<OsString>) {
    WORDS.get_or_init(|| words);
}

pub(super) fn words() -> io::Result<Vec<OsString>> {
    WORDS.get().cloned().map_or_else(|| Ok(vec![env::current_exe()?.into()]), Ok)
}
