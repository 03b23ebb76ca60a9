//! A module loads on first use, unless a call could reach HIP without passing the shim.

use std::os::unix::fs::symlink;

use kpack_tests::hip::Clang;
use kpack_tests::real_hip::Hip;

use crate::case::Case;
use crate::objects::{
    BY_DLSYM, BY_PROC_ADDRESS, FIRST, FIRST_EXPORTED, MANAGED, OUTSIDER, Object, RUN, SECOND,
    SECOND_EXPORTED, TAKER, TEMPLATE_HERE, TEMPLATE_THERE,
};

on_each_runtime!(
    only_the_used_module_loads_and_only_once,
    the_eager_variable_loads_everything,
    a_managed_variable_loads_only_its_module,
    a_weak_kernel_stays_lazy,
    modules_wait_although_hip_was_loaded_first,
    exported_kernels_and_variables_reach_hip_directly,
    a_binary_that_uses_dlsym_reaches_hip_directly,
);
// HIP 5 lacks the call.
on_runtimes!([hip_6_3, hip_6_4, hip_7_2], a_call_from_hip_get_proc_address_finds_its_kernel);

const MODULE_0: &str = "lib/libk.so#0 for gfx900";
const MODULE_1: &str = "lib/libk.so#1 for gfx900";
const OPEN: &str = "../run open=lib/libk.so";

fn watched(hip: Hip, objects: &[&Object]) -> Case {
    let mut case = Case::of(hip, objects);
    case.variables.push(("ROCM_KPACK_DEBUG", "1"));
    case
}

fn only_the_used_module_loads_and_only_once(hip: Hip) {
    let case = watched(hip, &[&FIRST, &SECOND]);
    assert_eq!(case.run("split", &format!("{OPEN} use_gpu=0")).loaded(), [""; 0]);
    let outcome = case.run("split", &format!("{OPEN} launch_second launch_second"));
    outcome.assert_launched(&["second", "second"]);
    assert_eq!(outcome.loaded(), [MODULE_1]);
}

fn modules_wait_although_hip_was_loaded_first(hip: Hip) {
    let case = watched(hip, &[&FIRST, &SECOND]);
    let taker = case.path("libt.so");
    case.link("libt.so", &[&TAKER], &["-shared", "-Wl,-z,now"]);
    let line = format!("../run open={} find_launch open=lib/libk.so launch_first", taker.display());
    assert_eq!(case.run("split", &line).loaded().len(), 1);
}

fn the_eager_variable_loads_everything(hip: Hip) {
    let mut case = watched(hip, &[&FIRST, &SECOND]);
    case.variables.push(("ROCM_KPACK_HIP_EAGER", "1"));
    assert_eq!(case.run("split", OPEN).loaded(), [MODULE_0, MODULE_1]);
    case.compare(&format!("{OPEN} launch_second")).assert_launched(&["second"]);
}

fn a_managed_variable_loads_only_its_module(hip: Hip) {
    assert_eq!(watched(hip, &[&FIRST, &MANAGED]).run("split", OPEN).loaded(), [MODULE_1]);
}

/// Both modules register the kernel, and the first to do so owns it.
fn a_weak_kernel_stays_lazy(hip: Hip) {
    let case = watched(hip, &[&TEMPLATE_HERE, &TEMPLATE_THERE]);
    let outcome = case.compare(&format!("{OPEN} fill_there fill_here"));
    outcome.assert_launched(&["_Z4fillIiEvPT_"; 2]);
    assert_eq!(outcome.loaded(), [MODULE_0]);
}

fn exported_kernels_and_variables_reach_hip_directly(hip: Hip) {
    let case = watched(hip, &[&FIRST_EXPORTED, &SECOND_EXPORTED, &TEMPLATE_HERE]);
    for tree in ["fat", "split"] {
        let folder = format!("-L{}", case.path(tree).join("lib").display());
        let flags = ["-rdynamic", "-Wl,-rpath,$ORIGIN/lib", &folder, "-lk"];
        case.link(&format!("{tree}/outsider"), &[&RUN, &OUTSIDER], &flags);
    }
    let outcome = case.compare("outsider launch_exported read_exported");
    assert_eq!(outcome.results, [0, 41]);
    assert_eq!(outcome.kernels(), ["first"]);
    assert_eq!(outcome.loaded(), [MODULE_0, MODULE_1]);
}

fn a_binary_that_uses_dlsym_reaches_hip_directly(hip: Hip) {
    let case = Case::of(hip, &[&BY_DLSYM]);
    case.compare(&format!("{OPEN} launch_by_dlsym={}", hip.major())).assert_launched(&["found"]);
}

fn a_call_from_hip_get_proc_address_finds_its_kernel(hip: Hip) {
    let case = Case::of(hip, &[&BY_PROC_ADDRESS]);
    if hip.root().is_some() {
        // HIP opens itself by this name, which only Debian's development package provides.
        symlink(hip.library(), case.path("libamdhip64.so")).unwrap();
        let link = Clang::link(case.write_objects(&[&RUN]));
        link.flags(["-Wl,--disable-new-dtags,-rpath,$ORIGIN"]).build(case.path("run")).unwrap();
    }
    case.compare(&format!("{OPEN} launch_by_proc_address")).assert_launched(&["found"]);
}
