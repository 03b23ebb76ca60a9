//! `kpack list`

use std::path::PathBuf;

use serde_json::json;

use super::{contents, terminal};
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An archive, a bundle, a fat or split binary, or a directory of them
    path: PathBuf,
    /// Print an array of objects with key, target, size and file
    #[arg(long)]
    json: bool,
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
    let cells = rows.into_iter().map(|row| [row.key, row.target, row.size.to_string()]);
    terminal::print(terminal::table(["key", "target", ">size"], cells))
}
