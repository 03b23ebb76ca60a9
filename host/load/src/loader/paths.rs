//! From a marker and the settings to the archive files that may hold an object.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Result, sys};
use kpack_core::limits;
use kpack_core::manifest::Manifest;
use kpack_core::marker::Marker;
use kpack_core::search::TARGET_PLACEHOLDER;

use super::LoaderOptions;

/// The places to look for one binary's archives, in order. They may hold `@GFXARCH@`.
#[derive(Debug)]
pub struct SearchPaths(Vec<PathBuf>);

impl SearchPaths {
    /// The places that the options and the marker of `binary` name.
    pub fn new(options: &LoaderOptions, marker: &Marker<'_>, binary: &Path) -> Self {
        if !options.path.is_empty() {
            return Self(options.path.clone());
        }
        let mut directories = vec![real_path(binary.parent().unwrap_or(binary))];
        if binary.is_symlink() {
            directories.extend(real_path(binary).parent().map(Path::to_owned));
            directories.dedup();
        }
        let from_marker = directories
            .iter()
            .flat_map(|directory| marker.search_paths().map(|path| beside(directory, path)));
        Self(options.path_prefix.iter().cloned().chain(from_marker).collect())
    }

    /// Where the archives are meant to be.
    pub fn first(&self) -> &Path {
        self.0.first().map_or(Path::new(""), PathBuf::as_path)
    }

    /// Each archive to try for these candidates, once. A manifest or directory that cannot be
    /// read gives an error in its place.
    pub fn archives(&self, candidates: &[String]) -> Vec<Result<PathBuf>> {
        self.expand_all(candidates, &|target| candidates.iter().any(|wanted| wanted == target))
    }

    /// The same for whatever targets are installed.
    pub fn installed_archives(&self) -> Vec<Result<PathBuf>> {
        self.expand_all(&Vec::from_iter(self.installed_targets()), &|_| true)
    }

    fn expand_all(
        &self,
        candidates: &[String],
        wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<PathBuf>> {
        let mut seen = HashSet::new();
        let mut archives = Vec::new();
        for path in self.0.iter().flat_map(|pattern| expand(pattern, candidates)) {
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
        self.0.iter().filter_map(|pattern| matches_of(pattern)).flatten().collect()
    }
}

/// Joins a marker's path to a real directory. Leading `..` are applied here, so that they work
/// when the directory does not exist.
fn beside(directory: &Path, relative: &str) -> PathBuf {
    let mut joined = directory.to_owned();
    let mut components = Path::new(relative).components().peekable();
    while let Some(step) =
        components.next_if(|step| matches!(step, Component::CurDir | Component::ParentDir))
    {
        if step == Component::ParentDir {
            joined.pop();
        }
    }
    joined.extend(components);
    joined
}

fn split_at_placeholder(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let placeholder = TARGET_PLACEHOLDER.as_bytes();
    let at = bytes.windows(placeholder.len()).position(|window| window == placeholder)?;
    Some((&bytes[..at], &bytes[at + placeholder.len()..]))
}

fn substitute(pattern: &Path, target: &str) -> PathBuf {
    let mut path = Vec::new();
    let mut rest = pattern.as_os_str().as_encoded_bytes();
    while let Some((before, after)) = split_at_placeholder(rest) {
        path.extend_from_slice(before);
        path.extend_from_slice(target.as_bytes());
        rest = after;
    }
    path.extend_from_slice(rest);
    sys::path_from_bytes(&path)
}

fn expand(pattern: &Path, candidates: &[String]) -> Vec<PathBuf> {
    match split_at_placeholder(pattern.as_os_str().as_encoded_bytes()) {
        Some(_) => candidates.iter().map(|target| substitute(pattern, target)).collect(),
        None => vec![pattern.to_owned()],
    }
}

/// Lists the folder above the pattern's first `@GFXARCH@` for names that fit.
fn matches_of(pattern: &Path) -> Option<Vec<String>> {
    let has_placeholder =
        |path: &&Path| split_at_placeholder(path.as_os_str().as_encoded_bytes()).is_some();
    let varying = pattern.ancestors().take_while(has_placeholder).last()?;
    let (before, after) = varying.file_name()?.to_str()?.split_once(TARGET_PLACEHOLDER)?;
    let target_in = |file: fs::DirEntry| {
        let name = file.file_name();
        let target = name.to_str()?.strip_prefix(before)?.strip_suffix(after)?;
        substitute(pattern, target).exists().then(|| target.to_owned())
    };
    Some(fs::read_dir(varying.parent()?).ok()?.flatten().filter_map(target_in).collect())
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
