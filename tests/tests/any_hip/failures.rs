//! Without code, or without a GPU, calls return errors and the program goes on.

use std::fs;
use std::path::Path;

use kpack_tests::real_hip::Hip;
use kpack_tests::run::assert_mentions;
use kpack_tests::tools::record_skip;

use crate::case::Case;

on_each_runtime!(a_missing_archive, a_truncated_archive, damaged_code);
on_each_runtime!(no_gpu);

const ARCHIVE: &str = "split/.kpack/k_gfx900.kpack";
/// Each of these steps returns an error code.
const EVERY_CALL: &str = "../run open=lib/libk.so launch_first last_error launch_with_chevrons \
    get_attributes get_occupancy launch_in_graph launch_second write_counter=1";

#[track_caller]
fn assert_every_call_fails(mut case: Case) {
    for variables in [vec![], vec![("ROCM_KPACK_HIP_EAGER", "1")]] {
        case.variables = variables;
        let outcome = case.run("split", EVERY_CALL);
        assert!(outcome.results.len() == 8 && !outcome.results.contains(&0), "{outcome:#?}");
        assert_eq!(outcome.dispatches, []);
        assert_mentions(&outcome.messages, &["kpack: ", "cannot load lib/libk.so#0 for gfx900"]);
    }
}

fn a_missing_archive(hip: Hip) {
    let case = Case::standard(hip);
    fs::remove_file(case.path(ARCHIVE)).unwrap();
    assert_every_call_fails(case);
}

fn a_truncated_archive(hip: Hip) {
    let case = Case::standard(hip);
    let bytes = fs::read(case.path(ARCHIVE)).unwrap();
    fs::write(case.path(ARCHIVE), &bytes[..bytes.len() / 2]).unwrap();
    assert_every_call_fails(case);
}

fn damaged_code(hip: Hip) {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let case = Case::standard(hip);
    let mut bytes = fs::read(case.path(ARCHIVE)).unwrap();
    let frames: Vec<_> =
        (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&ZSTD_MAGIC)).collect();
    assert_eq!(frames.len(), 2);
    for frame in frames {
        bytes[frame + 200] ^= 0xff;
    }
    fs::write(case.path(ARCHIVE), bytes).unwrap();
    assert_every_call_fails(case);
}

fn no_gpu(hip: Hip) {
    if Path::new("/dev/kfd").exists() {
        return record_skip("any_hip", "a machine without /dev/kfd");
    }
    let mut case = Case::standard(hip);
    case.gpus.clear();
    for variables in [vec![], vec![("ROCM_KPACK_HIP_EAGER", "1")]] {
        case.variables = variables;
        let outcome = case.compare(EVERY_CALL);
        assert!(outcome.results.len() == 8 && !outcome.results.contains(&0), "{outcome:#?}");
    }
}
