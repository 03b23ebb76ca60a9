//! `kpack wheel`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_pack::scan::Handler;
use kpack_pack::wheel::{Format, Job, is_package_name};

use super::split::{SplitFlags, show};
use super::terminal;

const TORCH_HANDLERS: [&str; 5] = ["rocblas", "hipblaslt", "hipsparselt", "aotriton", "miopen"];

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
    #[arg(long, value_name = "PREFIX", value_parser = package_name)]
    device_package_prefix: String,
    /// The folder in the wheel whose binaries are split, such as torch, or . for all
    #[arg(long, value_name = "FOLDER", value_parser = overlay_root)]
    overlay_root: String,
    /// What device wheels also require; @GFXARCH@ stands for the GPU
    #[arg(long, value_name = "REQ", num_args = 0.., value_parser = requirement)]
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
    #[arg(long, value_name = "LABEL", default_value = "variant", value_parser = variant_label)]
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

type Parsed = std::result::Result<String, &'static str>;

fn package_name(text: &str) -> Parsed {
    let name = text.trim_end_matches(['-', '_']);
    let is_valid = is_package_name(name) && !name.replace('-', "_").contains("__");
    is_valid.then(|| name.into()).ok_or("use letters and digits, with single -, _ or . between")
}

fn overlay_root(text: &str) -> Parsed {
    let parts: Vec<_> = text.split(['/', '\\']).filter(|it| !matches!(*it, "" | ".")).collect();
    if text.is_empty() || text.starts_with('/') || parts.contains(&"..") {
        return Err("name a folder inside the wheel, such as torch");
    }
    Ok(parts.iter().flat_map(|part| [part, "/"]).collect())
}

fn requirement(text: &str) -> Parsed {
    let text = text.trim();
    let example = text.replace(TARGET_PLACEHOLDER, "gfx900");
    let name =
        example.split(['[', '(', '<', '>', '=', '!', '~', ';', '@']).next().unwrap_or_default();
    let is_valid = is_package_name(name.trim_end()) && !text.contains(char::is_control);
    is_valid.then(|| text.into()).ok_or("a requirement is one line, such as 'numpy >= 2'")
}

fn variant_label(text: &str) -> Parsed {
    let is_allowed = |c: char| matches!(c, '0'..='9' | 'a'..='z' | '.' | '_');
    let is_valid = !text.is_empty() && text.chars().all(is_allowed);
    is_valid.then(|| text.into()).ok_or("use lower-case letters, digits, . and _")
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Split(split) = self;
        let handlers = match (split.databases, split.wheel_type) {
            (Some(handlers), _) => handlers,
            (None, WheelType::TorchFat) => {
                TORCH_HANDLERS.into_iter().map(Handler::named).collect::<Result<_>>()?
            }
        };
        let job = Job {
            input: &split.input,
            output: &split.output_dir,
            format: match split.output_format {
                OutputFormat::Wheel => Format::Wheel,
                OutputFormat::Directory => Format::Directory,
            },
            prefix: &split.device_package_prefix,
            root: &split.overlay_root,
            requires: &split.device_requires_dist,
            handlers: &handlers,
            variant_label: split.generate_variant_wheel.then_some(&split.variant_label),
            tmp_dir: split.tmp_dir.as_deref(),
        };
        let (report, wheels) = split.flags.run(|options| job.run(&options))?;
        show(&report)?;
        let lines: String =
            wheels.iter().map(|path| format!("\nWrote {}", path.display())).collect();
        terminal::print(lines)
    }
}
