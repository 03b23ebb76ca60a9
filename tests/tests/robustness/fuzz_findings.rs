//! The inputs in `fuzz/findings`, each of which once stopped a fuzz target.

use std::fs;

use kpack_core::archive::{Archive as InFlash, checksum};
use kpack_core::manifest::Manifest;
use kpack_core::target::Target;
use kpack_host::{Archive, ErrorKind};
use kpack_tests::product::{asset, root, scratch};

fn finding(name: &str) -> Vec<u8> {
    fs::read(root().join("fuzz/findings").join(name)).unwrap()
}

/// An archive whose entry `k` for `t` is `frame`, and says that it decodes to `object`.
fn archive_around(frame: &[u8], object: &[u8]) -> Vec<u8> {
    let mut toc =
        b"\x82\xb2compression_scheme\xafzstd-per-kernel\xa3toc\x81\xa1k\x81\xa1t\x85".to_vec();
    for (name, value) in [
        ("ordinal", 0),
        ("original_size", object.len() as u64),
        ("frame_offset", 16),
        ("frame_size", frame.len() as u64),
        ("checksum", checksum(object).into()),
    ] {
        rmp::encode::write_str(&mut toc, name).unwrap();
        rmp::encode::write_uint(&mut toc, value).unwrap();
    }
    [b"KPAK\x01\0\0\0", &(16 + frame.len() as u64).to_le_bytes(), frame, &toc].concat()
}

/// libzstd accepts this damaged frame, so only the checksum stops it there. The core refuses it.
#[test]
fn a_damaged_frame_that_libzstd_accepts_gives_no_bytes() {
    let frame = finding("zstd/uneven-literal-streams");
    let source = Archive::open(asset("archives/firmware_zstd.kpack")).unwrap();
    let mut objects = source.index().entries().map(|it| source.fetch(it.key, it.target).unwrap());
    let object = objects.find(|object| object.len() == 4552).unwrap();
    let (dir, bytes) = (scratch(), archive_around(&frame, &object));

    fs::write(dir.path().join("a.kpack"), &bytes).unwrap();
    let on_host = Archive::open(dir.path().join("a.kpack")).unwrap().fetch("k", "t");
    assert_eq!(on_host.unwrap_err().kind(), ErrorKind::DecompressionFailed);

    let mut in_flash = InFlash::from_slice(&bytes).unwrap();
    let entry = in_flash.toc().find("k", "t").unwrap();
    assert_eq!(in_flash.load(&entry, &mut [0; 4552]), Err(kpack_core::Error::BadFrame));
}

#[test]
fn an_empty_feature_gives_no_candidate() {
    let bytes = finding("manifest/empty-feature");
    let listed = Manifest::parse(&bytes).unwrap().archives().last().unwrap();
    assert_eq!(listed.target, "gfx::41");
    let candidates = Target::parse(listed.target).unwrap().candidates();
    assert!(candidates.map(|it| it.to_string()).eq(["gfx:41", "gfx"]));
}
