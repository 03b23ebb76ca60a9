//! Text files as editors save them.

use std::fmt::Display;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result};
use kpack_install::wheel::source::check_text_size;

/// Reads UTF-8, or UTF-16 with a byte-order mark. The mark is dropped and lines end in `\n`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let input = Input::open(path)?;
    check_text_size(input.len()).in_file(path)?;
    let bytes = input.read(0..input.len())?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().position(|line| line.contains(['\u{fffd}', '\0'])) {
        Some(index) => {
            Err(at_line(path, index + 1, "it is not UTF-8 text; save the file as UTF-8"))
        }
        None => Ok(text),
    }
}

pub(crate) fn at_line(path: &Path, line: usize, cause: impl Display) -> Error {
    Error::malformed(format!("line {line}: {cause}")).in_file(path)
}
