//! Build stamps in markers and in tables of contents.

use kpack_core::marker::{self, Marker};
use kpack_core::stamp::Stamp;
use kpack_core::{Error, Malformed};

use crate::build::{Map, Value, archive, array, map, open};

fn marker_with(stamps: impl Into<Value>) -> Vec<u8> {
    map! { "kpack_search_paths" => array(["p"]), "kernel_name" => "a", "build_stamps" => stamps }
        .bytes()
}

fn archive_with(stamps: impl Into<Value>) -> Vec<u8> {
    archive(b"", map! { "toc" => Map::default(), "build_stamps" => stamps })
}

#[test]
fn a_stamp_is_the_xxh64_of_its_objects() {
    assert_eq!(Stamp::of([]).to_string(), "ef46db3751d8e999");
    assert_eq!(Stamp::default().to_string(), "0000000000000000");
    let bytes = b"\x01\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0\x04\0\0\0\x05\0\0\0\0\0\0\0\x06\0\0\0";
    let expected = format!("{:016x}", xxhash_rust::xxh64::xxh64(bytes, 0));
    assert_eq!(Stamp::of([(1, 2, 3), (4, 5, 6)]).to_string(), expected);
}

#[test]
fn a_stamped_marker_reads_back() {
    for count in [1, 15, 16, 300] {
        let stamps = Vec::from_iter((0..count).map(|n| (format!("t{n}"), Stamp::of([(n, 0, 0)]))));
        let bytes = marker::encode_stamped("a", &["p"], &stamps);
        let pairs = stamps.iter().map(|(id, stamp)| ((**id).into(), (*stamp.to_string()).into()));
        assert_eq!(bytes, marker_with(Map(pairs.collect())));
        let marker = Marker::parse(&bytes).unwrap();
        assert!(marker.stamps().eq(stamps.iter().map(|(id, stamp)| (id.as_str(), *stamp))));
        assert_eq!(marker.stamp("t0"), Some(stamps[0].1));
        assert_eq!(marker.stamp("t"), None);
    }
    let plain = marker::encode("a", &["p"]);
    assert_eq!(plain, map! { "kpack_search_paths" => array(["p"]), "kernel_name" => "a" }.bytes());
    assert_eq!(Marker::parse(&plain).unwrap().stamps().count(), 0);
}

#[test]
fn an_archive_has_a_stamp_for_each_binary_and_target() {
    let bytes = archive_with(map! {
        "a" => map! { "t" => "000000000000000a", "u" => "000000000000000b" },
        "b" => map! { "t" => "ffffffffffffffff", "t" => "0123456789abcdef" },
    });
    let (toc, index) = open(&bytes).unwrap();
    let shown = index.stamps().map(|(name, target, stamp)| format!("{name} {target} {stamp}"));
    assert!(shown.eq(["a t 000000000000000a", "a u 000000000000000b", "b t 0123456789abcdef"]));
    assert_eq!(toc.stamps().last(), index.stamps().last());
    assert!(index.stamps().all(|(name, target, stamp)| index.stamp(name, target) == Some(stamp)));
    assert_eq!(index.stamp("b", "u"), None);
}

#[test]
fn malformed_stamps_are_refused() {
    let cases: [(Value, Malformed); 7] = [
        (array(["t"]), Malformed::NotAMap),
        (map! { 1 => "0123456789abcdef" }.into(), Malformed::NotAString),
        (map! { "t" => 1 }.into(), Malformed::NotAString),
        (map! { "t" => "0123456789abcde" }.into(), Malformed::NotAStamp),
        (map! { "t" => "0123456789abcdef0" }.into(), Malformed::NotAStamp),
        (map! { "t" => "0123456789ABCDEF" }.into(), Malformed::NotAStamp),
        (map! { "t" => "+123456789abcdef" }.into(), Malformed::NotAStamp),
    ];
    for (stamps, cause) in cases {
        assert_eq!(Marker::parse(&marker_with(stamps.clone())).unwrap_err(), Error::Marker(cause));
        assert_eq!(open(&archive_with(map! { "a" => stamps })).unwrap_err(), Error::Toc(cause));
    }
    assert_eq!(open(&archive_with("a")).unwrap_err(), Error::Toc(Malformed::NotAMap));
}
