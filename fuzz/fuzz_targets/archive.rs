//! An archive's header, table of contents and payload, through every way of reading one.
#![no_main]

use std::hint::black_box;
use std::ops::Range;

use kpack_core::archive::{Archive, Entry, Header, Index, Registry, Scheme, Stored, Toc};
use kpack_core::target::Target;
use kpack_core::{Error, Result};

/// Larger objects are not decoded, so that many inputs are tried each second.
const MAX_OBJECT: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read(bytes).map_err(|error| error.to_string());
});

fn slice(bytes: &[u8], range: Range<u64>) -> &[u8] {
    &bytes[range.start as usize..range.end as usize]
}

fn read(bytes: &[u8]) -> Result<()> {
    let stated = Header::parse(bytes, bytes.len() as u64)?;
    let toc = slice(bytes, stated.toc_range());
    black_box(Toc::parse(&stated, toc).is_ok());

    // No mutation would get past the checksum, so go on under a header that has the right one.
    let header = Header::encode(stated.toc_range().start, toc, stated.has_checksum());
    let mut mended = bytes.to_vec();
    let covered = header.len().min(stated.toc_range().start as usize);
    mended[..covered].copy_from_slice(&header[..covered]);
    let _ = load_each(&mended).map_err(|error| error.to_string());

    let header = Header::parse(&header, bytes.len() as u64)?;
    let (view, index) = (Toc::parse(&header, toc), Index::parse(&header, toc));
    assert_eq!(view.is_ok(), index.is_ok());
    let (view, index) = (view?, index?);
    assert!(view.targets().eq(index.targets()));
    assert_eq!((view.group(), view.family()), (index.group(), index.family()));

    for entry in view.entries() {
        assert_eq!(view.find(entry.key, entry.target), index.find(entry.key, entry.target));
        let stored = view.locate(&entry, &mut &*bytes);
        assert_eq!(stored.as_ref().ok(), locate(&index, &entry, bytes).as_ref().ok());
        let _ = stored.and_then(|stored| decode(&stored, bytes)).map_err(|error| error.to_string());
    }
    assert!(index.entries().all(|entry| view.find(entry.key, entry.target).is_some()));
    Ok(())
}

/// Loads as firmware does: from a slice, through reads, and from a registry.
fn load_each(bytes: &[u8]) -> Result<()> {
    let mut toc = vec![0; Archive::toc_size(&mut &*bytes)?];
    let (mapped, read) = (Archive::from_slice(bytes), Archive::open(bytes, &mut toc));
    let registry = Registry::new();
    assert_eq!(mapped.as_ref().err(), read.as_ref().err());
    assert_eq!(mapped.is_ok(), registry.add(bytes).is_ok());
    let (mut mapped, mut read) = (mapped?, read?);

    let entries: Vec<_> = mapped.toc().entries().collect();
    let is_small = |entry| read.buffer_size(entry).unwrap_or(0) <= MAX_OBJECT;
    if !entries.iter().all(is_small) {
        return Ok(());
    }
    for entry in &entries {
        let Ok(gpu) = Target::parse(entry.target) else { continue };
        let _ = black_box(registry.load(entry.key, &gpu));
        let best = mapped.best(entry.key, &gpu);
        assert_eq!(best, read.best(entry.key, &gpu));
        let Ok(best) = best else { continue };
        let mut first = vec![0; mapped.buffer_size(&best).unwrap_or(0)];
        let mut second = vec![0; read.buffer_size(&best).unwrap_or(0)];
        assert_eq!(mapped.load(&best, &mut first).ok(), read.load(&best, &mut second).ok());
    }
    Ok(())
}

fn locate(index: &Index, entry: &Entry<'_>, mut bytes: &[u8]) -> Result<Stored> {
    index.locate::<Error>(entry, |ordinal| {
        let mut chain = index.chain(&mut bytes)?;
        for _ in 0..ordinal {
            if chain.next(&mut bytes)?.is_none() {
                break;
            }
        }
        chain.next(&mut bytes)
    })
}

/// Slicing panics if an entry was located outside the archive.
fn decode(stored: &Stored, archive: &[u8]) -> Result<()> {
    let bytes = slice(archive, stored.range());
    match stored.scheme() {
        Scheme::Zstd => stored.check_zstd_frame(bytes).map(drop),
        Scheme::Lz4 => stored.decode(bytes, &mut vec![0; stored.size() as usize]).map(drop),
        Scheme::Dense => stored.dense_records(&mut { archive }).map(drop),
        _ => stored.verify(bytes),
    }
}
