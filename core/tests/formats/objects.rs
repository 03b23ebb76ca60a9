//! Locating, checking and decoding stored objects.

use kpack_core::Error;
use kpack_core::archive::{Stored, checksum};

use crate::build::*;

const ZSTD: &str = "zstd-per-kernel";

fn entry(ordinal: u64, size: u64) -> Map {
    map! { "ordinal" => ordinal, "original_size" => size }
}

fn in_chain(scheme: &str, region: &[u8], entry: Map) -> Result<Stored, Error> {
    locate(region, chained(scheme, region, entry))
}

#[test]
fn a_blob_lies_in_the_payload_and_has_its_entrys_size() {
    let blob = |entry, offset, size| locate(b"code", one_blob(entry, offset, size));
    assert_eq!(blob(map! { "ordinal" => 0 }, 17, 3).unwrap().size(), 3);
    assert_eq!(blob(entry(0, 0), 20, 0).unwrap().size(), 0);
    assert_eq!(blob(entry(1, 4), 16, 4), Err(Error::OrdinalOutOfRange(1)));
    assert_eq!(blob(entry(0, 5), 16, 4), Err(Error::SizeMismatch(5)));
    for offset in [15, 17, u64::MAX - 1] {
        assert_eq!(blob(entry(0, 4), offset, 4), Err(Error::ObjectOutOfBounds));
    }
}

#[test]
fn the_chain_is_walked_only_without_frame_offsets() {
    let region = chain(&[b"one", b"", b"three"]);
    let range = |entry| in_chain(ZSTD, &region, entry).map(|stored| stored.range());
    assert_eq!(range(entry(0, 9)), Ok(24..27));
    assert_eq!(range(entry(2, 9)), Ok(35..40));
    assert_eq!(range(entry(3, 9)), Err(Error::OrdinalOutOfRange(3)));
    let direct = |size| entry(3, 9).with("frame_offset", 35).with("frame_size", size);
    assert_eq!(range(direct(5)), Ok(35..40));
    assert_eq!(range(direct(6)), Err(Error::ObjectOutOfBounds));
}

#[test]
fn broken_chains() {
    let good = chain(&[b"one", b"two"]);
    let with = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    let (huge_count, long_frame) = (with(3, 0xff), with(4, 11));
    for region in [&good[..3], &good[..13], &good[..17], &huge_count, &long_frame] {
        assert_eq!(in_chain(ZSTD, region, entry(1, 9)), Err(Error::BrokenChain));
    }
    for (field, value) in [("zstd_offset", 15), ("zstd_offset", u64::MAX), ("zstd_size", 19)] {
        let toc = chained(ZSTD, &good, entry(0, 9)).with(field, value);
        assert_eq!(locate(&good, toc), Err(Error::BrokenChain));
    }
    assert!(in_chain(ZSTD, &good[..17], entry(0, 9)).is_ok(), "frames before the break are served");
}

#[test]
fn a_tiny_frame_cannot_claim_a_huge_object() {
    for (scheme, most) in [(ZSTD, 4 << 15), ("lz4-per-kernel", 4 * 255)] {
        let claim = |size| in_chain(scheme, &chain(&[b"four"]), entry(0, size)).map(|it| it.size());
        assert_eq!(claim(most), Ok(most));
        assert_eq!(claim(most + 1), Err(Error::SizeMismatch(most + 1)));
    }
}

#[test]
fn a_zstd_frames_header_is_held_against_its_entry() {
    let check = |entry, after_magic: &[u8]| {
        let frame = [b"\x28\xb5\x2f\xfd", after_magic].concat();
        in_chain(ZSTD, &chain(&[&frame]), entry)?.check_zstd_frame(&frame)
    };
    // Each width of the content size, then one behind a window size and a dictionary ID.
    for (header, size) in [
        (&b"\x20\x09"[..], 9),
        (b"\x60\x01\x00", 257),
        (b"\xa0\x00\x00\x01\x00", 65536),
        (b"\xe0\x09\0\0\0\0\0\0\0", 9),
        (b"\x42WDD\x01\x00", 257),
    ] {
        assert_eq!(check(entry(0, size), header), Ok(false));
        assert_eq!(check(entry(0, size + 1), header), Err(Error::SizeMismatch(size + 1)));
    }
    assert_eq!(check(entry(0, 9), b"\x00W"), Ok(false));
    assert_eq!(check(entry(0, 9), b"\x60\x01"), Err(Error::BadFrame));
    let summed = || entry(0, 9).with("checksum", 7);
    assert_eq!(check(summed(), b"\x24\x09\x07\0\0\0"), Ok(true));
    assert_eq!(check(summed(), b"\x24\x09\x08\0\0\0"), Err(Error::Checksum));
    assert_eq!(check(summed(), b"\x20\x09\x07\0\0\0"), Ok(false));
}

#[test]
fn lz4_decodes_into_the_callers_buffer_and_is_verified() {
    let block = b"\x40code";
    let summed = |size| entry(0, size).with("checksum", u64::from(checksum(b"code")));
    let stored = |size| in_chain("lz4-per-kernel", &chain(&[block]), summed(size)).unwrap();
    assert_eq!(stored(4).decode(block, &mut [0; 9]), Ok(&b"code"[..]));
    assert_eq!(stored(4).decode(block, &mut [0; 3]), Err(Error::BufferTooSmall { needed: 4 }));
    assert_eq!(stored(4).decode(b"\x40coda", &mut [0; 9]), Err(Error::Checksum));
    assert_eq!(stored(4).decode(b"\x50code", &mut [0; 9]), Err(Error::BadFrame));
    assert_eq!(stored(5).decode(block, &mut [0; 9]), Err(Error::SizeMismatch(5)));
}
