//! How to split a wheel.

use std::path::{Path, PathBuf};

use clap::ArgAction;
use clap::builder::{PossibleValue, TypedValueParser};
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::databases::Handler;
use kpack_install::wheel::metadata::{installed_name, is_package_name};
use kpack_pack::flags::{SharedFlag, Without, choice, handler};
use kpack_pack::splitting::SplitOptions;
use kpack_pack::wheel_file::sink::WheelFormat;

/// The databases that PyTorch's wheels carry.
const TORCH_DATABASES: [&str; 5] = ["rocblas", "hipblaslt", "hipsparselt", "aotriton", "miopen"];
const VARIANT_LABEL: &str = "variant";

/// How to split a wheel.
#[derive(Clone, Debug, clap::Args)]
#[command(without(["name", "archive_dir"]))]
#[non_exhaustive]
pub struct WheelOptions {
    /// What the names of device packages start with. The default is the package's name and -device.
    #[arg(id = "device_package_prefix", long = "device-package-prefix")]
    #[arg(value_name = "PREFIX", empty_if_absent())]
    pub device_prefix: String,
    /// The folder in the wheel whose binaries are split, or . for all. The default is the package
    /// that holds them all, or else the whole wheel.
    #[arg(long, value_name = "FOLDER", empty_if_absent())]
    pub overlay_root: String,
    /// What device wheels also require. @GFXARCH@ stands for the GPU.
    #[arg(id = "device_requires_dist", long = "device-requires-dist")]
    #[arg(value_name = "REQ", num_args = 0..)]
    pub requires: Vec<String>,
    /// Whether the host wheel requires rocm-bootstrap, as it does by default.
    #[arg(long = "no-rocm-bootstrap", action = ArgAction::SetFalse)]
    #[arg(help = "Do not make the host wheel require rocm-bootstrap")]
    pub rocm_bootstrap: bool,
    /// What to write.
    #[arg(id = "output_format", long = "output-format", value_name = "FORMAT")]
    #[arg(default_value = "wheel", value_parser = formats())]
    pub format: WheelFormat,
    /// The kernel databases that move to the device wheels. The default is PyTorch's.
    #[arg(long, list_of("HANDLER"), value_parser = handler, default_values = TORCH_DATABASES)]
    pub databases: Vec<Handler>,
    /// Also write the host wheel as a PEP 817 variant, which requires the device wheels.
    #[arg(id = "generate_variant_wheel", long = "generate-variant-wheel")]
    pub variant: bool,
    /// What the variant wheel's name ends with.
    #[arg(long, value_name = "LABEL", default_value = VARIANT_LABEL)]
    pub variant_label: String,
    /// Where fat binaries and archives wait, if not in the output folder.
    #[arg(long, value_name = "DIR")]
    pub tmp_dir: Option<PathBuf>,
    /// How binaries are split. Its targets also choose the databases, and its group is not used.
    #[command(flatten)]
    pub split: SplitOptions,
}

fn formats() -> impl TypedValueParser<Value = WheelFormat> {
    let wheel = PossibleValue::new("wheel").help("A .whl file for each package");
    let folder =
        PossibleValue::new("directory").help("A folder for each, with what that would hold");
    choice([wheel, folder], [WheelFormat::Wheel, WheelFormat::Directory])
}

fn invalid(value: &str, what: &str, advice: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{value:?} is not {what}; {advice}"))
}

impl Default for WheelOptions {
    fn default() -> Self {
        Self {
            device_prefix: String::new(),
            overlay_root: String::new(),
            requires: Vec::new(),
            rocm_bootstrap: true,
            format: WheelFormat::default(),
            databases: Handler::all()
                .filter(|handler| TORCH_DATABASES.contains(&handler.name()))
                .collect(),
            variant: false,
            variant_label: VARIANT_LABEL.into(),
            tmp_dir: None,
            split: SplitOptions::default(),
        }
    }
}

impl WheelOptions {
    /// The same with each value checked and in its one spelling. The overlay root then ends in a
    /// slash, or is empty. What was left empty stays so.
    pub(super) fn normalized(&self) -> Result<Self> {
        let is_allowed = |c: char| matches!(c, '0'..='9' | 'a'..='z' | '.' | '_');
        let label = &self.variant_label;
        if label.is_empty() || !label.chars().all(is_allowed) {
            return Err(invalid(
                label,
                "a variant label",
                "use lower-case letters, digits, . and _",
            ));
        }
        if self.variant && label == "null" {
            return Err(invalid(label, "a free label", "it means a variant for no hardware"));
        }
        Ok(Self {
            device_prefix: device_prefix(&self.device_prefix)?,
            overlay_root: overlay_root(&self.overlay_root)?,
            requires: self.requires.iter().map(|line| requirement(line)).collect::<Result<_>>()?,
            ..self.clone()
        })
    }

    /// A member's path from the normalized overlay root, if it lies there once it is installed.
    pub(super) fn in_root<'n>(&self, name: &'n str) -> Option<&'n Path> {
        let top = name.split('/').next().unwrap_or(name);
        let installed =
            if self.overlay_root.starts_with(top) { name } else { installed_name(name)? };
        installed.strip_prefix(&self.overlay_root).map(Path::new)
    }
}

fn device_prefix(text: &str) -> Result<String> {
    let name = text.trim_end_matches(['-', '_']);
    let is_valid = is_package_name(name) && !name.replace('-', "_").contains("__");
    if !is_valid && !text.is_empty() {
        return Err(invalid(
            text,
            "a package name",
            "use letters and digits, with single -, _ or . between",
        ));
    }
    Ok(name.to_owned())
}

fn overlay_root(text: &str) -> Result<String> {
    let parts: Vec<_> = text.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if text.starts_with('/') || parts.contains(&"..") {
        return Err(invalid(
            text,
            "an overlay root",
            "name a folder inside the wheel, such as torch",
        ));
    }
    Ok(parts.iter().flat_map(|part| [part, "/"]).collect())
}

fn requirement(text: &str) -> Result<String> {
    let text = text.trim();
    let example = text.replace(TARGET_PLACEHOLDER, "gfx900");
    let name =
        example.split(['[', '(', '<', '>', '=', '!', '~', ';', '@']).next().unwrap_or_default();
    if !is_package_name(name.trim_end()) || text.contains(char::is_control) {
        return Err(invalid(text, "valid", "a requirement is one line, such as 'numpy >= 2'"));
    }
    Ok(text.to_owned())
}
