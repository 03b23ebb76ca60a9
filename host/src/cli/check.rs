//! `kpack check`

use std::path::PathBuf;

use kpack_base::{Error, Result};
use kpack_pack::check::{self, Problem, Report};
use kpack_pack::targets;

use super::arguments::{Ignored, Jobs};
use super::terminal::{self, count};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split binary, an archive, or a directory of them
    path: PathBuf,
    /// A GPU that must work [default: each that is installed]
    #[arg(long, visible_alias = "targets", value_name = "T")]
    target: Vec<String>,
    /// Print one object with ok, binaries, problems and notes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    ignored: Ignored,
}

fn describe(Problem { path, message, hint, tried, .. }: &Problem) -> String {
    let tried: String = tried.iter().map(|line| format!("\n  tried {line}")).collect();
    format!("FAIL {path}: {message}{tried}\n  likely cause: {hint}")
}

fn show(report: &Report) -> Result<()> {
    report.notes.iter().for_each(terminal::note);
    for binary in report.binaries.iter().filter(|binary| !binary.loads_on.is_empty()) {
        let (wrappers, targets) =
            (count(binary.wrappers, "wrapper", "wrappers"), binary.loads_on.join(", "));
        terminal::print(format_args!("ok   {} ({wrappers}) loads on {targets}", binary.path))?;
    }
    report.problems.iter().map(describe).try_for_each(terminal::print)?;
    terminal::print(format_args!(
        "Checked {}, {} and {}",
        count(report.binaries.len(), "split binary", "split binaries"),
        count(report.archives, "archive", "archives"),
        count(report.objects, "object", "objects"),
    ))
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let targets = targets::parse_list(&arguments.target)?;
    let report =
        check::check(&arguments.path, &targets, arguments.jobs.jobs, &terminal::progress())?;
    if arguments.json {
        terminal::print_json(&serde_json::to_value(&report).map_err(std::io::Error::from)?)?;
    } else {
        show(&report)?;
    }
    if report.ok {
        return Ok(());
    }
    Err(Error::malformed(count(report.problems.len(), "problem", "problems"))
        .in_file(arguments.path))
}
