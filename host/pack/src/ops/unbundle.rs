//! Writing out every entry of a file's offload bundles, the host's too.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::{confined, portable};
use kpack_base::{Error, ErrorKind, InFile, Progress, Refusal, Result};
use kpack_binary::bundle::{Bundle, Payload};
use kpack_install::json;
use kpack_install::targets::{Reach, Selection, TargetId};
use serde::Serialize;

use crate::change::{Change, Content, Guard, Plan, Stage, access};

/// How to unbundle.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct UnbundleOptions {
    /// The folder for the entries of one input. The default is STEM.unbundled beside each.
    #[arg(id = "output", short, long = "output-dir", value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Only the code for this processor, with any features.
    #[arg(id = "target", long, visible_aliases = ["gfx-arch", "targets"], value_name = "BASE")]
    #[arg(value_parser = TargetId::parse_typed)]
    pub processor: Option<TargetId>,
    /// Leave out the host's entries, and number the others as AMD's tool does.
    #[arg(long)]
    pub skip_host: bool,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// What came of one input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unbundled {
    /// The input.
    #[serde(serialize_with = "json::path")]
    pub input: PathBuf,
    /// The folder that its entries are in.
    #[serde(serialize_with = "json::path")]
    pub folder: PathBuf,
    /// The files, each named after its entry's ID.
    #[serde(serialize_with = "json::paths")]
    pub files: Vec<PathBuf>,
}

/// Plans to write out the entries of fat binaries or bundles, as AMD's `bulk_unbundle` does.
pub fn plan_unbundle(
    inputs: &[PathBuf],
    options: &UnbundleOptions,
) -> Result<Plan<Vec<Unbundled>>> {
    let folder_of = |input: &PathBuf| {
        options.folder.clone().unwrap_or_else(|| input.with_extension("unbundled"))
    };
    if inputs.iter().map(folder_of).collect::<HashSet<_>>().len() < inputs.len() {
        let cause = "several inputs would share an output folder; give each its own -o";
        return Err(Error::new(ErrorKind::InvalidArgument, cause));
    }
    let plans = inputs.iter().map(|input| plan_one(input, folder_of(input), inputs, options));
    Ok(Plan::of_all(plans.collect::<Result<_>>()?, |reports| reports))
}

fn plan_one(
    input: &Path,
    folder: PathBuf,
    all_inputs: &[PathBuf],
    options: &UnbundleOptions,
) -> Result<Plan<Unbundled>> {
    let bundles = kpack_binary::read_bundles(&Arc::new(Input::open(input)?))?;
    let selection =
        Selection::new(options.processor.as_ref().map(TargetId::bare), Reach::WithVariants);
    let payloads = || {
        let all = bundles.iter().flat_map(|bundle| &bundle.payloads).enumerate();
        all.filter(|(_, payload)| !(options.skip_host && payload.id.starts_with("host")))
    };
    let mut ids = HashSet::new();
    let ids_repeat = !payloads().all(|(_, payload)| ids.insert(&payload.id));
    let is_wanted =
        |payload: &Payload| selection.includes_label(payload.target.as_deref().unwrap_or_default());

    let mut guard = Guard::new(options.force, &options.progress).inside(&folder);
    all_inputs.iter().for_each(|input| guard.reads(input));
    let mut files = HashMap::new();
    for (number, (position, payload)) in
        payloads().enumerate().filter(|(_, (_, payload))| is_wanted(payload))
    {
        let extension = if payload.id.starts_with("hip") { "hsaco" } else { "elf" };
        let id = portable(&payload.id);
        let name = if ids_repeat {
            format!("{id}_{number}.{extension}")
        } else {
            format!("{id}.{extension}")
        };
        let file = folder.join(confined(&name).in_file(input)?);
        guard.writes(file.clone(), Content::Made);
        files.insert(position, file);
    }
    if files.is_empty() && options.processor.is_some() {
        return Err(Refusal::NothingToDo
            .because(format!("there is no code for {selection}"))
            .in_file(input));
    }
    let input = input.to_owned();
    guard.approve(move |change| {
        let files = write_payloads(change, &input, &bundles, files)?;
        Ok(Unbundled { input, folder, files })
    })
}

/// `files` has the path for each wanted payload, by its number in the whole input.
fn write_payloads(
    change: &mut Change,
    input: &Path,
    bundles: &[Bundle],
    mut files: HashMap<usize, PathBuf>,
) -> Result<Vec<PathBuf>> {
    let readers = access::common_readers([input]);
    let input = Arc::new(Input::open(input)?);
    let mut numbers = 0..;
    let mut written = Vec::new();
    for bundle in bundles {
        let mut reader = bundle.reader(&input);
        for (payload, number) in bundle.payloads.iter().zip(&mut numbers) {
            if let Some(file) = files.remove(&number) {
                change.write(&file, readers, &reader.read(payload)?, Stage::Main)?;
                written.push(file);
            }
        }
        reader.finish()?;
    }
    Ok(written)
}
