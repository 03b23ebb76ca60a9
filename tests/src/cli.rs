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

/// The report of `kpack check --json` with the words of `line`. The status must agree with `ok`.
#[track_caller]
pub fn checked(dir: &Path, line: &str) -> serde_json::Value {
    let output = kpack_in(dir, &format!("check --json {line}")).output().unwrap();
    let report: serde_json::Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.code(), Some(i32::from(report["ok"] != true)), "{report:#}");
    report
}

/// The distinct causes of that report's problems, sorted.
#[track_caller]
pub fn causes(dir: &Path, line: &str) -> Vec<String> {
    let report = checked(dir, line);
    let problems = report["problems"].as_array().unwrap().iter();
    let causes = std::collections::BTreeSet::from_iter(
        problems.map(|problem| problem["cause"].as_str().unwrap().to_owned()),
    );
    Vec::from_iter(causes)
}

/// Loads a bundle of a split ELF binary as HIP would, by its real path and its own marker.
pub fn load(binary: &Path, index: u32, gpu: &str) -> kpack_host::Result<Vec<u8>> {
    let bytes = std::fs::read(binary).unwrap();
    let marker = &bytes[crate::elf::structure::section(&bytes, ".rocm_kpack_ref")];
    kpack_host::Loader::new(Default::default()).load(
        marker,
        &binary.canonicalize().unwrap(),
        index,
        &[gpu],
    )
}
