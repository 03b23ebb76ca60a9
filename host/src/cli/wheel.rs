//! `kpack wheel`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::split::show;
use super::terminal::{self, size};
use crate::ops::{self, WheelFormat, WheelOptions, WheelReport};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Split a wheel into a host wheel and one wheel for each device
    Split(Split),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WheelType {
    /// rocblas, hipblaslt, hipsparselt, aotriton and miopen
    TorchFat,
}

#[derive(clap::Args)]
pub(super) struct Split {
    /// A wheel, or the folder that it unpacks to
    #[arg(value_name = "WHEEL", required_unless_present = "input")]
    path: Option<PathBuf>,
    /// The same, as AMD's tool takes it
    #[arg(long, value_name = "PATH", conflicts_with = "path")]
    input: Option<PathBuf>,
    /// The folder for the new wheels
    #[arg(short, long, visible_alias = "output", value_name = "DIR")]
    output_dir: PathBuf,
    #[command(flatten)]
    options: WheelOptions,
    /// The kind of wheel, which stands for the default --databases
    #[arg(long, value_enum, default_value_t = WheelType::TorchFat)]
    wheel_type: WheelType,
    #[command(flatten)]
    format: Format,
    // These two change nothing, as in `Ignored`, whose `--tmp-dir` would clash with the real one.
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(short, long, hide = true)]
    verbose: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Split(split) = self;
        let input = split.path.or(split.input).expect("clap requires one of them");
        let mut options = split.options;
        options.split.progress = terminal::progress();
        let report = ops::split_wheel(&input, &split.output_dir, &options)?;
        split.format.print(&report, |report| {
            show(&report.split)?;
            show_wheels(report, options.format)
        })
    }
}

fn show_wheels(report: &WheelReport, format: WheelFormat) -> Result<()> {
    terminal::print(String::from_iter(report.sizes.iter().map(|wheel| {
        let warning = if wheel.over_pypi_limit { ", over PyPI's 100 MB" } else { "" };
        format!("\nWrote {} ({}{warning})", wheel.path.display(), size(wheel.bytes))
    })))?;
    // Nobody downloads a folder.
    if format != WheelFormat::Wheel {
        return Ok(());
    }
    let rows = report.downloads.iter().map(|download| {
        let share = 100.0 * download.bytes as f64 / report.input_bytes as f64;
        [download.extra.clone(), size(download.bytes), format!("{share:.1}%")]
    });
    let share = format!(">of the input's {}", size(report.input_bytes));
    terminal::print(format_args!("\n{}", terminal::table(["extra", ">download", &share], rows)))
}
