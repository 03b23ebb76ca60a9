//! `kpack list`

use std::collections::BTreeSet;
use std::path::PathBuf;

use kpack_base::Result;

use super::terminal;
use crate::ops::{self, ListOptions, ListReport};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Any file with GPU code, a wheel, or a directory
    path: PathBuf,
    /// Print an array of objects with key, target, size and file
    #[arg(long)]
    json: bool,
    /// Print only the totals
    #[arg(short, long, conflicts_with = "json")]
    summary: bool,
    #[command(flatten)]
    options: ListOptions,
}

pub(super) fn run(
    Arguments { path, json, summary: is_summary, mut options }: Arguments,
) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::list(&path, &options)?;
    terminal::notes(&report.notes);
    if json {
        return terminal::print_json(&report.objects);
    }
    if is_summary {
        return terminal::print(summary(&report));
    }
    let cells = report
        .objects
        .into_iter()
        .map(|object| [object.key, object.target, object.size.to_string()]);
    terminal::print(terminal::table(["key", "target", ">size"], cells))
}

/// `Total kernels` is the line of AMD's tool, which counts objects.
fn summary(ListReport { group, family, objects, .. }: &ListReport) -> String {
    let labels = match (group, family) {
        (Some(group), Some(family)) => format!("Group:         {group}\nArch family:   {family}\n"),
        _ => String::new(),
    };
    let keys = BTreeSet::from_iter(objects.iter().map(|object| &object.key)).len();
    let targets = Vec::from_iter(BTreeSet::from_iter(objects.iter().map(|object| &*object.target)))
        .join(", ");
    let count = objects.len();
    let bytes = objects.iter().fold(0, |sum, object| object.size.saturating_add(sum));
    format!(
        "{labels}Keys:          {keys}\nTargets:       {targets}\n\
         Total kernels: {count}\nTotal size:    {bytes} bytes ({})\nCode objects:  {count}",
        terminal::size(bytes)
    )
}
