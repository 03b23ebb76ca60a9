//! `kpack wheel`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, WheelFormat, WheelOptions};
use kpack_pack::scan::Handler;

use super::split::{SplitFlags, show};
use super::terminal;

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
    #[arg(long, value_name = "PATH")]
    input: PathBuf,
    /// The folder for the new wheels
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// What the names of device packages start with, such as amd-torch-device
    #[arg(long, value_name = "PREFIX")]
    device_package_prefix: String,
    /// The folder in the wheel whose binaries are split, such as torch, or . for all
    #[arg(long, value_name = "FOLDER")]
    overlay_root: String,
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
    /// Also write the host wheel as a PEP 817 variant, which picks its device wheels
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
        let mut options = WheelOptions::new(split.device_package_prefix, split.overlay_root);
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
        let report = ops::split_wheel(&split.input, &split.output_dir, &options)?;
        split.flags.format.print(&report, |report| {
            show(&report.split)?;
            terminal::print(String::from_iter(
                report.wheels.iter().map(|path| format!("\nWrote {}", path.display())),
            ))
        })
    }
}
