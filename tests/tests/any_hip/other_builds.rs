//! HIP never gets another build's code, and skips a GPU that a binary was not built for.

use std::fs;

use kpack_tests::real_hip::Hip;
use kpack_tests::run::assert_mentions;

use crate::case::{Case, GFX900, GFX1030};
use crate::objects::{FIRST, FIRST_REBUILT, SECOND};

on_each_runtime!(another_builds_archive_is_refused, a_gpu_of_only_a_neighbour_is_skipped);

const LAUNCH: &str = "../run open=lib/libk.so launch_first";
const ARCHIVE: &str = ".kpack/k_gfx900.kpack";

fn another_builds_archive_is_refused(hip: Hip) {
    let mut case = Case::of(hip, &[&FIRST]);
    case.link("rebuilt/lib/libk.so", &[&FIRST_REBUILT], &["-shared"]);
    case.split("rebuilt", "other");
    let rebuilt = case.run("rebuilt", LAUNCH);
    assert_ne!(rebuilt.dispatches, case.compare(LAUNCH).dispatches);

    fs::copy(case.path("other").join(ARCHIVE), case.path("split").join(ARCHIVE)).unwrap();
    for variables in [vec![], vec![("ROCM_KPACK_HIP_EAGER", "1")]] {
        case.variables = variables;
        let outcome = case.run("split", LAUNCH);
        assert_ne!(outcome.results, [0]);
        assert_eq!(outcome.dispatches, []);
        assert_mentions(&outcome.messages, &["k_gfx900.kpack", "from another build"]);
    }
    case.variables = vec![("ROCM_KPACK_PATH", ARCHIVE)];
    case.run("split", LAUNCH).assert_same_as(&rebuilt);
}

fn a_gpu_of_only_a_neighbour_is_skipped(hip: Hip) {
    let mut case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST_REBUILT], &["-shared"]);
    case.link("fat/lib/libneighbour.so", &[&SECOND], &["-shared"]);
    case.split("fat", "split");
    case.gpus = vec![GFX1030, GFX900];
    let outcome = case.run("split", &format!("{LAUNCH} use_gpu=1 launch_first"));
    assert!(matches!(outcome.results[..], [failure, 0, 0] if failure != 0), "{outcome:#?}");
    assert_eq!(outcome.kernels(), ["first"]);
    assert_eq!(outcome.dispatches[0].gpu, 1);
    assert_mentions(&outcome.messages, &["was not built for that target", "built for: gfx900"]);
}
