//! `kpack extract`

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kpack_base::output::{join_inside, portable, write_file};
use kpack_base::{Error, InFile, Result};
use kpack_pack::normalize_target;

use super::arguments::write_named;
use super::contents::{Filter, Object};
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An archive, a bundle, a fat or split binary, or a directory of them
    path: PathBuf,
    /// With ARCH, as for kpack_tool: write this one object to the file that -o names
    #[arg(value_name = "KEY", requires = "arch", conflicts_with_all = ["key", "target"])]
    exact_key: Option<String>,
    /// That object's target
    arch: Option<String>,
    /// The folder for the files, each named KEY.TARGET.hsaco
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

fn destination(folder: &Path, object: &Object<'_>) -> Result<PathBuf> {
    let name = format!("{}.{}.hsaco", object.key, object.target);
    join_inside(folder, &portable(&name)).in_file(object.file)
}

fn extract_one(path: &Path, key: String, arch: &str, output: &Path) -> Result<()> {
    kpack_pack::mirror::check_apart(path, output)?;
    let (target, mut bytes) = (normalize_target(arch)?, None);
    Filter { key: Some(key.clone()), target: vec![target.clone()] }.visit(path, |object| {
        if bytes.is_none() && normalize_target(object.target)? == target {
            bytes = Some((object.read)()?);
        }
        Ok(())
    })?;
    let missing =
        || Error::refused(format!("{key} is there only for feature variants of {target}"));
    write_named(output, &bytes.ok_or_else(missing).in_file(path)?)?;
    terminal::print(format_args!("Extracted {key} for {target} to {}", output.display()))
}

pub(super) fn run(Arguments { path, exact_key, arch, output, filter }: Arguments) -> Result<()> {
    if let Some((key, arch)) = exact_key.zip(arch) {
        return extract_one(&path, key, &arch, &output);
    }
    if path.is_dir() {
        kpack_pack::mirror::check_apart(&path, &output)?;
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
