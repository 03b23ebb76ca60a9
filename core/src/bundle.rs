//! Clang's offload bundles: the GPU code of one translation unit, for every target.
//!
//! Only headers are parsed, so a caller can read the first few kilobytes of a huge bundle and get
//! byte ranges back. [`Error::BundleTruncated`] asks for more.
//!
//! ```
//! use kpack_core::bundle::Bundle;
//!
//! let id = "hipv4-amdgcn-amd-amdhsa--gfx1100";
//! let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
//! bytes.extend([1, 4096, 100, id.len() as u64].map(u64::to_le_bytes).concat());
//! bytes.extend(id.as_bytes());
//!
//! let Bundle::Plain(bundle) = Bundle::parse(&bytes)? else { unreachable!() };
//! let entry = bundle.entries().next().unwrap();
//! assert_eq!((entry.target(), entry.range), (Some("gfx1100"), 4096..4196));
//! # Ok::<(), kpack_core::Error>(())
//! ```

use core::ops::Range;

use nom::bytes::streaming::take;
use nom::number::streaming::{le_u16, le_u32, le_u64};
use nom::{IResult, Parser};

use crate::{Error, Result};

const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// What the ID of an entry for a GPU has in front of its target.
pub const HIP_ID_PREFIX: &str = "hipv4-amdgcn-amd-amdhsa--";

/// The start of a plain bundle with these IDs, and the place of each one's payload.
#[cfg(feature = "alloc")]
pub fn encode_table(entries: &[(impl AsRef<str>, Range<u64>)]) -> alloc::vec::Vec<u8> {
    let mut table = PLAIN_MAGIC.to_vec();
    table.extend((entries.len() as u64).to_le_bytes());
    for (id, range) in entries {
        let id = id.as_ref();
        for field in [range.start, range.end - range.start, id.len() as u64] {
            table.extend(field.to_le_bytes());
        }
        table.extend(id.as_bytes());
    }
    table
}

/// The header of a bundle of either kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Bundle<'a> {
    /// A table of entries, followed by their bytes.
    Plain(Plain<'a>),
    /// One compressed stream that holds a plain bundle.
    Compressed(Compressed),
}

/// The entry table of a plain bundle.
#[derive(Clone, Debug)]
pub struct Plain<'a> {
    table: &'a [u8],
    size: u64,
}

/// One payload of a plain bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub id: &'a str,
    /// The payload's place, counted from the bundle's magic.
    pub range: Range<u64>,
}

/// The header of a compressed bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compressed {
    /// The version of the header: 1, 2 or 3.
    pub version: u16,
    /// How the stream is compressed.
    pub method: Method,
    /// Where the stream starts.
    pub header_size: u64,
    /// Header and stream together. Version 1 does not say: its stream must be decoded to its end.
    pub size: Option<u64>,
    /// The size of the plain bundle inside.
    pub plain_size: u64,
}

/// The codec of a compressed bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// A zlib stream.
    Zlib,
    /// A zstd frame.
    Zstd,
}

fn refusal(error: nom::Err<()>) -> Error {
    if error.is_incomplete() { Error::BundleTruncated } else { Error::BundleDamaged }
}

fn entry(input: &[u8]) -> IResult<&[u8], Entry<'_>, ()> {
    let (input, (offset, size, id_len)) = (le_u64, le_u64, le_u64).parse(input)?;
    let (input, id) = take(usize::try_from(id_len).unwrap_or(usize::MAX)).parse(input)?;
    match (core::str::from_utf8(id), offset.checked_add(size)) {
        (Ok(id), Some(end)) => Ok((input, Entry { id, range: offset..end })),
        _ => Err(nom::Err::Failure(())),
    }
}

impl<'a> Bundle<'a> {
    /// Whether `bytes` start with either magic.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(PLAIN_MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
    }

    /// Parses the header at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if let Some(rest) = bytes.strip_prefix(PLAIN_MAGIC) {
            Plain::parse(rest).map(Self::Plain).map_err(refusal)
        } else if let Some(rest) = bytes.strip_prefix(COMPRESSED_MAGIC) {
            Compressed::parse(rest).map(Self::Compressed)
        } else {
            Err(Error::NotABundle)
        }
    }
}

impl<'a> Plain<'a> {
    fn parse(input: &'a [u8]) -> Result<Self, nom::Err<()>> {
        let (table, count) = le_u64(input)?;
        let (mut rest, mut payload_end) = (table, 0);
        for _ in 0..count {
            let (after, Entry { range, .. }) = entry(rest)?;
            rest = after;
            payload_end = payload_end.max(range.end);
        }
        let table_end = (PLAIN_MAGIC.len() + input.len() - rest.len()) as u64;
        let table = table.get(..table.len() - rest.len()).unwrap_or_default();
        Ok(Self { table, size: table_end.max(payload_end) })
    }

    /// The bundle's length, which it does not state: the end of its last payload.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Every entry, the host's too, in table order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut table = self.table;
        core::iter::from_fn(move || {
            let (rest, entry) = entry(table).ok()?;
            table = rest;
            Some(entry)
        })
    }
}

impl<'a> Entry<'a> {
    /// Whether this is the host's entry, which is normally empty.
    pub fn is_host(&self) -> bool {
        self.id.starts_with("host")
    }

    /// The target under which an archive files this code: what follows the ID's kind and triple.
    ///
    /// Toolchains have written triples of three and of four fields, and any field may be empty.
    /// So the target starts at the first field that is spelled like a processor.
    pub fn target(&self) -> Option<&'a str> {
        const PROCESSOR_PREFIXES: [&str; 3] = ["gfx", "amdgcnspirv", "sm_"];
        if self.is_host() {
            return None;
        }
        let mut tails = self.id.match_indices('-').filter_map(|(at, _)| self.id.get(at + 1..));
        let is_target = |tail: &&str| PROCESSOR_PREFIXES.iter().any(|name| tail.starts_with(name));
        // Any other processor must stand behind a triple of four fields.
        let target = tails.clone().find(is_target).or_else(|| tails.nth(4));
        let target = target.or_else(|| Some(self.id.rsplit_once("--")?.1));
        target.filter(|target| !target.is_empty())
    }
}

impl Compressed {
    fn parse(input: &[u8]) -> Result<Self> {
        let (fields, (version, method)) = (le_u16, le_u16).parse(input).map_err(refusal)?;
        let narrow = || le_u32.map(u64::from);
        let (rest, (size, plain_size, _hash)) = match version {
            1 => (narrow(), le_u64).map(|(plain, hash)| (None, plain, hash)).parse(fields),
            2 => (narrow().map(Some), narrow(), le_u64).parse(fields),
            3 => (le_u64.map(Some), le_u64, le_u64).parse(fields),
            _ => return Err(Error::BundleVersion(version)),
        }
        .map_err(refusal)?;
        let method = match method {
            0 => Method::Zlib,
            1 => Method::Zstd,
            _ => return Err(Error::BundleMethod(method)),
        };
        let header_size = (COMPRESSED_MAGIC.len() + input.len() - rest.len()) as u64;
        if size.is_some_and(|size| size < header_size) {
            return Err(Error::BundleDamaged);
        }
        Ok(Self { version, method, header_size, size, plain_size })
    }
}
