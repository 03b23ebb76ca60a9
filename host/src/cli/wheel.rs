//! `kpack wheel`

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use kpack_base::Result;
use kpack_pack::ops::{self, WheelFormat, WheelOptions, WheelReport};
use kpack_pack::scan::Handler;

use super::split::{SplitFlags, show};
use super::terminal::{self, size};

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    /// A .whl file for each package
    Wheel,
    /// A folder for each, with what that file would hold
    Directory,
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
    /// Keep only code and databases that these GPUs could load; `native` means this machine's
    #[arg(long, visible_alias = "target", value_name = "T,...")]
    targets: Vec<String>,
    /// What the names of device packages start with [default: the package's name and -device]
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new())]
    device_package_prefix: Option<String>,
    /// The folder in the wheel whose binaries are split, or . for all [default: the package that holds them all, or else .]
    #[arg(long, value_name = "FOLDER", value_parser = NonEmptyStringValueParser::new())]
    overlay_root: Option<String>,
    /// Do not make the host wheel require rocm-bootstrap
    #[arg(long)]
    no_rocm_bootstrap: bool,
    /// What device wheels also require; @GFXARCH@ stands for the GPU
    #[arg(long, value_name = "REQ", num_args = 0..)]
    device_requires_dist: Vec<String>,
    /// What to write
    #[arg(long, value_enum, default_value_t = OutputFormat::Wheel)]
    output_format: OutputFormat,
    /// Which kernel databases move to the device wheels
    #[arg(long, value_enum, default_value_t = WheelType::TorchFat)]
    wheel_type: WheelType,
    /// Move these databases instead
    #[arg(long, value_name = "HANDLER", num_args = 0.., value_delimiter = ',', value_parser = Handler::named)]
    databases: Option<Vec<Handler>>,
    /// Also write the host wheel as a PEP 817 variant, which requires the device wheels
    #[arg(long)]
    generate_variant_wheel: bool,
    /// What the variant wheel's name ends with
    #[arg(long, value_name = "LABEL", default_value = "variant")]
    variant_label: String,
    /// Where fat binaries and archives wait [default: the output folder]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Option<PathBuf>,
    #[command(flatten)]
    flags: SplitFlags,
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
        let mut options = WheelOptions::new(
            split.device_package_prefix.unwrap_or_default(),
            split.overlay_root.unwrap_or_default(),
        );
        options.rocm_bootstrap = !split.no_rocm_bootstrap;
        options.requires = split.device_requires_dist;
        options.format = match split.output_format {
            OutputFormat::Wheel => WheelFormat::Wheel,
            OutputFormat::Directory => WheelFormat::Directory,
        };
        // The one wheel type stands for the default databases.
        if let Some(databases) = split.databases {
            options.databases = databases;
        }
        options.variant = split.generate_variant_wheel;
        options.variant_label = split.variant_label;
        options.tmp_dir = split.tmp_dir;
        options.split = split.flags.options();
        options.split.targets = ops::Selection::parse(&split.targets, ops::Reach::Loadable)?;
        let report = ops::split_wheel(&input, &split.output_dir, &options)?;
        split.flags.format.print(&report, |report| {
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
