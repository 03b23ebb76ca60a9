//! `kpack extract`

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::contents::{Filter, Object};
use super::terminal;
use crate::error::InFile;
use crate::loader::paths::real_path;
use crate::output::{confined, write_file};
use crate::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An archive, a bundle, a fat or split binary, or a directory of them
    path: PathBuf,
    /// The folder for the files, each named <key>.<target>.hsaco
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

fn destination(folder: &Path, object: &Object<'_>) -> Result<PathBuf> {
    let name = format!("{}.{}.hsaco", object.key, object.target);
    let to = folder.join(confined(&name).in_file(object.file)?);
    if !real_path(to.parent().unwrap_or(folder)).starts_with(real_path(folder)) {
        return Err(Error::refused("a symbolic link leads outside the output folder").in_file(to));
    }
    Ok(to)
}

pub(super) fn run(Arguments { path, output, filter }: Arguments) -> Result<()> {
    if path.is_dir() {
        crate::mirror::check_apart(&path, &output)?;
    }
    // A first pass reads no code, and finds a bad name before anything is written.
    let (mut done, mut total) = (0, 0);
    filter.visit(&path, |object| {
        total += object.size;
        destination(&output, &object).map(drop)
    })?;
    let (mut written, progress) = (HashSet::new(), terminal::progress());
    filter.visit(&path, |object| {
        let (to, bytes) = (destination(&output, &object)?, (object.read)()?);
        if written.insert(to.clone()) {
            write_file(&to, &bytes)?;
        } else if std::fs::read(&to).in_file(&to)? != bytes {
            let cause = format!("another object is already {}; extract them apart", to.display());
            return Err(Error::refused(cause).in_file(object.file));
        }
        done += object.size;
        progress.report(done, total);
        Ok(())
    })?;
    drop(progress);
    let objects = terminal::count(written.len(), "object", "objects");
    terminal::print(format_args!("Extracted {objects} to {}", output.display()))
}
