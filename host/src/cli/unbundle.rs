//! `kpack unbundle`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, TargetId, UnbundleOptions};

use super::arguments::{Format, Ignored};
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Fat binaries or bundles
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The folder for the entries of one input [default: STEM.unbundled beside it]
    #[arg(short, long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Only the code for this processor, with any features
    #[arg(long = "target", visible_aliases = ["gfx-arch", "targets"], value_name = "BASE")]
    gfx_arch: Option<String>,
    /// Leave out the host's entries, and number the others as AMD's tool does
    #[arg(long)]
    skip_host: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = UnbundleOptions::default();
    options.folder = arguments.output_dir;
    options.processor = arguments.gfx_arch.as_deref().map(TargetId::parse_typed).transpose()?;
    options.skip_host = arguments.skip_host;
    options.progress = terminal::progress();
    let report = ops::plan_unbundle(&arguments.files, &options)?.run()?;
    arguments.format.print(&report, |report| {
        report.iter().try_for_each(|input| {
            let entries = terminal::count(input.files.len(), "entry", "entries");
            terminal::print(format_args!("Unbundled {entries} to {}", input.folder.display()))
        })
    })
}
