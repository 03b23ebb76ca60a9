//! pip's RECORD. The rows that stay keep their bytes.

use kpack_base::Result;
use kpack_install::records::rows;

use super::truth::{Entry, Truth};
use crate::wheel_file::record::Fingerprint;

pub(super) fn revised(old: &[u8], truth: &mut Truth<'_>) -> Result<Vec<u8>> {
    let ending = if old.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let row_of = |name: &str, file: &Fingerprint| file.row(name).trim_end().to_owned();
    let mut new = Vec::new();
    let mut copied = 0;
    for row in rows(old) {
        let (text, end) = match truth.of(&row.name, row.size)? {
            Entry::Is(file) if !row.digest.is_empty() && !file.is(&row.digest, row.size) => {
                (row_of(&row.name, &file), row.span.end)
            }
            Entry::Goes => {
                let breaks = old[row.span.end..].iter().take_while(|byte| b"\r\n".contains(byte));
                (String::new(), row.span.end + breaks.count())
            }
            _ => continue,
        };
        new.extend([&old[copied..row.span.start], text.as_bytes()].concat());
        copied = end;
    }
    new.extend(&old[copied..]);
    for (name, file) in truth.missing()? {
        if !new.ends_with(b"\n") {
            new.extend(ending.as_bytes());
        }
        new.extend((row_of(&name, &file) + ending).as_bytes());
    }
    Ok(new)
}
