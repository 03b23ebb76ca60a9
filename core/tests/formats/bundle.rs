//! Offload bundles.

use kpack_core::Error;
use kpack_core::bundle::{Bundle, Method, Plain};

fn plain(count: u64, entries: &[(&[u8], u64, u64)]) -> Vec<u8> {
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &count.to_le_bytes()].concat();
    for &(id, offset, size) in entries {
        bytes.extend([offset, size, id.len() as u64].map(u64::to_le_bytes).concat());
        bytes.extend(id);
    }
    bytes
}

fn parse_plain(bytes: &[u8]) -> Plain<'_> {
    let Ok(Bundle::Plain(bundle)) = Bundle::parse(bytes) else { panic!("not a plain bundle") };
    bundle
}

fn compressed(version: u8, method: u8, sizes: &[u64]) -> Vec<u8> {
    let width = if version == 3 { 8 } else { 4 };
    let sizes = sizes.iter().flat_map(|size| size.to_le_bytes().into_iter().take(width));
    b"CCOB"
        .iter()
        .copied()
        .chain([version, 0, method, 0])
        .chain(sizes)
        .chain(*b"md5 hash")
        .collect()
}

#[test]
fn the_target_is_what_follows_a_triple_of_any_form() {
    for (id, target) in [
        ("host-x86_64-unknown-linux-gnu-", None),
        ("host-x86_64-unknown-linux--gnu", None),
        ("hip-amdgcn-amd-amdhsa", None),
        ("hip-amdgcn-amd-amdhsa-", None),
        ("hip-amdgcn-amd-amdhsa-unknown", None),
        ("hip-amdgcn-amd-amdhsa-unknown-", None),
        ("hip-amdgcn-amd-amdhsa-gfx900", Some("gfx900")),
        ("hip-amdgcn-amd-amdhsa-gfx10-3-generic", Some("gfx10-3-generic")),
        ("openmp-amdgcn-amd-amdhsa-gfx90a:sramecc-:xnack-", Some("gfx90a:sramecc-:xnack-")),
        ("hcc-amdgcn--amdhsa-gfx803", Some("gfx803")),
        ("hipv4-amdgcn-amd-amdhsa-unknown-gfx942", Some("gfx942")),
        ("hipv4-amdgcn-amd-amdhsa-unknown-gfx1250-strict", Some("gfx1250-strict")),
        ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", Some("amdgcnspirv")),
        ("hip-spirv64-amd-amdhsa-amdgcnspirv", Some("amdgcnspirv")),
        ("hip-spirv64----generic", Some("generic")),
        ("hip-amdgcn-amd-amdhsa-unknown-fiji", Some("fiji")),
        ("openmp-nvptx64-nvidia-cuda-sm_70", Some("sm_70")),
        ("hipv4-amdgcn-amd-amdhsa--", None),
        ("hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", Some("gfx942:sramecc+:xnack-")),
        ("hipv4-amdgcn-amd-amdhsa--gfx10-3-generic", Some("gfx10-3-generic")),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", Some("amdgcnspirv")),
    ] {
        let bytes = plain(1, &[(id.as_bytes(), 4096, 0)]);
        assert!(parse_plain(&bytes).entries().map(|entry| entry.target()).eq([target]), "{id}");
    }
}

#[test]
fn a_plain_bundle_ends_with_its_furthest_payload_or_its_table() {
    let bytes = [plain(2, &[(b"a", 8192, 10), (b"b", 4096, 20)]), vec![0; 99]].concat();
    assert_eq!(parse_plain(&bytes).size(), 8202);
    assert!(parse_plain(&bytes).entries().map(|entry| entry.range).eq([8192..8202, 4096..4116]));
    assert_eq!(parse_plain(&plain(0, &[])).size(), 32);
}

#[test]
fn each_compressed_version_has_its_own_fields() {
    for (bytes, expected) in [
        (compressed(1, 0, &[900]), (Method::Zlib, 20, None, 900)),
        (compressed(2, 1, &[70, 900]), (Method::Zstd, 24, Some(70), 900)),
        (compressed(3, 1, &[1 << 32, 1 << 33]), (Method::Zstd, 32, Some(1 << 32), 1 << 33)),
    ] {
        let Ok(Bundle::Compressed(it)) = Bundle::parse(&bytes) else { panic!("not compressed") };
        assert_eq!((it.method, it.header_size, it.size, it.plain_size), expected);
        for len in 4..bytes.len() {
            assert_eq!(Bundle::parse(&bytes[..len]).unwrap_err(), Error::BundleTruncated);
        }
    }
}

#[test]
fn bad_bundles() {
    for (bytes, error) in [
        (b"\x7fELF".to_vec(), Error::NotABundle),
        (plain(u64::MAX, &[(b"a", 0, 0)]), Error::BundleTruncated),
        (plain(1, &[(b"id", 0, 0)])[..57].to_vec(), Error::BundleTruncated),
        (plain(1, &[(b"a", u64::MAX, 1)]), Error::BundleDamaged),
        (plain(1, &[(b"\xff", 0, 0)]), Error::BundleDamaged),
        (compressed(4, 1, &[70, 900]), Error::BundleVersion(4)),
        (compressed(2, 2, &[70, 900]), Error::BundleMethod(2)),
        (compressed(2, 1, &[23, 900]), Error::BundleDamaged),
    ] {
        assert_eq!(Bundle::parse(&bytes).unwrap_err(), error);
    }
}
