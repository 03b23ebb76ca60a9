//! A new file, planned as edits to an old one and then written in one pass.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, Refusal, Result};

const COPY_BUFFER: u64 = 256 << 10;

/// For an input that is no longer what was planned with.
pub(super) fn changed() -> Error {
    Refusal::Busy.because("it changed while it was read; run again")
}

/// Gets bytes from elsewhere when they are written, so that a plan need not hold them.
#[derive(Clone)]
pub struct Fetch(pub Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>);

impl std::fmt::Debug for Fetch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Fetch")
    }
}

impl Fetch {
    fn part(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = self.0()?;
        if (bytes.len() as u64) < range.end {
            return Err(
                Refusal::Busy.because("an object changed while it was being written; run again")
            );
        }
        bytes.truncate(range.end as usize);
        bytes.drain(..range.start as usize);
        Ok(bytes)
    }
}

/// A run of output bytes.
#[derive(Clone, Debug)]
pub(super) enum Piece {
    /// This range of the input.
    Copy(Range<u64>),
    Bytes(Vec<u8>),
    Zeros(u64),
    /// This range of what is fetched.
    Fetched(Fetch, Range<u64>),
}

impl Piece {
    pub fn len(&self) -> u64 {
        match self {
            Self::Copy(range) | Self::Fetched(_, range) => range.end - range.start,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Zeros(len) => *len,
        }
    }

    /// The part of it that starts `start` bytes in.
    fn part(&self, start: u64, len: u64) -> Self {
        match self {
            Self::Copy(range) => Self::Copy(range.start + start..range.start + start + len),
            Self::Bytes(bytes) => Self::Bytes(bytes[start as usize..][..len as usize].to_vec()),
            Self::Zeros(_) => Self::Zeros(len),
            Self::Fetched(fetch, range) => {
                Self::Fetched(fetch.clone(), range.start + start..range.start + start + len)
            }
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

    /// The whole input with these edits.
    pub fn into_rewrite(self, input: &Input) -> Result<Rewrite> {
        Ok(Rewrite::new(self.apply(0..input.len())?, Vec::new()))
    }

    /// The pieces that `range` of the input turns into.
    pub fn apply(mut self, range: Range<u64>) -> Result<Vec<Piece>> {
        self.0.sort_by_key(|(at, _)| (at.start, at.end));
        let mut pieces = Vec::new();
        let mut done = range.start;
        for (at, replacement) in self.0 {
            if at.start < done || at.end > range.end {
                return Err(Refusal::Unrewritable
                    .because(format!("its tables overlap at offset {}", at.start)));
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
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// What the user should know about the result.
    pub notes: Vec<String>,
    pieces: Vec<Piece>,
    /// Where each piece ends in the new file.
    ends: Vec<u64>,
}

impl Rewrite {
    pub(super) fn new(pieces: Vec<Piece>, notes: Vec<String>) -> Self {
        let ends = pieces.iter().scan(0, |end, piece| {
            *end += piece.len();
            Some(*end)
        });
        Self { notes, ends: ends.collect(), pieces }
    }

    /// The length of the new file.
    pub fn size(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The pieces of a range of the new file.
    fn pieces_in(&self, range: Range<u64>) -> impl Iterator<Item = Piece> {
        let first = self.ends.partition_point(|&end| end <= range.start);
        let later = self.pieces[first..].iter().zip(&self.ends[first..]);
        later.map_while(move |(piece, &end)| {
            let start = end - piece.len();
            let from = start.max(range.start);
            (start < range.end).then(|| piece.part(from - start, end.min(range.end) - from))
        })
    }

    /// The new file as an input, so that a further change can be planned before this is written.
    pub fn preview(&self, input: &Arc<Input>) -> Input {
        // Reading changes nothing in it, so a panic cannot leave it half changed.
        let rewrite = std::panic::AssertUnwindSafe(self.clone());
        let original = input.clone();
        input.derive(self.size(), move |offset, mut buffer| {
            for piece in rewrite.pieces_in(offset..offset + buffer.len() as u64) {
                let (part, rest) = buffer.split_at_mut(piece.len() as usize);
                match piece {
                    Piece::Copy(range) => original.read_exact_at(range.start, part)?,
                    Piece::Bytes(bytes) => part.copy_from_slice(&bytes),
                    Piece::Zeros(_) => part.fill(0),
                    Piece::Fetched(fetch, range) => part.copy_from_slice(&fetch.part(&range)?),
                }
                buffer = rest;
            }
            Ok(())
        })
    }

    /// This change, and then one that was planned on its [preview](Self::preview).
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        let mut pieces = Vec::new();
        for piece in next.pieces {
            match piece {
                Piece::Copy(range) => pieces.extend(self.pieces_in(range)),
                own => pieces.push(own),
            }
        }
        Self::new(pieces, [self.notes, next.notes].concat())
    }

    /// Writes the new file, from the input that it was planned for.
    pub fn write_to(&self, input: &Input, out: &mut dyn Write) -> Result<()> {
        let mut out = io::BufWriter::with_capacity(COPY_BUFFER as usize, out);
        let mut buffer = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Bytes(bytes) => out.write_all(bytes)?,
                Piece::Fetched(fetch, range) => out.write_all(&fetch.part(range)?)?,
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
