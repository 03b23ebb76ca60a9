//! An archive's header, table of contents and payload, through both the view and the index.
#![no_main]

use std::hint::black_box;
use std::ops::Range;

use kpack_core::archive::{Entry, Header, Index, Scheme, Stored, Toc};
use kpack_core::{Error, Result};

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
        _ => stored.verify(bytes),
    }
}
