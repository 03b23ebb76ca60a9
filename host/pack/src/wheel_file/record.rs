//! A wheel's RECORD: the digest and size of every file.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kpack_base::{Progress, Result};
use sha2::{Digest, Sha256};

/// What follows a file's name in its line.
pub struct Fingerprint(pub String);

impl Fingerprint {
    /// Of what `content` writes, which goes on to `to`.
    pub fn of(
        to: &mut dyn Write,
        progress: &Progress,
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Self> {
        let mut hashing = Hashing { to, progress, hash: Sha256::new(), size: 0 };
        content(&mut hashing)?;
        let digest = URL_SAFE_NO_PAD.encode(hashing.hash.finalize());
        Ok(Self(format!("sha256={digest},{}", hashing.size)))
    }
}

struct Hashing<'a> {
    to: &'a mut dyn Write,
    /// Every byte of a wheel passes here, so this is where a long member is cancelled.
    progress: &'a Progress,
    hash: Sha256,
    size: u64,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.progress.check().map_err(io::Error::other)?;
        self.to.write_all(bytes)?;
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    /// Not passed on, since it would end a deflate block.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Record(String);

impl Record {
    pub fn add(&mut self, name: &str, fingerprint: &Fingerprint) {
        self.0 += &row([name].into_iter().chain(fingerprint.0.split(',')));
    }

    /// The text, which ends with its own line.
    pub fn finish(self, own_name: &str) -> String {
        self.0 + &row([own_name, "", ""])
    }
}

/// A name as the first field of a line.
pub fn quoted(name: &str) -> String {
    row([name]).trim_end_matches('\n').to_owned()
}

fn row<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let mut bytes = Vec::new();
    csv::Writer::from_writer(&mut bytes).write_record(fields).expect("a vector takes any row");
    String::from_utf8(bytes).expect("the fields are text")
}
