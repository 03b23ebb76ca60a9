//! One object's line in the table of contents.

use core::ops::Range;

use crate::Malformed;
use crate::msgpack::{Parsed, Reader, Token, required};

/// The TOC, `toc`, a key's targets, and then an entry.
const ENTRY_DEPTH: usize = 4;

/// One code object for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Normally `<binary path>#<index>`, but any string will do.
    pub key: &'a str,
    /// The target ID, such as `gfx90a:xnack-`.
    pub target: &'a str,
    /// Which stored object this is. Identical objects may share one.
    pub ordinal: u64,
    /// The decoded size. An uncompressed archive may leave it out.
    pub size: Option<u64>,
    /// The low 32 bits of the object's XXH64. AMD's archives have none.
    pub checksum: Option<u32>,
    /// Where the compressed bytes are. Without it, a reader walks the [`Chain`](super::Chain).
    pub frame: Option<Range<u64>>,
    /// The free-form `metadata` value as MessagePack, or nothing.
    pub metadata: &'a [u8],
}

impl<'a> Entry<'a> {
    fn parse(key: &'a str, reader: &mut Reader<'a>) -> Parsed<Self> {
        let target = reader.str()?;
        let (mut ordinal, mut size, mut checksum) = (None, None, None);
        let (mut frame_offset, mut frame_size, mut metadata) = (None, None, &[][..]);
        reader.fields(ENTRY_DEPTH, |field, reader| {
            let number = match field {
                "ordinal" => &mut ordinal,
                "original_size" => &mut size,
                "checksum" => &mut checksum,
                "frame_offset" => &mut frame_offset,
                "frame_size" => &mut frame_size,
                "metadata" => {
                    metadata = reader.skip(ENTRY_DEPTH)?;
                    return Ok(true);
                }
                _ => return Ok(false),
            };
            *number = Some(reader.uint()?);
            Ok(true)
        })?;
        if matches!(Reader::new(metadata).token(), Ok(Token::Nil)) {
            metadata = &[];
        }
        let checksum = checksum.map(u32::try_from).transpose();
        Ok(Self {
            key,
            target,
            ordinal: required(ordinal, "ordinal")?,
            size,
            checksum: checksum.map_err(|_| Malformed::NotAnInteger)?,
            frame: frame_offset.zip(frame_size).map(|(start, len)| span(start, len)),
            metadata,
        })
    }
}

/// A sum that overflows becomes a range that no archive holds.
pub(super) fn span(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// Walks the map of keys to maps of targets.
#[derive(Clone, Debug, Default)]
pub(super) struct Entries<'a> {
    pub reader: Reader<'a>,
    keys_left: usize,
    key: &'a str,
    targets_left: usize,
}

impl<'a> Entries<'a> {
    pub fn new(mut reader: Reader<'a>) -> Parsed<Self> {
        let keys_left = reader.map()?;
        Ok(Self { reader, keys_left, key: "", targets_left: 0 })
    }

    pub fn keys_left(&self) -> usize {
        self.keys_left
    }

    pub fn try_next(&mut self) -> Parsed<Option<Entry<'a>>> {
        while self.targets_left == 0 {
            let Some(keys_left) = self.keys_left.checked_sub(1) else { return Ok(None) };
            self.keys_left = keys_left;
            self.key = self.reader.str()?;
            self.targets_left = self.reader.map()?;
        }
        self.targets_left -= 1;
        Entry::parse(self.key, &mut self.reader).map(Some)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        self.try_next().ok().flatten()
    }
}
