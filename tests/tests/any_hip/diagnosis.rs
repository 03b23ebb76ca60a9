//! What `check` and `doctor` say about HIP and the shim.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use kpack_tests::catalog::{HIP_5, HIP_6, LLVM};
use kpack_tests::cli::causes;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use serde_json::{Value, json};

use crate::case::{Case, printed};
use crate::objects::FIRST_VERSION_6;

on_each_runtime!(
    check_knows_which_code_objects_the_hip_in_the_tree_reads,
    check_advises_the_flag_for_the_hip_in_the_tree
);

fn report(command: &mut Command, status: i32) -> Value {
    serde_json::from_slice(&command.arg("--json").exits_with(status).stdout).unwrap()
}

fn notes(case: &Case, tree: &str) -> String {
    report(case.kpack("check").arg(tree).env_remove("ROCM_PATH"), 0)["notes"].to_string()
}

#[test]
fn check_fails_on_a_missing_shim() {
    require!(LLVM, HIP_5);
    let case = Case::standard(Hip::V5);
    assert_eq!(report(&mut case.kpack("check split"), 0)["problems"], json!([]));
    fs::remove_file(case.path("split/.kpack/libkpack_hip.so")).unwrap();
    let problems = &report(&mut case.kpack("check split"), 1)["problems"];
    assert_eq!(problems[0]["cause"], "missing_shim");
    assert_mentions(&problems.to_string(), &["libk.so", "libkpack_hip.so"]);
}

#[test]
fn check_advises_the_flag_for_the_installed_hip() {
    require!(LLVM, HIP_5);
    let case = Case::standard(Hip::V5);
    case.kpack("split fat -o plain").succeeds();
    assert_mentions(&notes(&case, "plain"), &["--any-hip"]);
    assert!(!notes(&case, "split").contains("--any-hip"));
}

fn check_advises_the_flag_for_the_hip_in_the_tree(hip: Hip) {
    let case = Case::standard(hip);
    case.kpack("split fat -o plain").succeeds();
    let bundled = format!("plain/lib/libamdhip64.so.{}", hip.major());
    fs::copy(hip.library(), case.path(&bundled)).unwrap();
    assert_mentions(
        &printed(&mut case.kpack("check plain"), 1),
        &["--any-hip", &bundled, "[wrong_hip]"],
    );
}

/// HIP 5.2 reads code objects up to version 4, and 5.7 up to version 5.
fn check_knows_which_code_objects_the_hip_in_the_tree_reads(hip: Hip) {
    let case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST_VERSION_6], &["-shared"]);
    let runs = case.run("fat", "../run open=lib/libk.so launch_first").results == [0];
    fs::copy(hip.library(), case.path(&format!("fat/lib/libamdhip64.so.{}", hip.major()))).unwrap();
    assert_eq!(causes(&case.path(""), "fat"), ["wrong_hip"][..usize::from(!runs)]);
}

#[track_caller]
fn assert_doctor_finds(doctor: &mut Command, hip: Hip, version: &str, compressed: &Value) {
    assert_mentions(&doctor.succeeds(), &["HIP", version]);
    let found = &report(doctor, 0)["hip"];
    let library = Path::new(found["library"].as_str().unwrap());
    assert_eq!(library.canonicalize().unwrap(), hip.library());
    assert!(found["version"].as_str().unwrap().starts_with(version), "{found}");
    assert_eq!(found["reads_archives"], false);
    assert_eq!(&found["compressed_bundles"], compressed);
}

#[test]
fn doctor_finds_hip_on_the_linkers_path() {
    require!(HIP_5);
    let empty = scratch();
    let mut doctor = kpack();
    doctor.arg("doctor").env("ROCM_PATH", empty.path());
    assert_doctor_finds(&mut doctor, Hip::V5, "5.2", &json!([]));
}

#[test]
fn doctor_prefers_the_hip_under_rocm_path() {
    require!(HIP_6);
    let rocm = scratch();
    symlink(HIP_6.dir().join("lib"), rocm.path().join("lib")).unwrap();
    let mut doctor = kpack();
    doctor.arg("doctor").env("ROCM_PATH", rocm.path());
    assert_doctor_finds(&mut doctor, Hip::V6, "6.3", &json!([2]));
}
