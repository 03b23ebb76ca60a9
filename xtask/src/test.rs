//! `cargo xtask test`

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use kpack_tests::catalog;
use kpack_tests::product::cargo;
use kpack_tests::tools::{REQUIRE_TOOLS, RUN_STACKS, SKIP_LOG};

use crate::{install, shell};

#[derive(clap::Args)]
pub struct Options {
    /// Install every tool and real input first, and fail a test that misses one
    #[arg(long)]
    all: bool,
    /// Also install and test the larger ROCm stacks, which take 9 GB
    #[arg(long)]
    stacks: bool,
    /// Arguments for `cargo test`, such as `--release` or `--test runtime c_api`
    #[arg(last = true)]
    cargo_arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let mut test = cargo();
    test.args(["test", "--workspace", "--no-fail-fast"]).args(&options.cargo_arguments);
    test.env(SKIP_LOG, log.path());
    if options.all {
        install::ensure_present(catalog::ALL)?;
        test.env(REQUIRE_TOOLS, "1");
    }
    if options.stacks {
        install::ensure_present(&[catalog::HIP_7_2])?;
        install::ensure_present(catalog::STACKS)?;
        test.env(RUN_STACKS, "1");
    }
    build(&options.cargo_arguments)?;
    let outcome = shell::run(&mut test);
    report_skips(&fs::read_to_string(&log)?);
    outcome
}

/// Builds the command and the C libraries, in the profile that these arguments choose for the tests.
pub fn build(test_arguments: &[String]) -> Result<()> {
    let mut build = cargo();
    build.args(["build", "--workspace"]);
    // What follows `--` is for the test harness.
    let mut arguments = test_arguments.iter().take_while(|argument| *argument != "--");
    while let Some(argument) = arguments.next() {
        if argument == "--release" || argument == "-r" || argument.starts_with("--profile=") {
            build.arg(argument);
        } else if argument == "--profile" {
            build.arg(argument).args(arguments.next());
        }
    }
    shell::run(&mut build)
}

fn report_skips(log: &str) {
    let mut skips: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in log.lines() {
        if let [suite, test, missing] = line.split('\t').collect::<Vec<_>>()[..] {
            skips.entry((suite, missing)).or_default().push(test);
        }
    }
    if skips.is_empty() {
        println!("No test was skipped.");
    }
    for ((suite, missing), tests) in &mut skips {
        tests.sort_unstable();
        println!("Skipped in suite {suite}, for want of {missing}: {}", tests.join(", "));
    }
    if skips.keys().any(|(_, missing)| catalog::ALL.iter().any(|tool| tool.name == *missing)) {
        println!("`cargo xtask test --all` installs the missing tools.");
    }
}
