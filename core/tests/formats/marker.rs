//! Markers.

use kpack_core::marker::Marker;
use kpack_core::{Error, Malformed};

use crate::build::*;

fn marker() -> Map {
    map! { "kpack_search_paths" => array(["a", "b"]), "kernel_name" => "lib.so" }
}

fn with_extras() -> Map {
    let paths = array(["a".into(), every_type(), Value::from(7), "b".into()]);
    marker().with("new", every_type()).with("kpack_search_paths", paths)
}

#[test]
fn unknown_keys_other_paths_and_what_follows_are_ignored() {
    for fields in [marker(), with_extras()] {
        let bytes = [fields.bytes(), vec![0xc1; 9]].concat();
        let parsed = Marker::parse(&bytes).unwrap();
        assert_eq!(parsed.kernel_name(), "lib.so");
        assert!(parsed.search_paths().eq(["a", "b"]));
    }
}

#[test]
fn measure_never_looks_past_the_end() {
    let long = marker().with("kernel_name", "n".repeat(300).as_str());
    let endings = [marker().with("z", map! {}), marker().with("z", ""), marker().with("z", 70_000)];
    for fields in [marker(), with_extras(), long].into_iter().chain(endings) {
        let bytes = fields.bytes();
        assert_eq!(Marker::measure(|len| &bytes[..len]), Ok(bytes.len()));
    }
    // This byte would start a long string.
    assert_eq!(Marker::measure(|len| &b"\xdb"[..len]), Err(Error::Marker(Malformed::NotAMap)));
    assert_eq!(Marker::measure(|len| &b"\xde\xff\xff"[..len]), Err(Error::MarkerTooLarge));
}

#[test]
fn malformed_markers() {
    let paths = "kpack_search_paths";
    for (fields, cause) in [
        (marker().without("kernel_name"), Malformed::Missing("kernel_name")),
        (marker().with("kernel_name", 7), Malformed::NotAString),
        (marker().without(paths), Malformed::Missing(paths)),
        (marker().with(paths, array([7])), Malformed::Missing(paths)),
        (marker().with(paths, "a"), Malformed::NotAnArray),
        (marker().with("new", Value(vec![0xc1])), Malformed::Reserved),
        (marker().with("new", nested(32)), Malformed::TooDeep),
    ] {
        assert_eq!(Marker::parse(&fields.bytes()).unwrap_err(), Error::Marker(cause));
    }
    let whole = with_extras().bytes();
    for len in 1..whole.len() {
        assert_eq!(Marker::parse(&whole[..len]).unwrap_err(), Error::Marker(Malformed::Truncated));
    }
}

#[test]
fn a_marker_may_be_64_kib_and_no_more() {
    let padded = |len: usize| marker().with("pad", "x".repeat(len).as_str()).bytes();
    let fits = (64 << 10) - (padded(1000).len() - 1000);
    assert!(Marker::parse(&padded(fits)).is_ok());
    assert_eq!(Marker::parse(&padded(fits + 1)).unwrap_err(), Error::MarkerTooLarge);
}

#[test]
fn the_encoder_agrees_with_rmp_at_every_width_of_length() {
    for len in [0, 1, 15, 16, 31, 32, 255, 256, 65_535, 65_536] {
        let name = "n".repeat(len);
        let paths = vec!["\u{e9}.kpack"; len];
        let mut expected = Vec::new();
        rmp::encode::write_map_len(&mut expected, 2).unwrap();
        rmp::encode::write_str(&mut expected, "kpack_search_paths").unwrap();
        rmp::encode::write_array_len(&mut expected, len as u32).unwrap();
        for text in paths.iter().copied().chain(["kernel_name", &name]) {
            rmp::encode::write_str(&mut expected, text).unwrap();
        }
        assert!(kpack_core::marker::encode(&name, &paths) == expected, "length {len}");
    }
}
