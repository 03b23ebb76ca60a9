//! From what is missing to why, and what to do.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Result, rocm};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Archive, LoaderOptions};

use super::archives::{Archives, Contents};
use super::loading::{Installed, existing_archives};
use super::report::{Cause, Problem};
use crate::names::{ARCHIVE_FOLDER, relative_to};
use crate::note::{comma_separated, some_of};
use crate::targets::TargetId;

const NAMED_KEYS: usize = 5;

/// A binary has code, but none that HIP would give this GPU.
pub(super) fn not_built<'a>(
    path: &Path,
    gpu: &TargetId,
    built_for: impl IntoIterator<Item = &'a str>,
) -> Problem {
    let built_for: Vec<_> = built_for.into_iter().collect();
    let shared =
        |label: &&&str| label.bytes().zip(gpu.as_str().bytes()).take_while(|(a, b)| a == b).count();
    let nearest = built_for
        .iter()
        .max_by_key(shared)
        .map_or(String::new(), |label| format!("; the nearest is {label}"));
    let message =
        format!("it was not built for {gpu}, only for {}{nearest}", comma_separated(&built_for));
    Problem::new(path, Cause::NotBuiltForGpu, message, needs_build(gpu)).on(gpu)
}

/// Only some of a binary's bundles were compiled for this GPU.
pub(super) fn partly_built(path: &Path, gpu: &TargetId, lacking: usize, bundles: usize) -> Problem {
    let message = format!(
        "{lacking} of its {bundles} bundles were not built for {gpu}, so their kernels fail there"
    );
    Problem::new(path, Cause::NotBuiltForGpu, message, needs_build(gpu)).on(gpu)
}

fn needs_build(gpu: &TargetId) -> String {
    if gpu.known_gpus().is_empty() {
        return format!("this release knows no GPU called {gpu}, so it may be misspelt");
    }
    format!(
        "it was compiled for other GPUs; install a build for {gpu}, or rebuild with --offload-arch={gpu}"
    )
}

pub(super) fn other_build(path: &Path, gpu: &TargetId, how: &str) -> Problem {
    let hint = "the binary and its archives are from different builds; install both from one";
    Problem::new(path, Cause::OtherBuild, format!("it does not run on {gpu}: {how}"), hint).on(gpu)
}

/// An archive is for this GPU, but lacks some of the binary's keys.
pub(super) fn missing_keys(path: &Path, gpu: &TargetId, keys: &[String]) -> Problem {
    let message =
        format!("it does not load on {gpu}: no archive has {}", some_of(keys, NAMED_KEYS));
    let hint = "that code was not compiled for this GPU, or the archive is from another build";
    Problem::new(path, Cause::MissingKey, message, hint)
}

/// Explains missing archives. It remembers the archives above the tree, which binaries share.
pub(super) struct Diagnosis<'a> {
    archives: &'a Archives,
    options: &'a LoaderOptions,
    searched_folders: HashSet<PathBuf>,
    above: BTreeMap<PathBuf, Contents>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(archives: &'a Archives, options: &'a LoaderOptions) -> Self {
        Self { archives, options, searched_folders: HashSet::new(), above: BTreeMap::new() }
    }

    /// No archive that the marker leads to is for this GPU, or for any.
    pub fn no_archive(&mut self, binary: &Installed, gpu: Option<&TargetId>) -> Result<Problem> {
        let pattern = binary.search_paths.first();
        let expected = pattern
            .display()
            .to_string()
            .replace(TARGET_PLACEHOLDER, gpu.map_or(TARGET_PLACEHOLDER, TargetId::as_str));
        let message = match gpu {
            Some(gpu) => format!("it does not load on {gpu}: no archive has code for that GPU"),
            None => format!("it loads on no GPU: there is no {expected}"),
        };
        let problem = |cause, hint: String| Ok(Problem::new(binary.path(), cause, &message, hint));
        let installed = binary.installed_targets(self.archives);
        if Path::new(&expected).exists()
            && !self.archives.contents.contains_key(&real_path(expected.as_ref()))
        {
            return problem(
                Cause::DamagedFile,
                format!("{expected} is damaged; install its package again"),
            );
        }
        if self.has_more_beside_link(binary)? {
            let hint = "AMD's loader looks beside the file that a link leads to, and the archives are beside the link; \
                        install copies or hard links, as with `uv pip install --link-mode copy`, or split with --any-hip";
            let message = "it is a link, and only kpack's own loader would find its archives";
            return Ok(Problem::new(binary.path(), Cause::LinkedInstall, message, hint));
        }
        if installed.is_empty()
            && let Some(search_path) = self.way_to_strays(binary)
        {
            let [file, search_path] =
                [binary.path().display().to_string(), search_path].map(shell_word);
            let relink = format!("kpack relink {file} --search-path {search_path}");
            return problem(
                Cause::MovedLibrary,
                format!("the library was moved away from its archives; run `{relink}`"),
            );
        }
        let folder = pattern.parent().unwrap_or(Path::new(""));
        if installed.is_empty() && !folder.is_dir() {
            let hint = format!(
                "the folder {} is missing. A copy such as `cp dir/*` skips it, because it is hidden. \
                 Otherwise no device package is installed, or the library was moved: see `kpack relink`",
                folder.display()
            );
            return problem(Cause::LostArchiveFolder, hint);
        }
        let installed =
            if installed.is_empty() { "none".into() } else { comma_separated(installed) };
        let gpu = gpu.map_or("your GPU", TargetId::as_str);
        problem(
            Cause::DevicePackageMissing,
            format!(
                "the device package for {gpu} is not installed; installed targets: {installed}"
            ),
        )
    }

    fn has_more_beside_link(&self, binary: &Installed) -> Result<bool> {
        if binary.loaded_as == binary.path() {
            return Ok(false);
        }
        let from_link = SearchPaths::new(self.options, &binary.binary.marker()?, binary.path());
        Ok(existing_archives(&from_link)?.iter().any(|archive| !binary.archives.contains(archive)))
    }

    /// A search path that would lead to the binary's code: in the tree, or in a folder above it.
    fn way_to_strays(&mut self, binary: &Installed) -> Option<String> {
        for folder in real_path(binary.path()).ancestors().skip(1) {
            if self.searched_folders.insert(folder.to_owned()) {
                let files = rocm::children(&folder.join(ARCHIVE_FOLDER), "").into_iter();
                self.above.extend(files.filter_map(|file| {
                    Some((file.clone(), Contents::of(&Archive::open(file).ok()?)))
                }));
            }
        }
        let mut known = self.archives.contents.iter().chain(&self.above);
        let (archive, contents) =
            known.find(|(_, contents)| contents.by_binary.contains_key(&binary.kernel_name))?;
        let path = relative_to(binary.path(), archive).ok()?;
        let spellings: BTreeSet<_> = contents
            .targets
            .iter()
            .flat_map(|label| [label, TargetId::in_file_name(label, true)])
            .collect();
        let stem =
            spellings.into_iter().find_map(|target| path.strip_suffix(&format!("_{target}.kpack")));
        Some(stem.map_or(path.clone(), |stem| format!("{stem}_{TARGET_PLACEHOLDER}.kpack")))
    }
}

/// Quotes a word, if a shell would not take it as it is.
fn shell_word(word: String) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-+:@".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
