//! Manifests.

use kpack_core::manifest::Manifest;
use kpack_core::{Error, Malformed};

use crate::build::*;

fn manifest() -> Map {
    let files = map! {
        "gfx906" => map! { "kernel_count" => 2, "new" => every_type(), "size" => 900, "file" => "a" },
        "gfx900" => map! { "file" => "b" },
    };
    map! { "kpack_files" => files, "new" => every_type(), "prefix" => "lib", "component_name" => "blas" }
}

#[test]
fn archives_come_in_file_order() {
    let bytes = manifest().bytes();
    let parsed = Manifest::parse(&bytes).unwrap();
    assert_eq!((parsed.component(), parsed.prefix()), ("blas", "lib"));
    let listed = parsed.archives().map(|it| (it.target, it.file, it.size, it.kernel_count));
    assert!(listed.eq([("gfx906", "a", Some(900), Some(2)), ("gfx900", "b", None, None)]));
}

#[test]
fn malformed_manifests() {
    let refusal = |fields: Map| Manifest::parse(&fields.bytes()).unwrap_err();
    assert_eq!(refusal(manifest().with("format_version", 2)), Error::UnsupportedVersion(2));
    for (fields, cause) in [
        (manifest().without("kpack_files"), Malformed::Missing("kpack_files")),
        (manifest().with("kpack_files", array(["a"])), Malformed::NotAMap),
        (manifest().with("kpack_files", map! { "t" => map! {} }), Malformed::Missing("file")),
    ] {
        assert_eq!(refusal(fields), Error::Manifest(cause));
    }
    let whole = manifest().bytes();
    for len in 0..whole.len() {
        let cut = Manifest::parse(&whole[..len]);
        assert_eq!(cut.unwrap_err(), Error::Manifest(Malformed::Truncated));
    }
}
