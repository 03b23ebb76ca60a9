//! Getting split wheels ready for an index: their tags, targets and sizes, and `check` on them.

use std::fs::{self, File};
use std::io::Write;

use kpack_tests::files::names;
use kpack_tests::product::kpack;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::wheel::*;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The databases of these wheels are a few files each, with no index.
const CHECK: [&str; 3] = ["check", "--allow", "missing_database_file"];

#[test]
fn a_wheel_and_a_folder_are_enough() {
    let case = Case::new(&members());
    let tags = "cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64";
    let input = case.input.with_file_name(HOST.replace(TAG, tags));
    fs::rename(&case.input, &input).unwrap();
    kpack().args(["wheel", "split"]).arg(&input).arg("-o").arg(&case.out).succeeds();
    let device = read(&case.out.join(format!("my_pkg_device_gfx900-1.0+rocm7-{tags}.whl")));
    assert!(device.contains_key("pkg/.kpack/my_pkg_gfx900.kpack"));
    let lines = "Tag: cp312-cp312-manylinux_2_17_x86_64\nTag: cp312-cp312-manylinux2014_x86_64\n";
    assert!(info(&device, "WHEEL").ends_with(lines));
    kpack().args(CHECK).arg(&case.out).succeeds();
}

#[test]
fn targets_choose_code_and_databases_and_sizes_add_up() {
    let case = Case::new(&members());
    let json = case.split().args(["--targets", "gfx1100", "--json"]).succeeds();
    let report: Value = serde_json::from_str(&json).unwrap();
    let mut wheels = Vec::from(["gfx11", "gfx1100", "gfx110x"].map(|it| case.device(it)));
    wheels.push(case.out.join(HOST));
    assert_eq!(names(&case.out).len(), wheels.len());
    assert!(DATABASES.iter().all(|it| !case.host().contains_key(it.0)));
    let sizes = Vec::from_iter(wheels.iter().map(|it| it.metadata().unwrap().len()));
    for (at, size) in sizes.iter().enumerate() {
        assert_eq!(report["sizes"][at]["bytes"], *size);
        assert_eq!(report["sizes"][at]["over_pypi_limit"], false);
    }
    assert_eq!(report["downloads"][0]["extra"], "device-gfx1100");
    assert_eq!(report["downloads"][0]["bytes"], sizes.iter().sum::<u64>());
}

#[test]
fn a_wheel_too_large_for_pypi_is_named() {
    let case = Case::new(&members());
    let file = File::options().read(true).write(true).open(&case.input).unwrap();
    let mut zip = ZipWriter::new_append(file).unwrap();
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    zip.start_file("pkg/large", stored).unwrap();
    zip.write_all(&vec![0; 100 << 20]).unwrap();
    zip.finish().unwrap();
    let summary = case.split().succeeds();
    assert_mentions(&summary, &[&format!("{HOST} (104.9 MB, over PyPI's 100 MB)")]);
    assert_eq!(summary.matches("over PyPI").count(), 1);
}

#[test]
fn check_lays_device_wheels_over_their_host() {
    let case = Case::new(&members());
    case.split().args(["--targets", "gfx1100,gfx900"]).succeeds();
    let check = |flags: &[&str], status| {
        let output = kpack().args(CHECK).arg(&case.out).args(flags).exits_with(status);
        String::from_utf8(output.stdout).unwrap()
    };
    let loads = format!("{HOST}/{LIBRARY} (3 wrappers) loads on gfx1100, gfx900");
    assert_mentions(&check(&[], 0), &[&loads, "Unpacked 5 wheels"]);
    assert_mentions(&check(&["--target", "gfx1030"], 1), &["gfx1030"]);

    fs::remove_file(case.device("gfx110x")).unwrap();
    assert_mentions(&check(&[], 1), &["device-gfx1100 requires amd-dev-gfx110x"]);
    fs::write(case.device("gfx900"), "cut short").unwrap();
    assert_mentions(&check(&[], 1), &["amd_dev_gfx900", "[damaged_file]"]);
    fs::remove_file(case.out.join(HOST)).unwrap();
    assert_mentions(&check(&[], 1), &["it was not examined", "[nothing_to_check]"]);
}

#[test]
fn a_narrower_split_names_the_extras_that_the_host_wheel_loses() {
    let case = Case::new(&members());
    let notes = |targets| case.split().args(["--targets", targets]).notes();
    assert!(!notes("gfx1100").contains("no longer"));
    assert!(!notes("gfx1100,gfx900").contains("no longer"));
    assert_mentions(&notes("gfx1100"), &["no longer offers device-gfx900;"]);
}
