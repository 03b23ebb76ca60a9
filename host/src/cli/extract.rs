//! `kpack extract`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal;
use crate::ops::{self, ExtractOptions, TargetId};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Any file with GPU code, a wheel, or a directory
    path: PathBuf,
    /// With ARCH, as for kpack_tool: write this one object to the file that -o names
    #[arg(value_name = "KEY", requires = "arch", conflicts_with_all = ["key", "targets"])]
    exact_key: Option<String>,
    /// That object's target
    arch: Option<String>,
    /// The folder for the files, each named KEY.TARGET.hsaco
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    options: ExtractOptions,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(
    Arguments { path, exact_key, arch, output, mut options, format }: Arguments,
) -> Result<()> {
    if let Some((key, arch)) = exact_key.zip(arch) {
        let target = TargetId::parse_typed(&arch)?;
        let report = ops::plan_extract_one(&path, &key, &target, &output, &options)?.run()?;
        return format.print(&report, |report| {
            terminal::notes(&report.notes);
            terminal::print(format_args!("Extracted {key} for {target} to {}", output.display()))
        });
    }
    options.progress = terminal::progress();
    format.print(&ops::extract(&path, &output, &options)?, |report| {
        terminal::notes(&report.notes);
        let objects = terminal::count(report.files.len(), "object", "objects");
        terminal::print(format_args!("Extracted {objects} to {}", output.display()))
    })
}
