//! What `kpack wheel split` refuses, and that it then leaves nothing behind.

use std::fs;

use kpack_tests::elf::structure::section;
use kpack_tests::files::names;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::wheel::*;

#[track_caller]
fn assert_refused(case: &Case, words: &[&str]) {
    let message = case.split().fails_with(1);
    assert_mentions(&message, &[HOST]);
    assert_mentions(&message, words);
    if case.out.exists() {
        assert_eq!(names(&case.out), [""; 0]);
    }
}

fn with(name: &str, bytes: &[u8]) -> Case {
    let mut members = members();
    members.insert(name.into(), bytes.into());
    Case::new(&members)
}

/// Overwrites a field of a member's central header, and of its local one if that has it too.
fn patch(case: &Case, name: &str, central: usize, local: Option<usize>, value: &[u8]) {
    let mut bytes = fs::read(&case.input).unwrap();
    let is_name = |text: &[u8]| text == name.as_bytes();
    let first = bytes.windows(name.len()).position(is_name).unwrap() - 30;
    let last = bytes.windows(name.len()).rposition(is_name).unwrap() - 46;
    for at in local.map(|at| first + at).into_iter().chain([last + central]) {
        bytes[at..at + value.len()].copy_from_slice(value);
    }
    fs::write(&case.input, bytes).unwrap();
}

#[test]
fn names_that_lead_outside_or_collide() {
    for name in ["../x", "/x", "pkg/../../x"] {
        assert_refused(&with(name, b""), &[name, "leads outside"]);
    }
    for name in ["..\\x", "C:x", "pkg//x", "pkg/./__init__.py"] {
        assert_refused(&with(name, b""), &["not a plain relative path"]);
    }
    assert_refused(&with("pkg/lib", b""), &["both a file and a folder"]);
    assert_refused(&with("pkg/.kpack/my_pkg_gfx1100.kpack", b""), &["would overwrite it"]);
    let twice = with("pkg/__init__.pz", b"");
    patch(&twice, "pkg/__init__.pz", 46, Some(30), b"pkg/__init__.py");
    assert_refused(&twice, &["same name"]);
}

#[test]
fn damaged_members_and_bombs() {
    let patched = |central, local, value: u32| {
        let case = with("pkg/zeros", &[0; 100_000]);
        patch(&case, "pkg/zeros", central, local, &value.to_le_bytes());
        case
    };
    assert_refused(&patched(16, Some(14), 1), &["pkg/zeros", "damaged"]);
    assert_refused(&patched(24, Some(22), 10), &["pkg/zeros", "damaged"]);
    assert_refused(&patched(24, Some(22), 200_000), &["pkg/zeros", "damaged"]);
    assert_refused(&patched(24, Some(22), 3 << 30), &["zip bomb"]);
    assert_refused(&patched(42, None, 0), &["overlap"]);

    let case = Case::new(&members());
    fs::write(&case.input, &fs::read(&case.input).unwrap()[..5000]).unwrap();
    assert_refused(&case, &["not a wheel"]);

    let mut library = members().remove(LIBRARY).unwrap();
    let bundle = section(&library, ".hip_fatbin").start;
    library[bundle + 24..bundle + 32].fill(0xff);
    assert_refused(&with(LIBRARY, &library), &[&format!("{HOST}/{LIBRARY}: ")]);
}

#[test]
fn metadata_that_names_no_package() {
    let metadata = |text: &str| with(&format!("{INFO}/METADATA"), text.as_bytes());
    assert_refused(&metadata("Name: a\n\nVersion: 1\n"), &["METADATA", "no Version"]);
    assert_refused(&metadata("Name: ../a\nVersion: 1\n"), &["not a valid Name"]);
    assert_refused(&metadata("Name: a\nVersion: 1/../2\n"), &["not a valid Version"]);
    assert_refused(&metadata("Name: a\nVersion: nightly\n"), &["not a valid Version"]);
    assert_refused(&with("b-1.dist-info/METADATA", b""), &["one .dist-info folder"]);
}

#[test]
fn a_wheel_with_nothing_to_split() {
    assert_refused(&with(LIBRARY, b"MZ, but text"), &["no fat binary"]);
    let case = Case::new(&members());
    assert_mentions(&split(&case.input, &case.out, "other").fails_with(1), &[LIBRARY, "outside"]);
    case.split().succeeds();
    assert_refused(&Case::new(&case.host()), &["split already"]);
}

#[test]
fn outputs_never_replace_the_input_or_a_strange_folder() {
    let case = Case::new(&members());
    let before = fs::read(&case.input).unwrap();
    let message = split(&case.input, case.folder.path(), "pkg").fails_with(1);
    assert_mentions(&message, &["would replace the input"]);
    assert_eq!(names(case.folder.path()), [HOST]);
    assert!(fs::read(&case.input).unwrap() == before);
    assert_mentions(&split(case.folder.path(), &case.out, "pkg").fails_with(1), &["inside"]);

    let folder = HOST.trim_end_matches(".whl");
    kpack_tests::files::put(case.out.join(folder).join("notes"), "somebody's");
    let message = case.split().args(["--output-format", "directory"]).fails_with(1);
    assert_mentions(&message, &["in the way"]);
    assert_eq!(names(&case.out), [folder]);
}

#[test]
fn no_host_wheel_appears_without_its_device_wheels() {
    let case = Case::new(&members());
    fs::create_dir_all(case.device("gfx90a").join("in the way")).unwrap();
    assert_mentions(&case.split().fails_with(1), &["amd_dev_gfx90a"]);
    assert!(names(&case.out).iter().all(|name| name.starts_with("amd_dev_")));
}

#[test]
fn wrong_flags_are_wrong_usage() {
    let case = Case::new(&members());
    for flag in ["--variant-label=a-b", "--databases=x", "--device-requires-dist=a\nName: b"] {
        case.split().arg(flag).fails_with(2);
    }
    split(&case.input, &case.out, "../pkg").fails_with(2);
}
