//! The operations as library calls, and their reports as JSON.

use std::error::Error as _;
use std::sync::{Arc, OnceLock};

use kpack_host::ops::{self, Action, NoteKind, SplitOptions};
use kpack_host::{ErrorKind, Progress, Refusal};
use kpack_tests::cli::kpack_in;
use kpack_tests::files::{files, put};
use kpack_tests::libfat::{build_of_libfat, libfat};
use kpack_tests::product::scratch;
use kpack_tests::run::Run;
use kpack_tests::wheel;
use serde_json::Value;

#[test]
fn a_plan_lists_exactly_what_it_writes() {
    let out = scratch();
    for action in [Action::Create, Action::Replace] {
        let before = files(out.path());
        let plan = ops::plan_split(&libfat(), out.path(), &SplitOptions::default()).unwrap();
        assert!(plan.changes().iter().all(|change| change.action == action));
        let planned = Vec::from_iter(plan.changes().iter().map(|change| change.path.clone()));
        assert!(files(out.path()) == before);
        plan.run().unwrap();
        assert_eq!(
            planned,
            Vec::from_iter(files(out.path()).keys().map(|path| out.path().join(path)))
        );
    }
}

#[test]
fn cancelling_midway_leaves_no_file() {
    let out = scratch();
    let progress = Arc::new(OnceLock::<Progress>::new());
    let heard = progress.clone();
    let mut options = SplitOptions::default();
    options.progress =
        progress.get_or_init(|| Progress::new(move |_, _| heard.get().unwrap().cancel())).clone();
    assert_eq!(
        ops::split(&libfat(), out.path(), &options).unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert!(files(out.path()).is_empty());
}

#[test]
fn errors_and_notes_can_be_matched() {
    let dir = scratch();
    let error = ops::list(&dir.path().join("absent"), &Default::default()).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::ENOENT));
    assert!(error.source().unwrap().is::<std::io::Error>());

    let error = ops::split(dir.path(), &dir.path().join("out"), &Default::default()).unwrap_err();
    assert_eq!(error.refusal(), Some(Refusal::WouldOverwrite));

    let report = ops::split(dir.path(), scratch().path(), &Default::default()).unwrap();
    assert_eq!(report.notes[0].kind, NoteKind::Unchanged);
    assert_eq!(report.notes[0].path, dir.path());
}

#[test]
fn each_command_that_reports_prints_json() {
    let case = wheel::Case::new(&wheel::members());
    let dir = case.folder.path();
    put(dir.join("in/stage/libk.so"), build_of_libfat(0));
    put(dir.join("in/artifact_manifest.txt"), "stage");
    put(
        dir.join("c.json"),
        r#"{"primary_shard": "s", "architecture_groups": {"g": {"architectures": ["gfx900"]}}}"#,
    );
    let wheel_split = format!(
        "wheel split --input {} --output-dir w --device-package-prefix d --overlay-root pkg",
        wheel::HOST
    );
    for (line, pointer, expected) in [
        ("split in/stage -o out", "/archives/0/targets/0", Value::from("gfx1030")),
        (
            "pack-tree --input in/stage --output p --group-name k --gfx-arch-family f --gfx-arches gfx900",
            "/archives/0/objects",
            15.into(),
        ),
        ("extract out --target gfx900 -o x", "/files/0", "x/libk.so#0.gfx900.hsaco".into()),
        ("unbundle in/stage/libk.so -o u", "/0/folder", "u".into()),
        ("create -o a.kpack key gfx900 x/libk.so#0.gfx900.hsaco", "/objects", 1.into()),
        ("update a.kpack --add more gfx900 c.json", "/objects", 2.into()),
        ("place a.kpack --key key --base 0x10000 -o image", "/kernels/0/name", "saxpy".into()),
        ("relink out/libk.so --search-path .kpack", "/binaries/0/search_paths/0", ".kpack".into()),
        ("relink out --normalize", "/0/needed", false.into()),
        ("prune out --keep gfx900", "/removals/0/action", "delete".into()),
        (
            "artifacts split --artifact-dir in --artifact-prefix k --output-dir shards/s",
            "/artifacts/0/binaries",
            1.into(),
        ),
        ("artifacts verify --artifacts-dir shards/s", "/ok", true.into()),
        (
            "artifacts recombine --input-shards-dir shards --config c.json --output-dir r",
            "/artifacts/1/path",
            "r/k_g".into(),
        ),
        (&wheel_split, "/archives/0/path", "pkg/.kpack/my_pkg_gfx1030.kpack".into()),
    ] {
        let report: Value =
            serde_json::from_str(&kpack_in(dir, &format!("{line} --json")).succeeds()).unwrap();
        assert_eq!(report.pointer(pointer), Some(&expected), "{line}: {report:#}");
    }
}
