//! Running the `kpack` command, and reading what it prints and writes.

use std::path::Path;
use std::process::Command;

use crate::files::{Files, files};
use crate::product::{kpack, scratch};
use crate::run::Run;

/// `kpack VERB INPUT -o OUTPUT`
pub fn command(verb: &str, input: &Path, output: &Path) -> Command {
    let mut command = kpack();
    command.arg(verb).arg(input).arg("-o").arg(output);
    command
}

/// What `kpack extract` writes.
pub fn extracted(input: &Path, flags: &[&str]) -> Files {
    let out = scratch();
    command("extract", input, out.path()).args(flags).succeeds();
    files(out.path())
}

/// The sorted keys, targets and sizes of `kpack list --json`.
pub fn listed(input: &Path) -> Vec<(String, String, u64)> {
    let json = kpack().args(["list", "--json"]).arg(input).succeeds();
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    let mut rows = Vec::from_iter(rows.iter().map(|row| {
        let text = |field: &str| row[field].as_str().unwrap().to_owned();
        (text("key"), text("target"), row["size"].as_u64().unwrap())
    }));
    rows.sort();
    rows
}

/// `kpack` in `dir`, with the words of `line`.
pub fn kpack_in(dir: &Path, line: &str) -> Command {
    let mut command = kpack();
    command.current_dir(dir).args(line.split_whitespace());
    command
}
