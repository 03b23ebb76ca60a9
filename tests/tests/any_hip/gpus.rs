//! Each GPU gets its own code, or an error.

use kpack_tests::real_hip::Hip;
use kpack_tests::run::assert_mentions;

use crate::case::{Case, GFX90A, GFX900, GFX906, GFX908, GFX1030, GFX1031};
use crate::objects::FIRST_GENERIC;

on_each_runtime!(
    two_kinds,
    hsa_xnack_chooses_the_variant,
    hsa_override_gfx_version_chooses_the_processor,
    a_generic_target_is_the_second_choice,
    a_generic_object_is_decoded_once_and_hides_no_better_one,
);
on_each_runtime!(one_without_code_does_not_spoil_the_other, the_only_one_has_no_code);

const LAUNCH: &str = "../run open=lib/libk.so launch_first";

/// A lazy module asks HIP for the GPUs. An eager one must find them before HIP has started.
const LAZY_AND_EAGER: [&[(&str, &str)]; 2] = [&[], &[("ROCM_KPACK_HIP_EAGER", "1")]];

/// A GPU for which [`Case::standard`] has no code, and the shim's complaint about it.
fn gpu_without_code(hip: Hip) -> (u32, &'static str) {
    match hip {
        // Debian's 5.7 runs gfx900 code on a gfx906.
        Hip::V5_7 => (GFX908, "cannot load lib/libk.so#0 for gfx908"),
        _ => (GFX906, "cannot load lib/libk.so#0 for gfx906"),
    }
}

fn two_kinds(hip: Hip) {
    let mut case = Case::standard(hip);
    case.gpus = vec![GFX900, GFX1030];
    let line = format!("{LAUNCH} use_gpu=1 launch_first");
    let fat = case.run("fat", &line);
    fat.assert_launched(&["first", "first"]);
    assert_eq!([fat.dispatches[0].gpu, fat.dispatches[1].gpu], [0, 1]);
    assert_ne!(fat.dispatches[0].hash, fat.dispatches[1].hash);
    for variables in LAZY_AND_EAGER {
        case.variables = variables.to_vec();
        case.run("split", &line).assert_same_as(&fat);
    }
}

/// The fat twin cannot be asked: here HIP 5.2 aborts, and HIP 6.3 may fail on both GPUs.
fn one_without_code_does_not_spoil_the_other(hip: Hip) {
    let mut case = Case::standard(hip);
    let mut expected = case.run("fat", LAUNCH).dispatches;
    let (other, complaint) = gpu_without_code(hip);
    for (gpus, served) in [([GFX900, other], 0), ([other, GFX900], 1)] {
        case.gpus = gpus.to_vec();
        expected[0].gpu = served;
        let unserved = 1 - served;
        let line = format!(
            "../run open=lib/libk.so use_gpu={unserved} launch_first use_gpu={served} launch_first"
        );
        for variables in LAZY_AND_EAGER {
            case.variables = variables.to_vec();
            let outcome = case.run("split", &line);
            let failed: Vec<_> = outcome.results.iter().map(|&result| result != 0).collect();
            assert_eq!(failed, [false, true, false, false], "{outcome:#?}");
            assert_eq!(outcome.dispatches, expected);
            assert_mentions(&outcome.messages, &[complaint]);
        }
    }
    case.gpus = vec![GFX900, other];
    let outcome = case.run("split", "../run open=lib/libk.so launch_elsewhere=1");
    assert!(outcome.results != [0] && outcome.dispatches.is_empty(), "{outcome:#?}");
}

fn the_only_one_has_no_code(hip: Hip) {
    let mut case = Case::standard(hip);
    let (gpu, complaint) = gpu_without_code(hip);
    case.gpus = vec![gpu];
    for variables in LAZY_AND_EAGER {
        case.variables = variables.to_vec();
        let outcome = case.run("split", &format!("{LAUNCH} last_error"));
        assert!(!outcome.results.contains(&0), "{outcome:#?}");
        assert_eq!(outcome.dispatches, []);
        assert_mentions(&outcome.messages, &[complaint]);
    }
}

fn hsa_xnack_chooses_the_variant(hip: Hip) {
    let mut case = Case::standard(hip);
    case.gpus = vec![GFX90A];
    let [off, on] = ["0", "1"].map(|mode| {
        case.variables = vec![("HSA_XNACK", mode)];
        let lazy = case.compare(LAUNCH);
        lazy.assert_launched(&["first"]);
        case.variables.push(("ROCM_KPACK_HIP_EAGER", "1"));
        case.run("split", LAUNCH).assert_same_as(&lazy);
        lazy.dispatches
    });
    assert_ne!(off, on);
}

fn hsa_override_gfx_version_chooses_the_processor(hip: Hip) {
    let mut case = Case::standard(hip);
    case.gpus = vec![GFX1031];
    case.variables = vec![("HSA_OVERRIDE_GFX_VERSION", "10.3.0")];
    let lazy = case.compare(LAUNCH);
    lazy.assert_launched(&["first"]);
    case.variables.push(("ROCM_KPACK_HIP_EAGER", "1"));
    case.run("split", LAUNCH).assert_same_as(&lazy);
}

/// ROCr loads generic code from 6.4 on. Before that, this shows the choice and a clean refusal.
fn a_generic_target_is_the_second_choice(hip: Hip) {
    let mut case = Case::of(hip, &[&FIRST_GENERIC]);
    case.variables = vec![("ROCM_KPACK_DEBUG", "1")];
    case.gpus = vec![GFX1030];
    assert_eq!(case.run("split", LAUNCH).loaded(), ["lib/libk.so#0 for gfx1030"]);

    case.gpus = vec![GFX1031];
    let outcome = case.run("split", LAUNCH);
    if hip == Hip::V5_7 {
        // It knows no generic target, and takes the sibling's code.
        return assert_eq!(outcome.loaded(), ["lib/libk.so#0 for gfx1030"]);
    }
    assert_eq!(outcome.loaded(), ["lib/libk.so#0 for gfx10-3-generic"]);
    if matches!(hip, Hip::V6_4 | Hip::V7_2) {
        outcome.assert_launched(&["first"]);
        outcome.assert_same_as(&case.run("fat", LAUNCH));
    } else {
        assert_ne!(outcome.results, [0]);
        assert_eq!(outcome.dispatches, []);
    }
}

/// Before HIP has started, each GPU stands for all its feature variants.
fn a_generic_object_is_decoded_once_and_hides_no_better_one(hip: Hip) {
    let mut case = Case::of(hip, &[&FIRST_GENERIC]);
    case.variables = vec![("ROCM_KPACK_DEBUG", "1"), ("ROCM_KPACK_HIP_EAGER", "1")];
    case.gpus = vec![GFX1031, GFX1030];
    let outcome = case.run("split", "../run open=lib/libk.so");
    let mut loaded = outcome.loaded();
    loaded.sort_unstable();
    let expected = ["lib/libk.so#0 for gfx10-3-generic", "lib/libk.so#0 for gfx1030"];
    assert_eq!(loaded, expected[usize::from(hip == Hip::V5_7)..]);
}
