//! Readable builders for MessagePack and archives.

use std::ops::Range;

use kpack_core::archive::{Header, Index, Stored, Toc};
use kpack_core::{Error, Result};
use rmp::encode;

/// One encoded MessagePack value.
#[derive(Clone, Debug)]
pub struct Value(pub Vec<u8>);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        let mut bytes = Vec::new();
        encode::write_str(&mut bytes, text).unwrap();
        Self(bytes)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        let mut bytes = Vec::new();
        encode::write_uint(&mut bytes, number).unwrap();
        Self(bytes)
    }
}

/// A map whose keys keep their order.
#[derive(Clone, Debug, Default)]
pub struct Map(pub Vec<(Value, Value)>);

/// `map! { "key" => value, ... }`
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::build::Map(vec![$(($key.into(), $value.into())),*])
    };
}
pub(crate) use map;

impl Map {
    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(other, _)| other.0 != Value::from(key).0);
        self
    }

    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        let mut map = self.without(key);
        map.0.push((key.into(), value.into()));
        map
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode::write_map_len(&mut bytes, self.0.len() as u32).unwrap();
        self.0.iter().for_each(|(key, value)| bytes.extend([&key.0[..], &value.0].concat()));
        bytes
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self(map.bytes())
    }
}

pub fn array(items: impl IntoIterator<Item: Into<Value>>) -> Value {
    let items: Vec<_> = items.into_iter().map(|item| item.into().0).collect();
    let mut bytes = Vec::new();
    encode::write_array_len(&mut bytes, items.len() as u32).unwrap();
    Value([bytes, items.concat()].concat())
}

/// Arrays inside each other.
pub fn nested(levels: usize) -> Value {
    Value([vec![0x91; levels], vec![0]].concat())
}

/// An integer under one of the tags 0xcc to 0xd3: unsigned, then signed, of 1, 2, 4 and 8 bytes.
pub fn tagged(tag: u8, number: u64) -> Value {
    Value([&[tag], &number.to_be_bytes()[8 - (1 << (tag & 3))..]].concat())
}

/// An array of the types that no known key has.
pub fn every_type() -> Value {
    let encodings: [&[u8]; 12] = [
        b"\xc0",
        b"\xc2",
        b"\xc3",
        b"\xff",
        b"\xd1\xff\x00",
        b"\xca1234",
        b"\xcb12345678",
        b"\xc4\x02\xc1\xc1",
        b"\xc7\x01\x05\xc1",
        b"\xd5\x05\xc1\xc1",
        b"\xdc\x00\x01\x00",
        b"\xdf\x00\x00\x00\x01\x01\xda\x00\x01a",
    ];
    array(encodings.map(|bytes| Value(bytes.to_vec())))
}

/// An archive with a 16-byte header, so the payload starts at 16.
pub fn archive(payload: &[u8], toc: impl Into<Value>) -> Vec<u8> {
    let toc_offset = 16 + payload.len() as u64;
    [b"KPAK\x01\0\0\0", &toc_offset.to_le_bytes(), payload, &toc.into().0].concat()
}

/// The value of `toc` for one entry, under the key `k` and the target `t`.
pub fn only(entry: Map) -> Map {
    map! { "k" => map! { "t" => entry } }
}

/// An uncompressed archive's TOC with one entry and one blob.
pub fn one_blob(entry: Map, offset: u64, size: u64) -> Map {
    map! { "toc" => only(entry), "blobs" => array([map! { "offset" => offset, "size" => size }]) }
}

/// A count, then each frame behind its length.
pub fn chain(frames: &[&[u8]]) -> Vec<u8> {
    let word = |len: usize| (len as u32).to_le_bytes().to_vec();
    let linked = frames.iter().flat_map(|frame| [word(frame.len()), frame.to_vec()]);
    [word(frames.len())].into_iter().chain(linked).flatten().collect()
}

/// The TOC of a compressed archive whose whole payload is its chain.
pub fn chained(scheme: &str, region: &[u8], entry: Map) -> Map {
    map! {
        "toc" => only(entry),
        "compression_scheme" => scheme,
        "zstd_offset" => 16,
        "zstd_size" => region.len() as u64,
    }
}

pub fn slice(bytes: &[u8], range: Range<u64>) -> &[u8] {
    &bytes[range.start as usize..range.end as usize]
}

/// Opens an archive with both readers, which must agree on any error.
pub fn open(bytes: &[u8]) -> Result<(Toc<'_>, Index)> {
    let header = Header::parse(bytes, bytes.len() as u64)?;
    let toc = slice(bytes, header.toc_range());
    let (toc, index) = (Toc::parse(&header, toc), Index::parse(&header, toc));
    assert_eq!(toc.as_ref().err(), index.as_ref().err());
    Ok((toc?, index?))
}

/// Finds and locates an entry with both readers, which must agree.
pub fn locate_in(bytes: &[u8], key: &str, target: &str) -> Result<Option<Stored>> {
    let (toc, index) = open(bytes)?;
    assert_eq!(toc.find(key, target), index.find(key, target));
    let Some(entry) = toc.find(key, target) else { return Ok(None) };
    let walk = |ordinal| {
        let mut chain = index.chain(&mut &*bytes)?;
        let mut frames = std::iter::from_fn(|| chain.next(&mut &*bytes).transpose());
        let wanted = frames.by_ref().zip(0..).find(|(frame, at)| frame.is_err() || *at == ordinal);
        wanted.map(|(frame, _)| frame).transpose()
    };
    let stored = toc.locate(&entry, &mut &*bytes);
    assert_eq!(stored, index.locate::<Error>(&entry, walk));
    stored.map(Some)
}

/// Locates the entry that [`only`] made.
pub fn locate(payload: &[u8], toc: Map) -> Result<Stored> {
    locate_in(&archive(payload, toc), "k", "t").map(Option::unwrap)
}
