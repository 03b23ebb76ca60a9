//! Code without its debug sections dispatches as the original does.

use std::fs;

use kpack_tests::real_hip::Hip;
use kpack_tests::run::{Run, assert_mentions};

use crate::case::{Case, LAUNCH_BOTH};
use crate::objects::{FIRST_DEBUG, SECOND_DEBUG};

on_each_runtime!(stripped_code_dispatches_the_same, a_debugging_run_loads_the_originals);

fn stripped_code_dispatches_the_same(hip: Hip) {
    let case = Case::of(hip, &[&FIRST_DEBUG, &SECOND_DEBUG]);
    let fat = case.run("fat", LAUNCH_BOTH);
    fat.assert_launched(&["first", "second"]);
    for way in [
        "split fat --any-hip",
        "slim fat --keep gfx900",
        "slim fat --keep gfx900 --pack",
        "slim split --keep gfx900",
        "join split",
    ] {
        let notes = case.kpack(&format!("{way} --strip-debug -o tree")).notes();
        assert_mentions(&notes, &["debug sections of 2 objects saves"]);
        case.run("tree", LAUNCH_BOTH).assert_same_as(&fat);
        fs::remove_dir_all(case.path("tree")).unwrap();
    }
}

fn a_debugging_run_loads_the_originals(hip: Hip) {
    let mut case = Case::of(hip, &[&FIRST_DEBUG, &SECOND_DEBUG]);
    let fat = case.run("fat", LAUNCH_BOTH);
    case.kpack("slim fat --keep gfx900 --pack --strip-debug --debug-dir full -o tree").succeeds();
    case.variables = vec![("ROCM_KPACK_PATH_PREFIX", "../full"), ("ROCM_KPACK_DEBUG", "1")];
    let run = case.run("tree", LAUNCH_BOTH);
    run.assert_same_as(&fat);
    let loads = run.messages.lines().filter(|line| line.starts_with("kpack: loaded "));
    assert_eq!(loads.filter(|line| line.contains("/full/")).count(), 2, "{}", run.messages);
}
