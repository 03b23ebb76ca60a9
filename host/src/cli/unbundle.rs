//! `kpack unbundle`

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::{join_inside, portable, write_file};
use kpack_base::{Error, InFile, Result};
use kpack_binary::bundle::{self, Payload};
use kpack_pack::{normalize_target, targets};

use super::arguments::{Ignored, usage};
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
    #[arg(long, value_name = "BASE")]
    gfx_arch: Option<String>,
    #[command(flatten)]
    ignored: Ignored,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let folder_of = |file: &PathBuf| {
        arguments.output_dir.clone().unwrap_or_else(|| file.with_extension("unbundled"))
    };
    if arguments.files.iter().map(folder_of).collect::<HashSet<_>>().len() < arguments.files.len() {
        return Err(usage("several inputs would share an output folder; give each its own -o"));
    }
    let processor = arguments.gfx_arch.as_deref().map(normalize_target).transpose()?;
    let processor = processor.as_deref().map(targets::base);
    arguments.files.iter().try_for_each(|file| unbundle(file, &folder_of(file), processor))
}

fn unbundle(file: &Path, folder: &Path, processor: Option<&str>) -> Result<()> {
    let input = Arc::new(Input::open(file)?);
    let bundles = bundle::read_file(&input)?;
    let mut ids = HashSet::new();
    let repeats =
        !bundles.iter().flat_map(|it| &it.payloads).all(|payload| ids.insert(&payload.id));
    let is_wanted =
        |it: &Payload| processor.is_none() || it.target.as_deref().map(targets::base) == processor;
    let (mut numbers, mut written) = (0.., 0);
    for bundle in &bundles {
        let mut reader = bundle.reader(&input);
        for (payload, number) in
            bundle.payloads.iter().zip(&mut numbers).filter(|it| is_wanted(it.0))
        {
            let extension = if payload.id.starts_with("hip") { "hsaco" } else { "elf" };
            let id = portable(&payload.id);
            let name = if repeats {
                format!("{id}_{number}.{extension}")
            } else {
                format!("{id}.{extension}")
            };
            write_file(&join_inside(folder, &name).in_file(file)?, &reader.read(payload)?)?;
            written += 1;
        }
        reader.finish()?;
    }
    if let Some(processor) = processor.filter(|_| written == 0) {
        return Err(Error::refused(format!("there is no code for {processor}")).in_file(file));
    }
    let entries = terminal::count(written, "entry", "entries");
    terminal::print(format_args!("Unbundled {entries} to {}", folder.display()))
}
