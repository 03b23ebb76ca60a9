//! `kpack join`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, JoinOptions, Reach, Selection};

use super::arguments::{CompressFlag, Format};
use super::stripping::StripFlag;
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split binary, or a directory that holds some
    path: PathBuf,
    /// The folder that mirrors PATH
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Only the code that these GPUs could load [default: all that is installed]
    #[arg(long, visible_alias = "targets", value_name = "T,...")]
    target: Vec<String>,
    #[command(flatten)]
    compress: CompressFlag,
    /// Change a signed Windows binary, and drop its signature
    #[arg(long)]
    drop_signature: bool,
    #[command(flatten)]
    strip: StripFlag,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = JoinOptions::default();
    options.targets = Selection::parse(&arguments.target, Reach::Loadable)?;
    options.compress = arguments.compress.compress;
    options.drop_signature = arguments.drop_signature;
    options.strip_debug = arguments.strip.strip_debug;
    options.progress = terminal::progress();
    arguments.format.print(&ops::join(&arguments.path, &arguments.output, &options)?, |report| {
        terminal::notes(&report.notes);
        let rows = report.binaries.iter().map(|binary| {
            [
                binary.path.display().to_string(),
                terminal::size(binary.bytes),
                binary.objects.to_string(),
                binary.targets.join(","),
            ]
        });
        terminal::print(terminal::table(["joined", ">size", ">objects", "targets"], rows))
    })
}
