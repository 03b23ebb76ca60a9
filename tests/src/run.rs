//! Running programs from tests.

use std::process::{Command, Output};
use std::{env, thread};

/// Runs a command to its end and checks how it ended. Each check panics with the whole output.
pub trait Run {
    /// Expects success, and returns standard output.
    fn succeeds(&mut self) -> String;
    /// Expects success, and returns standard error.
    fn notes(&mut self) -> String;
    /// Expects this exit status, and returns standard error.
    fn fails_with(&mut self, status: i32) -> String;
    /// Expects this exit status, and returns both streams.
    fn exits_with(&mut self, status: i32) -> Output;
}

impl Run for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        String::from_utf8_lossy(&self.exits_with(0).stdout).into_owned()
    }

    #[track_caller]
    fn notes(&mut self) -> String {
        String::from_utf8_lossy(&self.exits_with(0).stderr).into_owned()
    }

    #[track_caller]
    fn fails_with(&mut self, status: i32) -> String {
        String::from_utf8_lossy(&self.exits_with(status).stderr).into_owned()
    }

    #[track_caller]
    fn exits_with(&mut self, status: i32) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        assert!(
            output.status.code() == Some(status),
            "{self:?}\nended with {}, not {status}\n--- stdout\n{}\n--- stderr\n{}",
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        output
    }
}

/// Checks that `text` contains each of `words`.
#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no \"{word}\" in:\n{text}");
    }
}

/// Runs only the calling test again, through a command for this test binary, and expects it to pass.
#[track_caller]
pub fn rerun_this_test(test_binary: &mut Command) {
    // The harness names each test's thread after the test, with its module path.
    let thread = thread::current();
    let name = thread.name().expect("the caller is a test's own thread");
    let printed = test_binary.args(["--exact", name]).succeeds();
    // A name that matches no test would succeed too.
    assert_mentions(&printed, &[" 1 passed"]);
}

/// Whether the calling test has its process to itself. If not, this runs the test in a new
/// process, and the caller should return. It is for tests that change process-wide state.
#[track_caller]
pub fn in_own_process() -> bool {
    const IS_ALONE: &str = "KPACK_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        return true;
    }
    let test_binary = env::current_exe().expect("the test binary has a path");
    rerun_this_test(Command::new(test_binary).env(IS_ALONE, "1"));
    false
}
