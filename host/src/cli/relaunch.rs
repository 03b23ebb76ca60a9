//! Starting this command in another process.

use std::ffi::OsString;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

/// The program and its first arguments, where that is not the running executable alone.
static WORDS: OnceLock<Vec<OsString>> = OnceLock::new();

pub(super) fn set(words: Vec<OsString>) {
    WORDS.get_or_init(|| words);
}

pub(super) fn command() -> io::Result<Command> {
    let Some((program, arguments)) = WORDS.get().and_then(|words| words.split_first()) else {
        return Ok(Command::new(env::current_exe()?));
    };
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}
