//! From a marker and the settings to the archive files that may hold an object.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Result};
use kpack_core::limits;
use kpack_core::manifest::Manifest;
use kpack_core::marker::Marker;

use super::LoaderOptions;
use super::pattern::{List, Pattern};

/// The places to look for one binary's archives, in order. They may hold `@GFXARCH@`.
#[derive(Debug)]
pub struct SearchPaths(Vec<Pattern>);

impl SearchPaths {
    /// The places that the options and the marker of `binary` name.
    pub fn new(options: &LoaderOptions, marker: &Marker<'_>, binary: &Path) -> Self {
        if !options.path.is_empty() {
            return Self(options.path.iter().map(|path| Pattern::from_user(path)).collect());
        }
        let mut directories = vec![real_path(binary.parent().unwrap_or(binary))];
        if binary.is_symlink() {
            directories.extend(real_path(binary).parent().map(Path::to_owned));
            directories.dedup();
        }
        let from_marker = directories.iter().flat_map(|directory| {
            marker.search_paths().map(|path| Pattern::beside(directory, path))
        });
        let prefix = options.path_prefix.iter().map(|path| Pattern::from_user(path));
        Self(prefix.chain(from_marker).collect())
    }

    /// Where the archives are meant to be.
    pub fn first(&self) -> &Path {
        self.0.first().map_or(Path::new(""), Pattern::as_path)
    }

    /// Each archive to try for these candidates, once. A manifest or directory that cannot be
    /// read gives an error in its place.
    pub fn archives(&self, candidates: &[String]) -> Vec<Result<PathBuf>> {
        self.expand_all(candidates, &|target| candidates.iter().any(|wanted| wanted == target))
    }

    /// The same for whatever targets are installed.
    pub fn installed_archives(&self, list: List<'_>) -> Vec<Result<PathBuf>> {
        self.expand_all(&Vec::from_iter(self.listed_targets(list)), &|_| true)
    }

    fn expand_all(
        &self,
        candidates: &[String],
        wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<PathBuf>> {
        let mut seen = HashSet::new();
        let mut archives = Vec::new();
        for path in self.0.iter().flat_map(|pattern| pattern.expand(candidates)) {
            match archives_at(path, wanted) {
                Ok(found) => {
                    for archive in found {
                        if seen.insert(archive.clone()) {
                            archives.push(Ok(archive));
                        }
                    }
                }
                Err(error) => archives.push(Err(error)),
            }
        }
        archives
    }

    /// The values of `@GFXARCH@` for which a file exists.
    pub fn installed_targets(&self) -> BTreeSet<String> {
        self.listed_targets(&mut |folder, _| {
            let files = fs::read_dir(folder).into_iter().flatten().flatten();
            files.filter_map(|file| file.file_name().into_string().ok()).collect()
        })
    }

    fn listed_targets(&self, list: List<'_>) -> BTreeSet<String> {
        self.0.iter().filter_map(|pattern| pattern.installed_targets(list)).flatten().collect()
    }
}

/// The archives that a path stands for: itself, a directory's, or a manifest's wanted ones.
fn archives_at(path: PathBuf, wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let has_extension =
        |path: &Path, extension| path.extension().is_some_and(|own| own == extension);
    if path.is_dir() {
        let files = fs::read_dir(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut files: Vec<_> = files.in_file(&path)?.iter().map(fs::DirEntry::path).collect();
        files.retain(|file| has_extension(file, "kpack"));
        files.sort();
        if files.is_empty() {
            return Err(Error::malformed("the directory holds no .kpack file").in_file(path));
        }
        return Ok(files);
    }
    if !has_extension(&path, "kpm") {
        return Ok(vec![path]);
    }
    let input = Input::open(&path)?;
    if input.len() > limits::TOC_BYTES {
        return Err(Error::malformed("the manifest is past the limit of 256 MiB").in_file(path));
    }
    let bytes = input.read(0..input.len())?;
    let manifest = Manifest::parse(&bytes).in_file(&path)?;
    let listed = manifest.archives().filter(|archive| wanted(archive.target));
    let files: Vec<_> = listed.map(|archive| path.with_file_name(archive.file)).collect();
    if files.is_empty() {
        let targets: Vec<_> = manifest.archives().map(|archive| archive.target).collect();
        let cause = format!("the manifest lists only {}", targets.join(", "));
        return Err(Error::malformed(cause).in_file(path));
    }
    Ok(files)
}
