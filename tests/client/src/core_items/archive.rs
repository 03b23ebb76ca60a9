//! `kpack_core::archive`

use std::fmt::Debug;
use std::ops::Range;

use kpack_core::Result;
use kpack_core::archive::{Archive, Callback, Entry, Header, Scheme, Source, Stored, Toc};
use kpack_core::target::Target;

use crate::AutoTraits;

implements!(&[u8]: Source);

implements!(Archive<'static, &'static [u8]>: AutoTraits, Clone, Debug);

pub fn archive_from_slice<'a>(bytes: &'a [u8]) -> Result<Archive<'a>> {
    Archive::from_slice(bytes)
}

pub fn archive_toc_size<S: Source>(source: &mut S) -> Result<usize> {
    Archive::toc_size(source)
}

pub fn archive_open<'a, S: Source>(source: S, toc_buffer: &'a mut [u8]) -> Result<Archive<'a, S>> {
    Archive::open(source, toc_buffer)
}

pub fn archive_toc<'s, 'a, S: Source>(archive: &'s Archive<'a, S>) -> &'s Toc<'a> {
    Archive::toc(archive)
}

pub fn archive_best<'a, S: Source>(
    archive: &Archive<'a, S>,
    key: &str,
    gpu: &Target<'_>,
) -> Result<Entry<'a>> {
    Archive::best(archive, key, gpu)
}

pub fn archive_buffer_size<'a, S: Source>(
    archive: &mut Archive<'a, S>,
    entry: &Entry<'_>,
) -> Result<usize> {
    Archive::buffer_size(archive, entry)
}

pub fn archive_load<'a, 'b, S: Source>(
    archive: &mut Archive<'a, S>,
    entry: &Entry<'_>,
    buffer: &'b mut [u8],
) -> Result<&'b [u8]>
where
    'a: 'b,
{
    Archive::load(archive, entry, buffer)
}

implements!(Callback<fn(u64, &mut [u8]) -> Result<()>>: AutoTraits, Copy, Debug, Source);

pub fn callback_new<F: FnMut(u64, &mut [u8]) -> Result<()>>(size: u64, read: F) -> Callback<F> {
    Callback::new(size, read)
}

implements!(Entry<'static>: AutoTraits, Clone, Debug, Eq);

pub fn entry_fields<'a>(entry: Entry<'a>) {
    let Entry { key, target, ordinal, size, checksum, frame, metadata, .. } = entry;
    let _: &'a str = key;
    let _: &'a str = target;
    let _: u64 = ordinal;
    let _: Option<u64> = size;
    let _: Option<u32> = checksum;
    let _: Option<Range<u64>> = frame;
    let _: &'a [u8] = metadata;
}

implements!(Header: AutoTraits, Copy, Debug, Eq);

const _: &[u8] = Header::MAGIC;

const _: u32 = Header::VERSION;

const _: usize = Header::LEN;

pub fn header_parse(start: &[u8], archive_len: u64) -> Result<Header> {
    Header::parse(start, archive_len)
}

pub fn header_toc_range(header: &Header) -> Range<u64> {
    Header::toc_range(header)
}

pub fn header_has_checksum(header: &Header) -> bool {
    Header::has_checksum(header)
}

implements!(Scheme: AutoTraits, Copy, Debug, Default, Eq);

pub fn scheme_variants(scheme: Scheme) {
    match scheme {
        Scheme::None => {}
        Scheme::Zstd => {}
        Scheme::Lz4 => {}
        _ => {}
    }
}

pub fn scheme_name(scheme: Scheme) -> &'static str {
    Scheme::name(scheme)
}

/// Users can implement the trait with these methods, and call them through `dyn`.
pub struct OwnSource(pub Box<dyn Source>);

impl Source for OwnSource {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_at(offset, buffer)
    }
}

implements!(Stored: AutoTraits, Clone, Debug, Eq);

pub fn stored_range(stored: &Stored) -> Range<u64> {
    Stored::range(stored)
}

pub fn stored_size(stored: &Stored) -> u64 {
    Stored::size(stored)
}

pub fn stored_scheme(stored: &Stored) -> Scheme {
    Stored::scheme(stored)
}

pub fn stored_verify(stored: &Stored, object: &[u8]) -> Result<()> {
    Stored::verify(stored, object)
}

pub fn stored_decode<'b>(
    this: &Stored,
    stored: &'b [u8],
    buffer: &'b mut [u8],
) -> Result<&'b [u8]> {
    Stored::decode(this, stored, buffer)
}

implements!(Toc<'static>: AutoTraits, Clone, Debug);

pub fn toc_parse<'a>(header: &Header, bytes: &'a [u8]) -> Result<Toc<'a>> {
    Toc::parse(header, bytes)
}

pub fn toc_group<'a>(toc: &Toc<'a>) -> &'a str {
    Toc::group(toc)
}

pub fn toc_family<'a>(toc: &Toc<'a>) -> &'a str {
    Toc::family(toc)
}

pub fn toc_scheme<'a>(toc: &Toc<'a>) -> Scheme {
    Toc::scheme(toc)
}

pub fn toc_targets<'a>(toc: &Toc<'a>) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
    Toc::targets(toc)
}

pub fn toc_entries<'a>(toc: &Toc<'a>) -> impl Iterator<Item = Entry<'a>> + use<'a> {
    Toc::entries(toc)
}

pub fn toc_find<'a>(toc: &Toc<'a>, key: &str, target: &str) -> Option<Entry<'a>> {
    Toc::find(toc, key, target)
}

pub fn toc_locate<'a>(
    toc: &Toc<'a>,
    entry: &Entry<'_>,
    source: &mut impl Source,
) -> Result<Stored> {
    Toc::locate(toc, entry, source)
}

pub fn checksum(object: &[u8]) -> u32 {
    kpack_core::archive::checksum(object)
}
