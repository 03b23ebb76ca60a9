//! A new file, planned as edits to an old one and then written in one pass.

use std::io::{
    Read, Write, {self},
};
use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Result};

const COPY_BUFFER: u64 = 256 << 10;

/// A run of output bytes.
#[derive(Clone, Debug)]
pub(super) enum Piece {
    /// This range of the input.
    Copy(Range<u64>),
    Bytes(Vec<u8>),
    Zeros(u64),
}

impl Piece {
    fn len(&self) -> u64 {
        match self {
            Self::Copy(range) => range.end - range.start,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Zeros(len) => *len,
        }
    }
}

/// Replacements for ranges of the input, in any order.
#[derive(Clone, Debug, Default)]
pub(super) struct Edits(Vec<(Range<u64>, Vec<Piece>)>);

impl Edits {
    /// Replaces bytes with as many others.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) {
        self.replace(offset..offset + bytes.len() as u64, vec![Piece::Bytes(bytes.to_vec())]);
    }

    /// Replaces a range, which may be empty, with pieces of any length.
    pub fn replace(&mut self, range: Range<u64>, pieces: Vec<Piece>) {
        self.0.push((range, pieces));
    }

    /// Removes the edits that start in `range`, and returns that range as they would leave it.
    pub fn take(&mut self, range: Range<u64>) -> Result<Vec<Piece>> {
        Self(self.0.extract_if(.., |(at, _)| range.contains(&at.start)).collect()).apply(range)
    }

    /// The pieces that `range` of the input turns into.
    pub fn apply(mut self, range: Range<u64>) -> Result<Vec<Piece>> {
        self.0.sort_by_key(|(at, _)| (at.start, at.end));
        let mut pieces = Vec::new();
        let mut done = range.start;
        for (at, replacement) in self.0 {
            if at.start < done || at.end > range.end {
                return Err(Error::refused(format!("its tables overlap at offset {}", at.start)));
            }
            pieces.push(Piece::Copy(done..at.start));
            pieces.extend(replacement);
            done = at.end;
        }
        pieces.push(Piece::Copy(done..range.end));
        Ok(pieces)
    }
}

/// A binary's new form, ready to be written.
#[derive(Debug)]
pub struct Rewrite {
    /// What the user should know about the result.
    pub notes: Vec<String>,
    pieces: Vec<Piece>,
}

impl Rewrite {
    pub(super) fn new(pieces: Vec<Piece>, notes: Vec<String>) -> Self {
        Self { notes, pieces }
    }

    /// The length of the new file.
    pub fn len(&self) -> u64 {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// Writes the new file, from the input that it was planned for.
    pub fn write_to(&self, input: &Input, out: &mut dyn Write) -> Result<()> {
        let mut out = io::BufWriter::with_capacity(COPY_BUFFER as usize, out);
        let mut buffer = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Bytes(bytes) => out.write_all(bytes)?,
                Piece::Zeros(len) => _ = io::copy(&mut io::repeat(0).take(*len), &mut out)?,
                Piece::Copy(range) => {
                    for start in range.clone().step_by(COPY_BUFFER as usize) {
                        input
                            .read_reusing(start..range.end.min(start + COPY_BUFFER), &mut buffer)?;
                        out.write_all(&buffer)?;
                    }
                }
            }
        }
        Ok(out.flush()?)
    }
}
