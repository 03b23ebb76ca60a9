//! The other commands that take `--any-hip`.

use std::fs;

use kpack_tests::catalog::ZIP;
use kpack_tests::files::put;
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::Run;

use crate::case::{Case, LAUNCH_BOTH, LIBRARY};
use crate::objects::{FIRST, SECOND};

on_each_runtime!(relink, artifacts_split_and_recombine, wheel_split);

/// A case with the fat twin alone, and a copy of its library in `folder`.
fn with_copy_in(hip: Hip, folder: &str) -> Case {
    let case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND], &["-shared"]);
    put(
        case.path(&format!("{folder}/{LIBRARY}")),
        fs::read(case.path("fat").join(LIBRARY)).unwrap(),
    );
    case
}

#[track_caller]
fn assert_twins_launch(case: &Case) {
    case.compare(LAUNCH_BOTH).assert_launched(&["first", "second"]);
    case.kpack("check split --target gfx900").succeeds();
}

fn relink(hip: Hip) {
    let case = with_copy_in(hip, "in");
    case.kpack("split in -o split").succeeds();
    case.kpack("relink split/lib/libk.so --any-hip").succeeds();
    assert_twins_launch(&case);

    let once = fs::read(case.path("split/lib/libk.so")).unwrap();
    case.kpack("relink split/lib/libk.so --any-hip").succeeds();
    assert!(fs::read(case.path("split/lib/libk.so")).unwrap() == once, "a second run changed it");
}

fn artifacts_split_and_recombine(hip: Hip) {
    let case = with_copy_in(hip, "in/k_lib_all/stage");
    put(case.path("in/k_lib_all/artifact_manifest.txt"), "stage\n");
    case.kpack("artifacts split --artifact-dir in/k_lib_all --artifact-prefix k_lib --any-hip")
        .args(["--output-dir", "shards/one"])
        .succeeds();
    let shims = kpack_tests::files::names(&case.path("shards/one/k_lib_generic/stage/.kpack"));
    assert!(
        matches!(&shims[..], [shim] if shim.starts_with("libkpack_hip_") && !shim.contains("k_lib"))
    );

    let groups = r#""architecture_groups": {"vega": {"architectures": ["gfx900"]}}"#;
    put(case.path("config.json"), format!(r#"{{"primary_shard": "one", {groups}}}"#));
    case.kpack("artifacts recombine --input-shards-dir shards --config config.json")
        .args(["--output-dir", "out"])
        .succeeds();
    for artifact in ["k_lib_generic", "k_lib_vega"] {
        case.tool(&format!("cp -a out/{artifact}/stage/. split"));
    }
    assert_twins_launch(&case);
}

fn wheel_split(hip: Hip) {
    require!(ZIP);
    const TAG: &str = "py3-none-linux_x86_64";
    let case = with_copy_in(hip, "in/pkg");
    put(case.path("in/pkg-1.dist-info/METADATA"), "Metadata-Version: 2.1\nName: pkg\nVersion: 1\n");
    put(case.path("in/pkg-1.dist-info/WHEEL"), format!("Wheel-Version: 1.0\nTag: {TAG}\n"));
    put(case.path("in/pkg-1.dist-info/RECORD"), "");
    case.tool(&format!("env -C in zip -qr ../pkg-1-{TAG}.whl ."));
    case.kpack(&format!("wheel split --input pkg-1-{TAG}.whl --output-dir out --any-hip"))
        .args(["--device-package-prefix", "device", "--overlay-root", "pkg/"])
        .succeeds();

    case.tool(&format!("unzip -q out/pkg-1-{TAG}.whl -d site"));
    assert!(case.path("site/pkg/.kpack/libkpack_hip.so").is_file());
    let record = fs::read_to_string(case.path("site/pkg-1.dist-info/RECORD")).unwrap();
    assert!(record.contains("pkg/.kpack/libkpack_hip.so,sha256="), "{record}");
    case.tool(&format!("unzip -q out/device_gfx900-1-{TAG}.whl -d site"));
    fs::rename(case.path("site/pkg"), case.path("split")).unwrap();
    assert_twins_launch(&case);
}
