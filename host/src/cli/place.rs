//! `kpack place`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal;
use crate::ops::{self, PlaceOptions, PlaceReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A code object, an archive, a bundle, or a fat or split binary
    path: PathBuf,
    #[command(flatten)]
    options: PlaceOptions,
    /// The file for the image
    #[arg(short, long, value_name = "IMAGE")]
    output: PathBuf,
    #[command(flatten)]
    format: Format,
}

fn show(PlaceReport { key, target, base, size, kernels, .. }: &PlaceReport) -> Result<()> {
    let rows = kernels.iter().map(|kernel| {
        [format!("{:#x}", kernel.descriptor), format!("{:#x}", kernel.entry), kernel.name.clone()]
    });
    let table = terminal::table(["descriptor", "entry", "kernel"], rows);
    terminal::print(format_args!("Placed {key} for {target} at {base:#x}: {size} bytes\n\n{table}"))
}

pub(super) fn run(Arguments { path, options, output, format }: Arguments) -> Result<()> {
    format.print(&ops::plan_place(&path, &output, &options)?.run()?, show)
}
