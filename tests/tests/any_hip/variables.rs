//! Device variables and managed variables.

use kpack_tests::real_hip::Hip;

use crate::case::Case;
use crate::objects::{FIRST, MANAGED};

on_each_runtime!(each_call_can_be_the_first, a_launch_keeps_what_was_written, managed);

fn each_call_can_be_the_first(hip: Hip) {
    let case = Case::standard(hip);
    for (step, result) in [("peek_counter", 41), ("read_counter", 41), ("counter_size", 4)] {
        assert_eq!(case.compare(&format!("../run open=lib/libk.so {step}")).results, [result]);
    }
}

fn a_launch_keeps_what_was_written(hip: Hip) {
    let outcome = Case::standard(hip)
        .compare("../run open=lib/libk.so write_counter=5 launch_second peek_counter read_counter");
    assert_eq!(outcome.results, [0, 0, 5, 5]);
    assert_eq!(outcome.kernels(), ["second"]);
}

fn managed(hip: Hip) {
    let case = Case::of(hip, &[&FIRST, &MANAGED]);
    let outcome = case
        .compare("../run open=lib/libk.so add_on_host=3 launch_managed add_on_host=1 launch_first");
    assert_eq!(outcome.results, [20, 0, 21, 0]);
    assert_eq!(outcome.kernels(), ["add_to_total", "first"]);
}
