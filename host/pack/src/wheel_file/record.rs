//! A wheel's RECORD: the digest and size of every file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kpack_base::{InFile, Progress, Result};
use kpack_install::wheel::source::copy;
use sha2::{Digest, Sha256};

/// A file's SHA-256 and size.
pub struct Fingerprint {
    sha256: [u8; 32],
    pub size: u64,
}

impl Fingerprint {
    /// Of what `content` writes, which goes on to `to`.
    pub fn of(
        to: &mut dyn Write,
        progress: &Progress,
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Self> {
        let mut hashing = Hashing { to, progress, hash: Sha256::new(), size: 0 };
        content(&mut hashing)?;
        Ok(Self { sha256: hashing.hash.finalize().into(), size: hashing.size })
    }

    pub fn of_file(path: &Path, progress: &Progress) -> Result<Self> {
        let read = |to: &mut dyn Write| copy(File::open(path)?, u64::MAX, to);
        Self::of(&mut io::sink(), progress, read).in_file(path)
    }

    /// As pip spells it.
    pub fn digest(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.sha256)
    }

    /// As conda spells it.
    pub fn hex(&self) -> String {
        self.sha256.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Whether a row with this digest and size is true.
    pub fn is(&self, digest: &str, size: Option<u64>) -> bool {
        digest.strip_prefix("sha256=") == Some(&self.digest()) && size == Some(self.size)
    }

    /// Its line in a RECORD.
    pub fn row(&self, name: &str) -> String {
        row([name, &format!("sha256={}", self.digest()), &self.size.to_string()])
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
        self.0 += &fingerprint.row(name);
    }

    /// The text, which ends with its own line.
    pub fn finish(self, own_name: &str) -> String {
        self.0 + &row([own_name, "", ""])
    }
}

fn row<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let mut bytes = Vec::new();
    csv::Writer::from_writer(&mut bytes).write_record(fields).expect("a vector takes any row");
    String::from_utf8(bytes).expect("the fields are text")
}
