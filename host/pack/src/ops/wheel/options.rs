//! How to split a wheel.

use std::path::{Path, PathBuf};

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::search::TARGET_PLACEHOLDER;

use crate::scan::Handler;
use crate::splitting::SplitOptions;
use crate::wheel_file::metadata::{installed_name, is_package_name};
use crate::wheel_file::sink::WheelFormat;

/// The databases that PyTorch's wheels carry.
const TORCH_DATABASES: [&str; 5] = ["rocblas", "hipblaslt", "hipsparselt", "aotriton", "miopen"];

/// How to split a wheel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WheelOptions {
    /// What the names of device packages start with, such as `amd-torch-device`. If it is empty,
    /// it is the name of the package and `-device`.
    pub device_prefix: String,
    /// The folder in the wheel whose binaries are split, such as `torch`, or `.` for all. If it is
    /// empty, it is the top-level package that holds every fat binary, or else `.`.
    pub overlay_root: String,
    /// What device wheels require besides the host wheel. `@GFXARCH@` stands for the GPU.
    pub requires: Vec<String>,
    /// Whether the host wheel requires `rocm-bootstrap`, as with AMD's tool. It does by default.
    pub rocm_bootstrap: bool,
    /// What to write.
    pub format: WheelFormat,
    /// The kernel databases that move to the device wheels. The default is PyTorch's.
    pub databases: Vec<Handler>,
    /// Also write the host wheel as a PEP 817 variant.
    pub variant: bool,
    /// What that wheel's name ends with. The default is `variant`.
    pub variant_label: String,
    /// Where fat binaries and archives wait, if not in the output folder.
    pub tmp_dir: Option<PathBuf>,
    /// How binaries are split. Its targets also choose the databases, and its group is not used.
    pub split: SplitOptions,
}

fn invalid(value: &str, what: &str, advice: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{value:?} is not {what}; {advice}"))
}

impl Default for WheelOptions {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl WheelOptions {
    /// The defaults, but for the device prefix and the overlay root.
    pub fn new(device_prefix: impl Into<String>, overlay_root: impl Into<String>) -> Self {
        Self {
            device_prefix: device_prefix.into(),
            overlay_root: overlay_root.into(),
            requires: Vec::new(),
            rocm_bootstrap: true,
            format: WheelFormat::default(),
            databases: Handler::all()
                .filter(|handler| TORCH_DATABASES.contains(&handler.name()))
                .collect(),
            variant: false,
            variant_label: "variant".into(),
            tmp_dir: None,
            split: SplitOptions::default(),
        }
    }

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
