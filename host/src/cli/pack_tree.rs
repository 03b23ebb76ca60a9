//! `kpack pack-tree`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, Reach, Selection};

use super::arguments::Ignored;
use super::split::{SplitFlags, show};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The tree to split
    #[arg(long, value_name = "DIR")]
    input: PathBuf,
    /// The folder that mirrors it, with the archive .kpack/GROUP-FAMILY.kpack
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The name of the tree's binaries, such as blas
    #[arg(long, value_name = "GROUP")]
    group_name: String,
    /// A label for the GPUs, such as gfx110X
    #[arg(long, value_name = "FAMILY")]
    gfx_arch_family: String,
    /// The targets that the archive declares. Any other that the tree holds is packed and declared too
    #[arg(long = "target", visible_aliases = ["gfx-arches", "targets"], value_name = "T,...", required = true)]
    gfx_arches: Vec<String>,
    #[command(flatten)]
    flags: SplitFlags,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let declared = Selection::parse(&arguments.gfx_arches, Reach::Exactly)?;
    let mut options = arguments.flags.options();
    options.group = Some(arguments.group_name);
    let plan = ops::plan_pack_tree(
        &arguments.input,
        &arguments.output,
        &arguments.gfx_arch_family,
        declared.targets(),
        &options,
    )?;
    arguments.flags.format.print(&plan.run()?, show)
}
