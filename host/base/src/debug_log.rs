//! The log that `ROCM_KPACK_DEBUG` turns on. It is all that the libraries ever print.

#![expect(clippy::disallowed_methods, reason = "the user has asked for this log")]

use std::io::{self, Write};

use crate::text::printable;

/// Writes each line of `text` to standard error after `prefix`, in one piece.
pub fn write(prefix: &str, text: &str) {
    let text = printable(text);
    let lines: String = text.lines().map(|line| format!("{prefix}: {line}\n")).collect();
    // A closed standard error must not fail a load.
    let _ = io::stderr().write_all(lines.as_bytes());
}
