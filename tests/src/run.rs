//! Running programs from tests.

use std::process::{Command, Output};

/// Runs a command to its end and checks how it ended. Each check panics with the whole output.
pub trait Run {
    /// Expects success, and returns standard output.
    fn succeeds(&mut self) -> String;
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
