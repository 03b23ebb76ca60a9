//! Our standard fixtures against the files that AMD ships with its tests.

use std::fs;
use std::path::PathBuf;

use kpack_tests::capi::Library;
use kpack_tests::fixtures;
use kpack_tests::no_heap::compare_with_host;
use kpack_tests::product::asset;
use kpack_tests::tools::given_path;

fn amd_files() -> Option<PathBuf> {
    given_path(env!("CARGO_CRATE_NAME"), "KPACK_REFERENCE_DATA").map(|data| data.join("amd"))
}

#[test]
fn plain_layout_is_amds_byte_for_byte() {
    let Some(amd) = amd_files() else { return };
    for name in ["test_noop.kpack", "test_noop.kpm", "test_partial.kpm"] {
        let ours = fs::read(asset("archives").join(name)).unwrap();
        assert_eq!(ours, fs::read(amd.join(name)).unwrap(), "{name}");
    }
}

#[test]
fn we_read_amds_zstd_archive() {
    let Some(amd) = amd_files() else { return };
    let archive = Library::ours().open(amd.join("test_zstd.kpack")).unwrap();
    assert_eq!(archive.targets(), ["gfx1100", "gfx1101"]);
    assert_eq!(archive.keys(), ["bin/hiptest#0", "lib/libhip.so#0"]);
    for object in fixtures::zstd() {
        assert_eq!(archive.get_kernel(object.key, object.target).unwrap(), object.bytes);
    }
    assert_eq!(compare_with_host(&amd.join("test_zstd.kpack")), fixtures::zstd().len());
}
