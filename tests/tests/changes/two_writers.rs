//! Runs that meet, are killed, and find a user's files in their way.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use kpack_host::ops::{self, Reach, Selection};
use kpack_tests::cli::{causes, checked, kpack_in};
use kpack_tests::files::put;
use kpack_tests::libfat::build_of_libfat;
use kpack_tests::product::scratch;
use kpack_tests::run::Run;
use kpack_tests::tools::tool;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const WRITERS: [&str; 7] = [
    "slim t --keep gfx900 --yes",
    "slim t/sub --keep gfx1100 --yes",
    "slim t --keep gfx1100 --pack --yes",
    "slim t/sub --keep gfx900 --pack --yes",
    "prune t --keep gfx1100 --yes",
    "split in -o out --name k",
    "split in -o out --name k --compression lz4",
];
const USERS_FILES: [&str; 5] =
    ["t/sub/notes", "t/.kpack/notes", "out/notes", "out/libk.so", "out/.kpack/k_gfx900.kpack"];

fn libraries() -> impl Iterator<Item = PathBuf> {
    (0..6).map(|number| format!("t/{}lib{number}.so", ["", "sub/"][number % 2]).into())
}

fn start(dir: &Path, line: &str) -> Child {
    kpack_in(dir, line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn a_plan_is_refused_once_another_run_has_changed_its_tree() {
    let dir = scratch();
    put(dir.path().join("in/sub/libk.so"), build_of_libfat(0));
    kpack_in(dir.path(), "split in -o t").succeeds();
    let plan = |gpu| {
        let keep = Selection::parse(&[gpu], Reach::Loadable).unwrap();
        ops::plan_prune(&dir.path().join("t"), &keep, &Default::default()).unwrap()
    };
    let (first, second) = (plan("gfx900"), plan("gfx1100"));
    first.run().unwrap();
    assert_eq!(second.run().unwrap_err().refusal(), Some(kpack_host::Refusal::Busy));
    assert_eq!(causes(dir.path(), "t --target gfx900"), [""; 0]);
}

#[test]
fn a_run_waits_for_one_above_or_below_it_and_for_no_other() {
    for (held, other, must_wait) in
        [("t", "t/sub", true), ("t/sub", "t", true), ("t/sub", "t/next", false)]
    {
        let dir = scratch();
        let dir = dir.path();
        ["t/sub", "t/next"]
            .iter()
            .for_each(|it| put(dir.join(it).join("libk.so"), build_of_libfat(0)));
        // The first run holds its lock while it tells of its progress.
        let (started, has_started) = std::sync::mpsc::channel();
        let (resume, may_resume) = std::sync::mpsc::channel::<()>();
        let may_resume = std::sync::Mutex::new(may_resume);
        let mut options = ops::SlimOptions::default();
        options.progress = kpack_host::Progress::new(move |_, _| {
            let _ = started.send(());
            let _ = may_resume.lock().unwrap().recv();
        });
        let keep = Selection::parse(&["gfx900"], Reach::Loadable).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| ops::slim(&dir.join(held), &keep, &options).unwrap());
            has_started.recv().unwrap();
            let mut second = start(dir, &format!("slim {other} --keep gfx1100 --yes"));
            if must_wait {
                std::thread::sleep(Duration::from_millis(500));
                assert!(second.try_wait().unwrap().is_none());
            } else {
                assert!(second.wait().unwrap().success());
            }
            drop(resume);
            second.wait().unwrap();
        });
        assert_eq!(causes(dir, "t/sub --target gfx900"), [""; 0]);
    }
}

#[test]
fn a_caller_may_hold_its_own_flock_on_the_tree() {
    let dir = scratch();
    put(dir.path().join("t/libk.so"), build_of_libfat(0));
    let kpack = kpack_in(dir.path(), "slim t --keep gfx900 --yes");
    tool("flock")
        .current_dir(&dir)
        .arg("t")
        .arg(kpack.get_program())
        .args(kpack.get_args())
        .succeeds();
}

proptest! {
    #![proptest_config(Config {
        cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0,
        ..Config::default()
    })]

    #[test]
    fn nothing_is_lost(rounds in vec(
        (vec(select(&WRITERS[..]), 2), option::of(0..150_u64), option::of(select(&USERS_FILES[..]))), 3,
    )) {
        let dir = scratch();
        let dir = dir.path();
        for library in libraries().chain(["in/libk.so".into()]) {
            put(dir.join(library), build_of_libfat(0));
        }
        put(dir.join("in/notes"), "the input's");
        let mut users_files = Vec::new();
        for (lines, kill_after, users_file) in rounds {
            users_files.extend(users_file.inspect(|name| put(dir.join(name), name)));
            let mut writers = Vec::from_iter(lines.iter().map(|line| start(dir, line)));
            if let Some(milliseconds) = kill_after {
                std::thread::sleep(Duration::from_millis(milliseconds));
                writers[0].kill().unwrap();
            }
            for writer in &mut writers {
                prop_assert!(matches!(writer.wait().unwrap().code(), Some(0 | 1) | None));
            }
            // Each library has all of its code for one of the GPUs.
            let [first, second] = ["gfx900", "gfx1100"].map(|gpu| checked(dir, &format!("t --target {gpu}")));
            for library in libraries() {
                let fails = |report: &serde_json::Value| {
                    report["problems"].as_array().unwrap().iter().any(|it| it["path"].as_str() == library.to_str())
                };
                prop_assert!(dir.join(&library).exists() && !(fails(&first) && fails(&second)), "{library:?}");
            }
            for name in &users_files {
                prop_assert_eq!(&fs::read_to_string(dir.join(name)).unwrap(), name);
            }
        }
    }
}
