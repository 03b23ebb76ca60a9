//! One table of cases, each run fat and packed: the same exit status, error codes and dispatches.

use kpack_tests::real_hip::Hip;
use kpack_tests::run::Run;

use crate::case::{Case, GFX900, GFX908, GFX1030, GFX1031};
use crate::objects::{EXPORTED_FOR_ALL, FIRST, GIVER, SECOND, TAKER, THREADS, WRAPPER};

on_each_runtime!(every_case, a_preloaded_wrapper_sees_each_launch);

struct Row {
    gpus: &'static [u32],
    variables: &'static [(&'static str, &'static str)],
    /// `K`, `E` and `T` open the libraries.
    steps: &'static str,
    /// How many kernels it must launch, so that two equal failures do not pass.
    launches: usize,
    runs_on: fn(Hip) -> bool,
}

const ROW: Row = Row { gpus: &[GFX900], variables: &[], steps: "", launches: 1, runs_on: |_| true };
const ON_EACH: &str = "K launch_first use_gpu=1 launch_first";

const TABLE: &[Row] = &[
    Row { steps: "K launch_first launch_second", launches: 2, ..ROW },
    Row { gpus: &[GFX900, GFX1030], steps: ON_EACH, launches: 2, ..ROW },
    Row { gpus: &[GFX1030, GFX900], steps: ON_EACH, launches: 2, ..ROW },
    Row {
        gpus: &[GFX900, GFX1030],
        variables: &[("HIP_ALWAYS_USE_NEW_COMGR_UNBUNDLING_ACTION", "1"), ("AMD_COMGR_CACHE", "0")],
        steps: ON_EACH,
        launches: 2,
        runs_on: |hip| hip == Hip::V6_4,
    },
    // HIP 5.2 and 7.2 die of this when fat. `gpus` shows that they give an error when packed.
    Row {
        gpus: &[GFX908],
        steps: "K launch_first last_error launch_second",
        launches: 0,
        runs_on: |hip| hip.major() == 6,
        ..ROW
    },
    Row {
        gpus: &[GFX908],
        steps: "E launch_first last_error",
        launches: 0,
        runs_on: |hip| hip.major() == 6,
        ..ROW
    },
    Row { gpus: &[GFX1031], steps: "K launch_first", runs_on: |hip| hip == Hip::V5_7, ..ROW },
    Row { gpus: &[GFX1031], steps: "E launch_first", runs_on: |hip| hip == Hip::V5_7, ..ROW },
    Row { gpus: &[GFX1031], steps: "set=HSA_OVERRIDE_GFX_VERSION=10.3.0 K launch_first", ..ROW },
    // This library's module loads with it, before the variable is set.
    Row { gpus: &[GFX1031], steps: "E set=HSA_OVERRIDE_GFX_VERSION=10.3.0 launch_first", ..ROW },
    Row { gpus: &[GFX908], steps: "E set=HSA_OVERRIDE_GFX_VERSION=9.0.0 launch_first", ..ROW },
    // A library with no shim launches a kernel that waits. It is loaded later, or earlier.
    Row { steps: "K give_kernel T launch_given", ..ROW },
    Row { steps: "T K give_kernel T launch_given", ..ROW },
    Row { steps: "T find_launch K give_kernel T launch_given_as_found", ..ROW },
    Row { steps: "K give_kernel T find_launch launch_given_as_found", ..ROW },
    Row { steps: "T find_launch move_to_heap K give_kernel T launch_given_from_heap", ..ROW },
    Row { steps: "K launch_from_threads", launches: 16, ..ROW },
    Row { steps: "K fork launch_first", ..ROW },
    Row { steps: "K close_all launch_first launch_second", launches: 2, ..ROW },
    Row {
        steps: "T K launch_first wake_callback_thread close K launch_second",
        launches: 2,
        ..ROW
    },
];

fn twins(hip: Hip) -> Case {
    let case = Case::new(hip);
    case.link("fat/lib/libk.so", &[&FIRST, &SECOND, &GIVER, &THREADS], &["-shared"]);
    case.link("fat/lib/libe.so", &[&EXPORTED_FOR_ALL], &["-shared"]);
    case.link("fat/lib/libt.so", &[&TAKER], &["-shared", "-Wl,-z,now"]);
    case.kpack("slim fat --target gfx900,gfx1030 --pack -o split").succeeds();
    case
}

fn every_case(hip: Hip) {
    let mut case = twins(hip);
    for row in TABLE.iter().filter(|row| (row.runs_on)(hip)) {
        println!("{:?}: {}", row.gpus, row.steps);
        (case.gpus, case.variables) = (row.gpus.to_vec(), row.variables.to_vec());
        let step = |step: &str| match step {
            "K" | "E" | "T" => format!("open=lib/lib{}.so", step.to_lowercase()),
            _ => step.to_owned(),
        };
        let line = format!("../run {}", Vec::from_iter(row.steps.split(' ').map(step)).join(" "));
        let [mut fat, mut packed] = ["fat", "split"].map(|tree| case.run(tree, &line));
        if row.steps.contains("threads") {
            for outcome in [&mut fat, &mut packed] {
                outcome.dispatches.sort_by_key(|dispatch| dispatch.kernel.clone());
            }
        }
        assert_eq!(fat.dispatches.len(), row.launches, "{fat:#?}");
        packed.assert_same_as(&fat);
    }
}

fn a_preloaded_wrapper_sees_each_launch(hip: Hip) {
    let mut case = Case::standard(hip);
    case.link("wrapper.so", &[&WRAPPER], &["-shared"]);
    case.preloaded.push(case.path("wrapper.so"));
    let outcome = case.compare("../run open=lib/libk.so launch_first launch_second");
    outcome.assert_launched(&["first", "second"]);
    assert_eq!(outcome.messages.matches("the wrapper sees").count(), 2);
}
