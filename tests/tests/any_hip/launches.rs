//! Each way of reaching a kernel puts the fat twin's descriptor and code in the queue.

use std::fs;

use kpack_tests::real_hip::Hip;
use kpack_tests::run::Run;

use crate::case::{Case, LAUNCH_BOTH, shim};
use crate::objects::{FIRST, FIRST_REBUILT, SECOND, THREADS};

on_each_runtime!(
    from_a_library,
    with_chevrons,
    through_a_graph,
    after_a_query,
    from_eight_threads,
    after_the_tree_moves,
    after_the_working_folder_changes,
    from_two_trees_with_a_shim_each,
    from_another_build_after_dlclose,
    with_the_shim_preloaded,
    with_a_shim_both_preloaded_and_attached,
);

fn from_a_library(hip: Hip) {
    let outcome = Case::standard(hip).compare(&format!("{LAUNCH_BOTH} launch_first last_error"));
    outcome.assert_launched(&["first", "second", "first"]);
    // HIP 7.2 prints this as it ends on the stand-in driver, for the fat twin too.
    let is_hips_own = |line: &&str| hip == Hip::V7_2 && line.contains("SharedSignalPool");
    assert_eq!(outcome.messages.lines().find(|line| !is_hips_own(line)), None);
}

fn with_chevrons(hip: Hip) {
    let outcome = Case::standard(hip).compare("../run open=lib/libk.so launch_with_chevrons");
    outcome.assert_launched(&["first"]);
}

fn through_a_graph(hip: Hip) {
    let outcome = Case::standard(hip).compare("../run open=lib/libk.so launch_in_graph");
    outcome.assert_launched(&["first"]);
}

fn after_a_query(hip: Hip) {
    let case = Case::standard(hip);
    for query in ["get_attributes", "get_occupancy"] {
        let outcome = case.compare(&format!("../run open=lib/libk.so {query} launch_first"));
        outcome.assert_launched(&["first"]);
    }
}

fn from_eight_threads(hip: Hip) {
    let case = Case::of(hip, &[&FIRST, &SECOND, &THREADS]);
    let [fat, split] = ["fat", "split"].map(|tree| {
        let mut outcome = case.run(tree, "../run open=lib/libk.so launch_from_threads");
        outcome.dispatches.sort();
        outcome
    });
    split.assert_same_as(&fat);
    split.assert_launched([["first"; 8], ["second"; 8]].as_flattened());
}

/// The new name has a space, which defeats HIP 6.3's own search for a fat library's file.
fn after_the_tree_moves(hip: Hip) {
    let case = Case::standard(hip);
    fs::rename(case.path("split"), case.path("moved away")).unwrap();
    let moved = case.run("moved away", LAUNCH_BOTH);
    moved.assert_same_as(&case.run("fat", LAUNCH_BOTH));
    moved.assert_launched(&["first", "second"]);
}

/// The library is opened by a relative path, which is stale by the time that its code is needed.
fn after_the_working_folder_changes(hip: Hip) {
    let outcome = Case::standard(hip).compare("../run open=lib/libk.so cd=/ launch_first");
    outcome.assert_launched(&["first"]);
}

/// Twins that each hold two trees, `a` and `b`, with different builds of one library.
fn two_builds(hip: Hip) -> Case {
    let case = Case::new(hip);
    for (tree, object) in [("a", &FIRST), ("b", &FIRST_REBUILT)] {
        case.link(&format!("fat/{tree}/lib/libk.so"), &[object], &["-shared"]);
        case.split(&format!("fat/{tree}"), &format!("split/{tree}"));
    }
    case
}

fn from_two_trees_with_a_shim_each(hip: Hip) {
    let outcome = two_builds(hip).compare(
        "../run open=a/lib/libk.so open=b/lib/libk.so launch_first open=a/lib/libk.so launch_first",
    );
    outcome.assert_launched(&["first", "first"]);
    assert_ne!(outcome.dispatches[0].hash, outcome.dispatches[1].hash);
}

/// The next library tends to get the addresses of the last, which must then mean its own kernels.
fn from_another_build_after_dlclose(hip: Hip) {
    let mut case = two_builds(hip);
    // HIP 5.2 does not survive being unloaded itself.
    case.preloaded = vec![hip.library()];
    let line = "../run open=b/lib/libk.so close \
        open=a/lib/libk.so launch_first wake_callback_thread close \
        open=b/lib/libk.so launch_first close open=a/lib/libk.so launch_first";
    let attached = case.compare(line);
    attached.assert_launched(&["first"; 3]);
    assert_ne!(attached.dispatches[0], attached.dispatches[1]);
    assert_eq!(attached.dispatches[0], attached.dispatches[2]);

    // Here one shim sees all four libraries come and go.
    case.kpack("split fat -o plain").succeeds();
    case.preloaded.insert(0, shim());
    case.run("plain", line).assert_same_as(&attached);
}

fn with_the_shim_preloaded(hip: Hip) {
    let mut case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND], &["-shared"]);
    case.kpack("split fat -o split").succeeds();
    let alone = case.run("fat", LAUNCH_BOTH);
    alone.assert_launched(&["first", "second"]);
    // It serves the split twin, and must leave the fat one as it was.
    case.preloaded = vec![shim()];
    case.compare(LAUNCH_BOTH).assert_same_as(&alone);
}

fn with_a_shim_both_preloaded_and_attached(hip: Hip) {
    let mut case = Case::standard(hip);
    case.preloaded = vec![shim()];
    case.compare(LAUNCH_BOTH).assert_launched(&["first", "second"]);
}
