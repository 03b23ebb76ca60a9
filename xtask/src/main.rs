//! Project tasks: `cargo xtask --help`.

mod bench;
mod bindings;
mod core_library;
mod dist;
mod expected;
mod firmware;
mod fuzz;
mod gen_test_data;
mod install;
mod library;
mod lint;
mod notices;
mod python;
mod shell;
mod test;
mod test_packages;
mod wheels;
mod workspace;

use clap::Parser;

/// Tasks for people who work on kpack, and for CI.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install every tool and real input that the other tasks use
    Install,
    /// Run the tests, and name those skipped for a missing tool
    Test(test::Options),
    /// Install each kind of package outside the checkout, and use it
    TestPackages(test_packages::Options),
    /// Check structure, formatting, lints, documentation, licences and duplicate crates
    Lint(lint::Options),
    /// Fill a prefix with the command, the C library and what goes with them
    Dist(dist::Options),
    /// Write the fixtures in test_assets
    GenTestData(gen_test_data::Options),
    /// Run the commands in tests/expected again, and write down what they print
    Expected,
    /// Write the generated files again: the HSA bindings, and Python's keywords and reports
    Bindings(bindings::Options),
    /// Build the Cortex-M and UEFI images, boot them in QEMU, and compare them with the host
    Firmware,
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Measure speed and memory against the goals, and print a Markdown table
    Bench(bench::Options),
    /// Take one sample for `bench`, in a process of its own
    #[command(hide = true, subcommand)]
    Probe(bench::Probe),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Install => install::ensure_present(kpack_tests::catalog::ALL),
        Task::Test(options) => test::run(&options),
        Task::TestPackages(options) => test_packages::test(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Lint(options) => lint::run(&options),
        Task::GenTestData(options) => gen_test_data::run(&options),
        Task::Expected => expected::run(),
        Task::Bindings(options) => bindings::run(&options),
        Task::Firmware => firmware::run(),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Probe(probe) => probe.run(),
    }
}
