//! Offload bundles in a file: finding them, and reading their payloads.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::{Error, Result};
use kpack_core::bundle::{
    Compressed, {self as format},
};

use super::stream::Stream;

pub(super) const PAGE: u64 = 4096;
/// After the entry table of a slimmed bundle come this, its former targets with a space after each,
/// and a zero. No entry covers them, so to every other reader they are padding.
pub(super) const SLIMMED_FROM: &str = "kpack slimmed: ";
/// Real entry tables are under 4 KiB.
const TABLE_LIMIT: u64 = 16 << 20;

/// One bundle. Its ordinal in its section is the index in its wrappers and keys.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// Its place in the file.
    pub range: Range<u64>,
    pub(super) compressed: Option<Compressed>,
    /// Whether each entry is a section of an object file, as with `-fgpu-rdc`.
    pub(crate) is_in_sections: bool,
    /// Its entries, in table order.
    pub payloads: Vec<Payload>,
    /// The targets whose code slimming has taken from it.
    pub former_targets: Vec<String>,
}

/// One entry of a bundle.
#[derive(Clone, Debug)]
pub struct Payload {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx1100`.
    pub id: String,
    /// `None` for the host's entry, and for an ID that names no target.
    pub target: Option<String>,
    /// Whether it is the host's entry.
    pub is_host: bool,
    /// Its place in the plain bundle.
    pub(super) range: Range<u64>,
}

impl Payload {
    /// Its length once decoded.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// The bundles of a section, in order. It steps by their sizes: a magic may occur in a payload.
pub fn read_all(input: &Arc<Input>, section: Range<u64>) -> Result<Vec<Bundle>> {
    let mut bundles = Vec::new();
    let mut position = section.start;
    while let Some(start) = skip_padding(input, position..section.end)? {
        let bundle =
            Bundle::read(input, start..section.end).map_err(|error| locate(error, input, start))?;
        position = bundle.range.end;
        bundles.push(bundle);
    }
    Ok(bundles)
}

fn locate(error: Error, input: &Input, bundle_start: u64) -> Error {
    error.about(format_args!("bundle at {bundle_start:#x}")).in_file(input.path())
}

fn skip_padding(input: &Input, mut rest: Range<u64>) -> Result<Option<u64>> {
    while !rest.is_empty() {
        let page = input.read(rest.start..rest.end.min(rest.start + PAGE))?;
        if let Some(at) = page.iter().position(|&byte| byte != 0) {
            return Ok(Some(rest.start + at as u64));
        }
        rest.start += page.len() as u64;
    }
    Ok(None)
}

fn payloads_of(plain: &format::Plain<'_>) -> Vec<Payload> {
    let payload = |entry: format::Entry<'_>| Payload {
        id: entry.id.to_owned(),
        target: entry.target().map(str::to_owned),
        is_host: entry.is_host(),
        range: entry.range,
    };
    plain.entries().map(payload).collect()
}

/// `start` is the first page of a plain bundle, or all of it.
fn former_targets(plain: &format::Plain<'_>, start: &[u8]) -> Vec<String> {
    let table = Vec::from_iter(plain.entries().map(|entry| (entry.id, entry.range)));
    let after_table = start.get(format::encode_table(&table).len()..).unwrap_or_default();
    let text = CStr::from_bytes_until_nul(after_table).ok().and_then(|text| text.to_str().ok());
    let list = text.and_then(|text| text.strip_prefix(SLIMMED_FROM)).unwrap_or_default();
    list.split_whitespace().map(str::to_owned).collect()
}

enum Head {
    Plain { size: u64, payloads: Vec<Payload>, former_targets: Vec<String> },
    Compressed(Compressed),
}

/// Reads more and more of a bundle of at most `room` bytes, until its header is whole.
fn read_head(room: u64, mut grow: impl FnMut(&mut Vec<u8>, u64) -> Result<()>) -> Result<Head> {
    let mut start = Vec::new();
    let mut len = room.min(PAGE);
    loop {
        grow(&mut start, len)?;
        match format::Bundle::parse(&start) {
            Ok(format::Bundle::Plain(plain)) if plain.size() <= room => {
                let (payloads, former_targets) =
                    (payloads_of(&plain), former_targets(&plain, &start));
                return Ok(Head::Plain { size: plain.size(), payloads, former_targets });
            }
            Ok(format::Bundle::Compressed(header)) if header.size.unwrap_or(0) <= room => {
                return Ok(Head::Compressed(header));
            }
            Ok(_) => return Err(kpack_core::Error::BundleTruncated.into()),
            Err(kpack_core::Error::BundleTruncated) if len >= TABLE_LIMIT => {
                return Err(Error::malformed("its entry table is past the limit of 16 MiB"));
            }
            Err(kpack_core::Error::BundleTruncated) if len < room => len = room.min(len * 4),
            Err(error) => return Err(error.into()),
        }
    }
}

impl Bundle {
    fn read(input: &Arc<Input>, room: Range<u64>) -> Result<Self> {
        let start = room.start;
        let header = match read_head(room.end - start, |bytes, len| {
            input.read_reusing(start..start + len, bytes)
        })? {
            Head::Plain { size, payloads, former_targets } => {
                return Ok(Self {
                    range: start..start + size,
                    compressed: None,
                    is_in_sections: false,
                    payloads,
                    former_targets,
                });
            }
            Head::Compressed(header) => header,
        };
        let stated_end = header.size.map(|size| start + size);
        let mut stream = Stream::open(input, &header, start..stated_end.unwrap_or(room.end))?;
        let inside =
            read_head(header.plain_size, |bytes, len| stream.append(len - stream.position, bytes))?;
        let Head::Plain { payloads, former_targets, .. } = inside else {
            return Err(Error::malformed("it holds another compressed bundle"));
        };
        let end = stated_end.map_or_else(|| stream.finish(), Ok)?;
        Ok(Self {
            range: start..end,
            compressed: Some(header),
            is_in_sections: false,
            payloads,
            former_targets,
        })
    }

    /// Stands for the sections of an object file that each hold one entry. `entries` has their IDs
    /// and their places in the file.
    pub(crate) fn of_sections(entries: &[(String, Range<u64>)]) -> Result<Self> {
        let table = format::encode_table(entries);
        let format::Bundle::Plain(plain) = format::Bundle::parse(&table)? else {
            return Err(kpack_core::Error::BundleDamaged.into());
        };
        Ok(Self {
            range: 0..0,
            compressed: None,
            is_in_sections: true,
            payloads: payloads_of(&plain),
            former_targets: Vec::new(),
        })
    }

    /// Whether it is a plain bundle in one piece.
    pub fn can_be_compressed(&self) -> bool {
        self.compressed.is_none() && !self.is_in_sections
    }

    /// The version of its header, if it is compressed.
    pub fn compression_version(&self) -> Option<u16> {
        self.compressed.map(|header| header.version)
    }

    /// Each payload that is code for a target, with that target.
    pub fn code(&self) -> impl Iterator<Item = (&str, &Payload)> {
        self.payloads.iter().filter_map(|payload| Some((payload.target.as_deref()?, payload)))
    }

    /// Where a payload lies in the file, unless the bundle is compressed.
    pub fn file_range(&self, payload: &Payload) -> Option<Range<u64>> {
        let start = self.range.start;
        self.compressed.is_none().then(|| start + payload.range.start..start + payload.range.end)
    }

    /// The plain bundle that it stands for.
    pub fn decompress(&self, input: &Arc<Input>) -> Result<Vec<u8>> {
        let Some(header) = &self.compressed else { return input.read(self.range.clone()) };
        let decode = || {
            check_object_size(header.plain_size)?;
            let mut stream = Stream::open(input, header, self.range.clone())?;
            let mut bytes = Vec::new();
            stream.append(header.plain_size, &mut bytes)?;
            stream.finish().map(|_| bytes)
        };
        decode().map_err(|error| locate(error, input, self.range.start))
    }

    /// Starts to read its payloads from the file that it is in.
    pub fn reader<'a>(&'a self, input: &Arc<Input>) -> PayloadReader<'a> {
        PayloadReader { bundle: self, input: input.clone(), stream: None }
    }
}

/// Reads one bundle's payloads. In file order, a compressed bundle is decoded once.
pub struct PayloadReader<'a> {
    bundle: &'a Bundle,
    input: Arc<Input>,
    stream: Option<Stream>,
}

impl std::fmt::Debug for PayloadReader<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PayloadReader").field("input", &self.input).finish_non_exhaustive()
    }
}

impl PayloadReader<'_> {
    /// The bytes of one of its payloads.
    pub fn read(&mut self, payload: &Payload) -> Result<Vec<u8>> {
        self.decode(payload).map_err(|error| locate(error, &self.input, self.bundle.range.start))
    }

    fn decode(&mut self, payload: &Payload) -> Result<Vec<u8>> {
        check_object_size(payload.size())?;
        let Some(header) = &self.bundle.compressed else {
            return self.input.read(self.bundle.file_range(payload).unwrap_or_default());
        };
        let mut stream = match self.stream.take() {
            Some(stream) if stream.position <= payload.range.start => stream,
            _ => Stream::open(&self.input, header, self.bundle.range.clone())?,
        };
        let mut bytes = Vec::new();
        stream.skip_to(payload.range.start)?;
        stream.append(payload.size(), &mut bytes)?;
        self.stream = Some(stream);
        Ok(bytes)
    }

    /// For a caller that drops the payloads which it has not read. With no checksum at its end, the
    /// rest of a stream says nothing of the bytes before, and most of the time would go there.
    pub(super) fn finish_dropping_rest(&mut self) -> Result<()> {
        self.stream.take_if(|stream| !stream.has_checksum);
        self.finish()
    }

    /// Verifies the compressed stream that the payloads came from.
    pub fn finish(&mut self) -> Result<()> {
        let finished = self.stream.take().map_or(Ok(()), |stream| stream.finish().map(drop));
        finished.map_err(|error| locate(error, &self.input, self.bundle.range.start))
    }
}
