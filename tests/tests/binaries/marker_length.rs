//! The marker's section holds the marker and nothing else, as AMD's Python reader requires.

use std::fs;
use std::path::Path;

use kpack_tests::catalog::PYTHON_ORACLE;
use kpack_tests::cli::kpack_in;
use kpack_tests::files::put;
use kpack_tests::product::{asset, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::python;
use object::{Object, ObjectSection};

/// What `msgpack.unpackb` makes of the whole section. It fails on any byte too many.
fn unpacked(binary: &Path) -> String {
    let bytes = fs::read(binary).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let section =
        file.section_by_name(".rocm_kpack_ref").or(file.section_by_name(".kpackrf")).unwrap();
    let copy = binary.with_extension("marker");
    put(&copy, section.data().unwrap());
    python("unpack_marker.py").arg(copy).succeeds()
}

#[test]
fn after_a_split_and_after_each_relink() {
    require!(PYTHON_ORACLE);
    for fat in ["hip/libfat.so", "hip/fat_app", "windows/fat.dll"] {
        let dir = scratch();
        put(dir.path().join("in/binary"), fs::read(asset(fat)).unwrap());
        kpack_in(dir.path(), "split in -o out").succeeds();
        let binary = dir.path().join("out/binary");
        assert_mentions(&unpacked(&binary), &["'kernel_name': 'binary'", "build_stamps"]);
        for path in ["long/".repeat(40), "s".into()] {
            kpack_in(dir.path(), &format!("relink out/binary --search-path {path}")).succeeds();
            assert_mentions(&unpacked(&binary), &[&format!("['{path}']")]);
        }
    }
}
