//! `kpack place`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, PlaceOptions, PlaceReport, TargetId};

use super::arguments::Format;
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A code object, an archive, a bundle, or a fat or split binary
    path: PathBuf,
    /// The object's key, if there are several
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// The GPU, with its features; the object that suits it best is placed
    #[arg(long, visible_alias = "targets", value_name = "T")]
    target: Option<String>,
    /// The address of the image's first byte, such as 0x100000000
    #[arg(long, value_name = "ADDR", value_parser = address)]
    base: u64,
    /// The address of an external symbol
    #[arg(long, value_name = "NAME=ADDR", value_parser = definition)]
    define: Vec<(String, u64)>,
    /// The file for the image
    #[arg(short, long, value_name = "IMAGE")]
    output: PathBuf,
    #[command(flatten)]
    format: Format,
}

fn address(typed: &str) -> Result<u64, String> {
    let digits = typed.trim().replace('_', "").to_ascii_lowercase();
    let parsed = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| "expected a 64-bit address, in decimal or after 0x".to_owned())
}

pub(super) fn definition(typed: &str) -> Result<(String, u64), String> {
    let (name, value) = typed.rsplit_once('=').ok_or("expected NAME=ADDR")?;
    Ok((name.to_owned(), address(value)?))
}

fn show(PlaceReport { key, target, base, size, kernels, .. }: &PlaceReport) -> Result<()> {
    let rows = kernels.iter().map(|kernel| {
        [format!("{:#x}", kernel.descriptor), format!("{:#x}", kernel.entry), kernel.name.clone()]
    });
    let table = terminal::table(["descriptor", "entry", "kernel"], rows);
    terminal::print(format_args!("Placed {key} for {target} at {base:#x}: {size} bytes\n\n{table}"))
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = PlaceOptions::default();
    options.key = arguments.key;
    options.gpu = arguments.target.as_deref().map(TargetId::parse_typed).transpose()?;
    options.base = arguments.base;
    options.externals = arguments.define.into_iter().collect();
    let report = ops::plan_place(&arguments.path, &arguments.output, &options)?.run()?;
    arguments.format.print(&report, show)
}
