//! More threads are asked for than the system will give.

use kpack_tests::cli::command;
use kpack_tests::files::{assert_same, files};
use kpack_tests::libfat::libfat;
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::run::Run;
use kpack_tests::tools::tool;

/// Splits on 64 threads after the shell has run `setup`, and expects what one thread writes.
#[track_caller]
fn assert_splits_after(setup: &str) {
    let expected = scratch();
    command("split", &libfat(), expected.path()).args(["-j", "1"]).succeeds();
    let out = scratch();
    let mut sh = tool("sh");
    sh.args(["-c", &format!("{setup} && exec \"$@\""), "sh"]).arg(build_dir().join("kpack"));
    sh.arg("split").arg(libfat()).args(["-j", "64", "-o"]).arg(out.path()).succeeds();
    assert_same(&files(out.path()), &files(expected.path()));
}

#[test]
fn a_memory_limit_lowers_the_number_of_threads() {
    for mib in [80, 128, 200, 512, 1024] {
        assert_splits_after(&format!("ulimit -v {}", mib << 10));
    }
    assert_splits_after("ulimit -d 65536");
}

#[test]
fn work_goes_on_when_no_thread_starts() {
    // No system maps a stack of this size.
    assert_splits_after(&format!("export RUST_MIN_STACK={}", 1_u64 << 60));
}
