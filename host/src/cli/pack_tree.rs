//! `kpack pack-tree`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::split::{FamilyArchive, split_tree};
use kpack_pack::targets;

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
    #[arg(long, value_name = "T,...", required = true)]
    gfx_arches: Vec<String>,
    #[command(flatten)]
    flags: SplitFlags,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let Arguments { input, output, group_name, .. } = &arguments;
    let declared = &targets::parse_list(&arguments.gfx_arches)?;
    let single = Some(FamilyArchive { family: &arguments.gfx_arch_family, declared });
    show(&arguments.flags.run(|options| split_tree(input, output, group_name, single, &options))?)
}
