//! Each limit of an archive: at it, and just past it.

use kpack_core::archive::{Header, Toc};
use kpack_core::{Error, Malformed};

use crate::build::*;

#[test]
fn toc_size() {
    let parse = |len: u64| Header::parse(&Header::encode(64, &[], false), 64 + len).map(drop);
    assert_eq!(parse(256 << 20), Ok(()));
    assert_eq!(parse((256 << 20) + 1), Err(Error::TocTooLarge((256 << 20) + 1)));
}

#[test]
fn entries() {
    let parse = |count: u32| {
        let entries = b"\xa1t\x81\xa7ordinal\0".repeat(count as usize);
        let targets = Value([&[0xdf], &count.to_be_bytes()[..], &entries].concat());
        let bytes = archive(b"", map! { "toc" => map! { "k" => targets } });
        Toc::parse(&Header::parse(&bytes, bytes.len() as u64)?, &bytes[16..]).map(drop)
    };
    assert_eq!(parse(1 << 20), Ok(()));
    assert_eq!(parse((1 << 20) + 1), Err(Error::TooManyEntries));
}

#[test]
fn nesting_counts_from_the_top() {
    let entry = || map! { "ordinal" => 0 };
    for (total, expected) in [(32, Ok(())), (33, Err(Error::Toc(Malformed::TooDeep)))] {
        for toc in [
            one_blob(entry(), 16, 0).with("new", nested(total - 1)),
            one_blob(entry().with("new", nested(total - 4)), 16, 0),
            one_blob(entry().with("metadata", nested(total - 4)), 16, 0),
        ] {
            assert_eq!(locate(b"", toc).map(drop), expected);
        }
    }
}

#[test]
fn object_size() {
    let region = chain(&[&vec![0; 1 << 18]]);
    let claim = |size: u64| {
        let entry = map! { "ordinal" => 0, "original_size" => size };
        locate(&region, chained("zstd-per-kernel", &region, entry)).map(drop)
    };
    assert_eq!(claim(4 << 30), Ok(()));
    assert_eq!(claim((4 << 30) + 1), Err(Error::ObjectTooLarge((4 << 30) + 1)));
}
