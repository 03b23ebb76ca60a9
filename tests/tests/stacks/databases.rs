//! Every file of every GPU in the real databases comes back from its packed form.

use std::fs;
use std::io::Read;
use std::path::Path;

use kpack_tests::catalog::{STACK_5_7, STACK_6_4, STACK_7_2};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::files::names;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::run::Run;
use kpack_tests::stack::database;
use kpack_tests::tools::Tool;

/// A compressed bundle in its plain form, by libzstd alone, and any other file as it is.
fn plain(file: &Path) -> Vec<u8> {
    let bytes = fs::read(file).unwrap();
    let stream = match bytes[..6] {
        [b'C', b'C', b'O', b'B', 2, 0] => &bytes[24..],
        [b'C', b'C', b'O', b'B', 3, 0] => &bytes[32..],
        _ => return bytes,
    };
    let mut decoder = zstd::Decoder::new(stream).unwrap().single_frame();
    decoder.window_log_max(31).unwrap();
    let mut plain = Vec::new();
    decoder.read_to_end(&mut plain).unwrap();
    plain
}

fn comes_back(install: &Tool, libraries: &[&str]) {
    let (folder, original) = (scratch(), DebianRoot(install.dir()));
    let [packed, joined] = ["packed", "joined"].map(|name| DebianRoot(folder.path().join(name)));
    kpack()
        .args(["split", "--any-hip", "--keep-going"])
        .arg(&original.0)
        .arg("-o")
        .arg(&packed.0)
        .succeeds();
    let folders = libraries.iter().map(|name| match *name {
        "miopen" => original.0.join("usr/share/miopen/db"),
        name => database(&original, name),
    });
    for folder in folders {
        let from = packed.0.join(folder.strip_prefix(&original.0).unwrap());
        kpack().arg("join").arg(&from).arg("-o").arg(&joined.0).succeeds();
        assert_eq!(names(&joined.0), names(&folder));
        for name in names(&folder) {
            assert!(plain(&joined.0.join(&name)) == plain(&folder.join(&name)), "{name}");
        }
        fs::remove_dir_all(&joined.0).unwrap();
    }
}

#[test]
fn of_5_7() {
    require_larger!(STACK_5_7);
    comes_back(&STACK_5_7, &["rocblas"]);
}

#[test]
fn of_6_4() {
    require_larger!(STACK_6_4);
    comes_back(&STACK_6_4, &["rocblas", "hipblaslt"]);
}

#[test]
fn of_7_2() {
    require_larger!(STACK_7_2);
    comes_back(&STACK_7_2, &["rocblas", "hipblaslt", "hipsparselt", "miopen"]);
}
