//! The table of contents, as a view that needs no heap.

use core::ops::Range;

use super::entry::{Entries, span};
use super::{Chain, Entry, Header, Scheme, Source, Stored};
use crate::msgpack::{List, Parsed, Reader, required};
#[cfg(feature = "alloc")]
use crate::stamp::{self, BinaryStamps, Stamp};
use crate::{Error, Malformed, Name, Result, limits};

/// A checked table of contents. Look-ups scan it; with an allocator, an `Index` hashes it.
#[derive(Clone, Debug)]
pub struct Toc<'a> {
    header: Header,
    group: &'a str,
    family: &'a str,
    scheme: Scheme,
    targets: List<'a, &'a str>,
    entries: Entries<'a>,
    /// Only a loader that follows markers compares them, and firmware has no bytes to spare.
    #[cfg(feature = "alloc")]
    pub(super) stamps: BinaryStamps<'a>,
    pub(super) blobs: List<'a, Range<u64>>,
    pub(super) region: Range<u64>,
}

/// Lets `?` tell a syntax error in the TOC from the other errors.
struct TocError(Error);

impl From<Malformed> for TocError {
    fn from(cause: Malformed) -> Self {
        Self(Error::Toc(cause))
    }
}

/// What the entries, which may come first, ask of the other keys.
#[derive(Default)]
struct Needs {
    a_size: bool,
    the_chain: bool,
}

fn blob(reader: &mut Reader<'_>) -> Parsed<Range<u64>> {
    let (mut offset, mut size) = (None, None);
    reader.fields(3, |field, reader| {
        match field {
            "offset" => offset = Some(reader.uint()?),
            "size" => size = Some(reader.uint()?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    Ok(span(required(offset, "offset")?, required(size, "size")?))
}

fn check_entries<'a>(
    reader: &mut Reader<'a>,
    needs: &mut Needs,
    visit: &mut impl FnMut(Entry<'a>) -> Result<()>,
) -> Result<Entries<'a>, TocError> {
    let start = Entries::new(*reader)?;
    let (mut entries, mut count) = (start.clone(), 0);
    while let Some(entry) = entries.try_next()? {
        count += 1;
        if count.max(start.keys_left()) > limits::ENTRIES {
            return Err(TocError(Error::TooManyEntries));
        }
        needs.a_size |= entry.size.is_none();
        needs.the_chain |= entry.frame.is_none();
        visit(entry).map_err(TocError)?;
    }
    *reader = entries.reader;
    Ok(start)
}

impl<'a> Toc<'a> {
    /// Verifies and parses the bytes of [`Header::toc_range`].
    pub fn parse(header: &Header, bytes: &'a [u8]) -> Result<Self> {
        Self::parse_visiting(header, bytes, |_| Ok(()))
    }

    /// Shows each entry to `visit` on the way, so that an index costs no second pass.
    pub(super) fn parse_visiting(
        header: &Header,
        bytes: &'a [u8],
        visit: impl FnMut(Entry<'a>) -> Result<()>,
    ) -> Result<Self> {
        header.verify(bytes)?;
        Self::parse_map(header, Reader::new(bytes), visit).map_err(|error| error.0)
    }

    fn parse_map(
        header: &Header,
        mut reader: Reader<'a>,
        mut visit: impl FnMut(Entry<'a>) -> Result<()>,
    ) -> Result<Self, TocError> {
        let (mut group, mut family, mut scheme_name) = ("", "", Scheme::None.name());
        let (mut targets, mut blobs) = (List::default(), List::default());
        let (mut entries, mut region_offset, mut region_size) = (None, None, None);
        let (mut version, mut needs) = (Header::VERSION.into(), Needs::default());
        #[cfg(feature = "alloc")]
        let mut stamps = List::default();
        reader.fields(1, |field, reader| {
            match field {
                "format_version" => version = reader.uint()?,
                "group_name" => group = reader.str()?,
                "gfx_arch_family" => family = reader.str()?,
                "gfx_arches" => targets = reader.list(Reader::str)?,
                "toc" if entries.is_none() => {
                    entries = Some(check_entries(reader, &mut needs, &mut visit)?);
                }
                "compression_scheme" => scheme_name = reader.str()?,
                #[cfg(feature = "alloc")]
                "build_stamps" => stamps = stamp::by_binary(reader)?,
                "blobs" => blobs = reader.list(blob)?,
                "zstd_offset" => region_offset = Some(reader.uint()?),
                "zstd_size" => region_size = Some(reader.uint()?),
                _ => return Ok::<_, TocError>(false),
            }
            Ok(true)
        })?;
        if reader.remaining() > 0 {
            return Err(Malformed::TrailingBytes.into());
        }
        if version != Header::VERSION.into() {
            return Err(TocError(Error::UnsupportedVersion(version)));
        }
        let entries = required(entries, "toc")?;
        let scheme = Scheme::from_name(scheme_name)
            .ok_or_else(|| TocError(Error::UnknownScheme(Name::new(scheme_name))))?;
        if scheme != Scheme::None && needs.a_size {
            return Err(Malformed::Missing("original_size").into());
        }
        if scheme != Scheme::None && needs.the_chain {
            required(region_offset, "zstd_offset")?;
            required(region_size, "zstd_size")?;
        }
        let region = span(region_offset.unwrap_or(0), region_size.unwrap_or(0));
        Ok(Self {
            header: *header,
            group,
            family,
            scheme,
            targets,
            entries,
            #[cfg(feature = "alloc")]
            stamps,
            blobs,
            region,
        })
    }

    /// The name of the set of binaries that the archive serves.
    pub fn group(&self) -> &'a str {
        self.group
    }

    /// The GPU family that the archive is named after. It is only a label.
    pub fn family(&self) -> &'a str {
        self.family
    }

    /// How the objects are stored.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The targets that the archive declares, in file order.
    pub fn targets(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        self.targets.clone()
    }

    /// Every entry, in file order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.entries.clone()
    }

    /// Each build stamp behind its kernel name and target, in file order.
    #[cfg(feature = "alloc")]
    pub fn stamps(&self) -> impl Iterator<Item = (&'a str, &'a str, Stamp)> + use<'a> {
        self.stamps.clone().flat_map(|(kernel_name, stamps)| {
            stamps.map(move |(target, stamp)| (kernel_name, target, stamp))
        })
    }

    /// The entry with exactly this key and target. Of duplicates the last counts, as for AMD.
    pub fn find(&self, key: &str, target: &str) -> Option<Entry<'a>> {
        self.entries().filter(|entry| entry.key == key && entry.target == target).last()
    }

    /// Where and how an entry is stored. Only AMD's compressed layout reads from `source`.
    pub fn locate(&self, entry: &Entry<'_>, source: &mut impl Source) -> Result<Stored> {
        self.locate_in(entry, source)
    }

    // One copy for all sources keeps firmware small.
    fn locate_in(&self, entry: &Entry<'_>, source: &mut dyn Source) -> Result<Stored> {
        let range = match (self.scheme, &entry.frame) {
            (Scheme::None, _) => {
                usize::try_from(entry.ordinal).ok().and_then(|index| self.blobs.clone().nth(index))
            }
            (_, Some(frame)) => Some(frame.clone()),
            (_, None) => Chain::start(&self.header, self.region.clone(), source)?
                .nth(entry.ordinal, source)?,
        };
        Stored::new(&self.header, self.scheme, entry, range)
    }
}
