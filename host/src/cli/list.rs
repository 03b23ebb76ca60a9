//! `kpack list`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_load::Archive;
use serde_json::json;

use super::{contents, terminal};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An archive, a bundle, a fat or split binary, or a directory of them
    path: PathBuf,
    /// Print an array of objects with key, target, size and file
    #[arg(long)]
    json: bool,
    /// Print only the totals
    #[arg(short, long, conflicts_with = "json")]
    summary: bool,
}

struct Row {
    key: String,
    target: String,
    size: u64,
    file: String,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut rows = Vec::new();
    contents::visit_all(&arguments.path, &mut |object| {
        let (key, target) = (object.key.to_owned(), object.target.to_owned());
        rows.push(Row { key, target, size: object.size, file: object.file.display().to_string() });
        Ok(())
    })?;
    if arguments.json {
        let object = |Row { key, target, size, file }| json!({ "key": key, "target": target, "size": size, "file": file });
        return terminal::print_json(&rows.into_iter().map(object).collect());
    }
    if arguments.summary {
        return terminal::print(summary(&arguments.path, &rows));
    }
    let cells = rows.into_iter().map(|row| [row.key, row.target, row.size.to_string()]);
    terminal::print(terminal::table(["key", "target", ">size"], cells))
}

fn summary(path: &Path, rows: &[Row]) -> String {
    let labels = Archive::open(path).map_or(String::new(), |archive| {
        let index = archive.index();
        format!("Group:         {}\nArch family:   {}\n", index.group(), index.family())
    });
    let keys = rows.iter().map(|row| &row.key).collect::<BTreeSet<_>>().len();
    let targets =
        Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| &*row.target))).join(", ");
    let (kernels, bytes) =
        (rows.len(), rows.iter().fold(0, |sum, row| row.size.saturating_add(sum)));
    format!(
        "{labels}Keys:          {keys}\nTargets:       {targets}\n\
         Total kernels: {kernels}\nTotal size:    {bytes} bytes ({})",
        terminal::size(bytes)
    )
}
