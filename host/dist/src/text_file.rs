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
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let cause = format!("it is not {} text; save the file as UTF-8", encoding.name());
        return Err(Error::malformed(cause).in_file(path));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The error for a line that a parser has refused. Editors hide zero bytes, so it tells of them.
pub(crate) fn at_line(path: &Path, text: &str, line: usize, cause: impl Display) -> Error {
    let zeros = "; it has zero bytes, as UTF-16 with no byte-order mark does: save it as UTF-8";
    let advice = if text.contains('\0') { zeros } else { "" };
    Error::malformed(format!("line {line}: {cause}{advice}")).in_file(path)
}
