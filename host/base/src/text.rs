//! Text files as editors save them.

use std::path::Path;

use crate::input::Input;
use crate::{Error, InFile, Result};

/// Refuses a length that no configuration or metadata has.
pub fn check_size(len: u64) -> Result<()> {
    if len > 16 << 20 {
        return Err(Error::malformed("it is past the limit of 16 MiB for text"));
    }
    Ok(())
}

/// Reads UTF-8, or UTF-16 with a byte-order mark. The mark is dropped and lines end in `\n`.
pub fn read(path: &Path) -> Result<String> {
    let input = Input::open(path)?;
    check_size(input.len()).in_file(path)?;
    let bytes = input.read(0..input.len())?;
    let units = |decode: fn([u8; 2]) -> u16| -> Vec<_> {
        bytes.as_chunks().0.iter().copied().map(decode).collect()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => String::from_utf16_lossy(&units(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => String::from_utf16_lossy(&units(u16::from_be_bytes)),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().position(|line| line.contains(['\u{fffd}', '\0'])) {
        Some(at) => Err(at_line(path, at + 1, "it is not UTF-8 text; save the file as UTF-8")),
        None => Ok(text),
    }
}

pub fn at_line(path: &Path, line: usize, cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!("line {line}: {cause}")).in_file(path)
}

/// Text that cannot steer a terminal: every control character but the line feed is replaced.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
