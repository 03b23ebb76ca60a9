//! `kpack join`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal;
use crate::ops::{self, JoinOptions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split binary, or a directory that holds some
    path: PathBuf,
    /// The folder that mirrors PATH
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    options: JoinOptions,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(Arguments { path, output, mut options, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    format.print(&ops::join(&path, &output, &options)?, |report| {
        terminal::notes(&report.notes);
        let rows = report.binaries.iter().map(|binary| {
            [
                binary.path.display().to_string(),
                terminal::size(binary.bytes),
                binary.objects.to_string(),
                binary.targets.join(","),
            ]
        });
        if !report.binaries.is_empty() {
            terminal::print(terminal::table(["joined", ">size", ">objects", "targets"], rows))?;
        }
        if report.database_files > 0 {
            let files = terminal::count(report.database_files, "file", "files");
            terminal::print(format_args!("Unpacked {files} of kernel databases"))?;
        }
        Ok(())
    })
}
