//! Keeping pip's RECORD files true.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{InFile, Progress, Result};
use kpack_install::databases::DatabaseFile;
use kpack_install::names::{ARCHIVE_FOLDER, group_of_file, kernel_name, relative_to, shim_name};
use kpack_install::records::Record;
use kpack_install::wheel::source::copy;
use kpack_install::{Install, Kind, Listings};

use crate::rewriting;
use crate::wheel_file::record::{Fingerprint, quoted};

/// The records of a result: an install itself, or its copy.
pub(crate) struct Records {
    pub records: Vec<Record>,
    /// The real path of the result's folder.
    tree: PathBuf,
    /// The real paths in it of the binaries and bundles.
    holders: HashSet<PathBuf>,
}

impl Records {
    /// Those of an install, as they will be in `output` if it is copied there.
    pub fn of(install: &Install, output: Option<&Path>) -> Result<Self> {
        let mut root = real_path(&install.path);
        // Packing one file puts its archives beside it.
        if !install.is_tree {
            root.pop();
        }
        let tree = output.map_or_else(|| root.clone(), real_path);
        let moved = |file: &Path| {
            file.strip_prefix(&root).map_or_else(|_| file.to_owned(), |rest| tree.join(rest))
        };
        let mut records = install.records(output.is_none())?;
        for record in &mut records {
            record.path = moved(&record.path);
        }
        let holders = install
            .files
            .iter()
            .filter(|file| file.has_bundles() || matches!(file.kind, Kind::Split | Kind::Archive));
        Ok(Self { records, holders: holders.map(|file| moved(&file.real)).collect(), tree })
    }

    /// Makes the lines for GPU code true. It goes by what is there and not by what was done, so it
    /// also finishes for a run that was killed. `rewritten` are the real paths of the files that may
    /// differ at the same size. Returns by how many bytes the records in the tree have grown.
    pub fn update(&self, rewritten: &HashSet<PathBuf>, progress: &Progress) -> Result<i64> {
        let mut growth = 0;
        let listings = &mut Listings::default();
        for record in &self.records {
            let ending = if record.text.contains("\r\n") { "\r\n" } else { "\n" };
            let mut text = String::new();
            let mut listed = HashSet::new();
            let mut added = BTreeSet::new();
            for old in record.text.split_inclusive('\n') {
                let Some(line) = record.parse(old).filter(|line| line.file.starts_with(&self.tree))
                else {
                    text += old;
                    continue;
                };
                let is_holder = self.holders.contains(&line.file);
                let is_ours = is_holder
                    || DatabaseFile::of(&self.tree, Path::new(""), &line.file, false).is_some()
                    || line.file.iter().any(|part| part == ARCHIVE_FOLDER);
                match is_ours.then(|| line.file.metadata().ok()) {
                    Some(None) => continue,
                    Some(Some(file))
                        if line.size.is_some_and(|size| size != file.len())
                            || rewritten.contains(&line.file) =>
                    {
                        text += &line_of(line.name, &line.file, ending, progress)?
                    }
                    _ => text += old,
                }
                if is_holder {
                    added.extend(added_beside(&line.file, &record.package(), listings));
                }
                listed.insert(line.file);
            }
            for file in added.iter().filter(|file| !listed.contains(*file)) {
                if !text.ends_with('\n') {
                    text += ending;
                }
                let name = relative_to(&record.site().join("_"), file)
                    .unwrap_or_else(|_| kernel_name(file));
                text += &line_of(&quoted(&name), file, ending, progress)?;
            }
            if text != record.text {
                rewriting::replace(&Input::open(&record.path)?, |file| {
                    Ok(file.write_all(text.as_bytes())?)
                })?;
            }
            if record.path.starts_with(&self.tree) {
                growth += text.len() as i64 - record.text.len() as i64;
            }
        }
        Ok(growth)
    }
}

fn line_of(name: &str, file: &Path, ending: &str, progress: &Progress) -> Result<String> {
    let opened = File::open(file).in_file(file)?;
    let fingerprint = Fingerprint::of(&mut io::sink(), progress, |to| copy(opened, u64::MAX, to))
        .in_file(file)?;
    Ok(format!("{name},{}{ending}", fingerprint.0))
}

/// The archives and the shim that packing a package's binary has put beside it.
fn added_beside(binary: &Path, package: &str, listings: &mut Listings) -> Vec<PathBuf> {
    let folder = binary.with_file_name(ARCHIVE_FOLDER);
    let mut names = listings.starting_with(&folder, &format!("{}_", group_of_file(binary)));
    names.retain(|name| name.ends_with(".kpack"));
    names.extend(listings.starting_with(&folder, &shim_name(Some(package))));
    names.into_iter().map(|name| folder.join(name)).collect()
}
