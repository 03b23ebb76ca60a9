//! The header and the table of contents.

use std::collections::HashMap;

use kpack_core::archive::{Header, Scheme};
use kpack_core::{Error, Malformed};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::build::*;

fn full_toc() -> Map {
    one_blob(map! { "type" => "hsaco", "ordinal" => 0, "original_size" => 4 }, 16, 4)
        .with("format_version", 1)
        .with("group_name", "blas")
        .with("gfx_arch_family", "gfx9")
        .with("gfx_arches", array(["t", "u"]))
        .with("compression_scheme", "none")
}

fn refusal(toc: impl Into<Value>) -> Error {
    open(&archive(b"code", toc)).unwrap_err()
}

#[test]
fn header_errors() {
    let good = archive(b"code", full_toc());
    assert_eq!(Header::parse(&good[..15], 15), Err(Error::NotAnArchive));
    assert_eq!(Header::parse(&[b"KPAC", &good[4..]].concat(), 99), Err(Error::NotAnArchive));
    let newer = [b"KPAK\x02", &good[5..]].concat();
    assert_eq!(Header::parse(&newer, 99), Err(Error::UnsupportedVersion(2)));
    for offset in [0, 15, 99, u64::MAX] {
        let header = Header::encode(offset, &[], false);
        assert_eq!(Header::parse(&header, 99), Err(Error::TocOutOfBounds(offset)));
    }
}

#[test]
fn a_checksummed_toc_notices_every_flipped_bit() {
    let toc = full_toc().bytes();
    let good = [&Header::encode(32, &toc, true)[..], &toc].concat();
    assert_eq!(&good[..24], b"KPAK\x01\0\0\0\x20\0\0\0\0\0\0\0KPX1\0\0\0\0");
    assert!(open(&good).unwrap().1.header().has_checksum());
    for bit in 24 * 8..good.len() * 8 {
        let mut bad = good.clone();
        bad[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(open(&bad).unwrap_err(), Error::TocChecksum);
    }
    assert_eq!(Header::encode(32, &toc, false)[16..], [0; 16]);
}

#[test]
fn keys_come_in_any_order_and_the_payload_may_start_at_16() {
    let mut fields = full_toc();
    for _ in 0..fields.0.len() {
        fields.0.rotate_left(1);
        let bytes = archive(b"code", fields.clone());
        let (toc, index) = open(&bytes).unwrap();
        assert_eq!((toc.group(), toc.family(), toc.scheme()), ("blas", "gfx9", Scheme::None));
        assert_eq!((index.group(), index.family(), index.scheme()), ("blas", "gfx9", Scheme::None));
        assert!(toc.targets().eq(["t", "u"]) && index.targets().eq(["t", "u"]));
        assert_eq!(locate(b"code", fields.clone()).unwrap().range(), 16..20);
    }
}

#[test]
fn integers_have_any_width_and_sign_type() {
    for tag in 0xcc..=0xd3 {
        let blob = map! { "size" => tagged(tag, 4), "offset" => tagged(tag, 16) };
        let toc =
            map! { "blobs" => array([blob]), "toc" => only(map! { "ordinal" => tagged(tag, 0) }) };
        assert_eq!(locate(b"code", toc).unwrap().range(), 16..20);
    }
    for tag in 0xd0..=0xd3 {
        let negative = one_blob(map! { "ordinal" => tagged(tag, u64::MAX) }, 16, 4);
        assert_eq!(refusal(negative), Error::Toc(Malformed::NotAnInteger));
    }
}

#[test]
fn unknown_keys_are_skipped_at_every_level_and_metadata_is_kept() {
    let metadata = map! { "any" => every_type() };
    let entry =
        map! { "new" => every_type(), 7 => 7, "metadata" => metadata.clone(), "ordinal" => 0 };
    let blob = map! { "offset" => 16, "new" => every_type(), "size" => 4 };
    let toc = map! { every_type() => "key", "toc" => only(entry), "new" => every_type(), "blobs" => array([blob]) };
    assert_eq!(locate(b"code", toc.clone()).unwrap().range(), 16..20);
    let bytes = archive(b"code", toc);
    assert_eq!(open(&bytes).unwrap().1.find("k", "t").unwrap().metadata, metadata.bytes());
}

#[test]
fn malformed_tocs() {
    let entry = || map! { "ordinal" => 0 };
    let sized = || entry().with("original_size", 4);
    let zstd = |entry| chained("zstd-per-kernel", b"code", entry);
    for (toc, cause) in [
        (array([1]), Malformed::NotAMap),
        (Value(vec![0xc1]), Malformed::Reserved),
        (Value(vec![0xdf, 0xff, 0xff, 0xff, 0xff]), Malformed::Truncated),
        (Value([full_toc().bytes(), vec![0]].concat()), Malformed::TrailingBytes),
        (full_toc().without("toc").into(), Malformed::Missing("toc")),
        (full_toc().with("gfx_arches", "t").into(), Malformed::NotAnArray),
        (full_toc().with("group_name", Value(vec![0xa1, 0xff])).into(), Malformed::NotAString),
        (
            full_toc().with("blobs", array([map! { "size" => 4 }])).into(),
            Malformed::Missing("offset"),
        ),
        (one_blob(map! {}, 16, 4).into(), Malformed::Missing("ordinal")),
        (one_blob(entry().with("checksum", 1 << 32), 16, 4).into(), Malformed::NotAnInteger),
        (zstd(entry()).into(), Malformed::Missing("original_size")),
        (zstd(sized()).without("zstd_offset").into(), Malformed::Missing("zstd_offset")),
        (zstd(sized()).without("zstd_size").into(), Malformed::Missing("zstd_size")),
    ] {
        assert_eq!(refusal(toc), Error::Toc(cause));
    }
    let whole = full_toc().bytes();
    for len in 1..whole.len() {
        assert_eq!(refusal(Value(whole[..len].to_vec())), Error::Toc(Malformed::Truncated));
    }
}

#[test]
fn a_newer_version_or_scheme_is_named() {
    assert_eq!(refusal(full_toc().with("format_version", 2)), Error::UnsupportedVersion(2));
    let message = |scheme: &str| refusal(full_toc().with("compression_scheme", scheme)).to_string();
    assert_eq!(message("brotli"), "unknown compression scheme \"brotli\"");
    // A long name is cut between characters.
    assert!(
        message(&format!("x{}", "é".repeat(20))).ends_with(&format!("\"x{}\"", "é".repeat(14)))
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Names are few, so that keys and targets repeat. The last of each pair counts.
    #[test]
    fn toc_and_index_find_what_a_hash_map_finds(
        keys in prop::collection::vec(("[ab]{0,2}", prop::collection::vec(("[ab]", 0..4_u64), 0..3)), 0..8),
        damage in any::<(prop::sample::Index, u8)>(),
    ) {
        let (mut toc, mut model) = (Map::default(), HashMap::new());
        for (key, targets) in &keys {
            let mut entries = Map::default();
            for (target, ordinal) in targets {
                entries.0.push((target.as_str().into(), map! { "ordinal" => *ordinal }.into()));
                model.insert((key.as_str(), target.as_str()), 16 + ordinal..17 + ordinal);
            }
            toc.0.push((key.as_str().into(), entries.into()));
        }
        let blobs = array((16..20).map(|offset| map! { "offset" => offset, "size" => 1 }));
        let good = archive(b"code", map! { "toc" => toc, "blobs" => blobs });
        prop_assert_eq!(open(&good).unwrap().1.entries().len(), model.len());
        let mut bad = good.clone();
        *damage.0.get_mut(&mut bad) = damage.1;
        for key in ["", "a", "b", "aa", "ab", "ba", "bb"] {
            for target in ["", "a", "b"] {
                let found = locate_in(&good, key, target).unwrap().map(|stored| stored.range());
                prop_assert_eq!(found.as_ref(), model.get(&(key, target)));
                if let Ok(Some(stored)) = locate_in(&bad, key, target) {
                    prop_assert!(stored.range().end <= bad.len() as u64);
                }
            }
        }
    }
}
