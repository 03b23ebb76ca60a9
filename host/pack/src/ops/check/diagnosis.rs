//! From what is missing to why, and what to do.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::rocm;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::names::{ARCHIVE_FOLDER, relative_to};
use kpack_install::note::comma_separated;
use kpack_install::packed::Packed;
use kpack_install::targets::TargetId;
use kpack_install::{Install, Kind};

use super::cures::shell_word;
use super::report::{Cause, Problem};

pub(super) const OTHER_BUILD: &str =
    "the binary and its archives are from different builds; install both from one";

pub(super) fn needs_build(gpu: &TargetId) -> String {
    if gpu.known_gpus().is_empty() {
        return format!("this release knows no GPU called {gpu}, so it may be misspelt");
    }
    format!(
        "it was compiled for other GPUs; install a build for {gpu}, or rebuild with --offload-arch={gpu}"
    )
}

/// Explains missing archives. It remembers the archives in and above the tree, which binaries share.
pub(super) struct Diagnosis<'a> {
    install: &'a Install,
    searched_folders: HashSet<PathBuf>,
    /// The first archive that has code for each kernel name.
    holders: HashMap<String, PathBuf>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(install: &'a Install) -> Self {
        Self { install, searched_folders: HashSet::new(), holders: HashMap::new() }
    }

    /// The targets for which a binary's archives have any binary's code.
    pub fn targets_beside(&self, binary: &Packed) -> BTreeSet<String> {
        let archives = binary.archives.iter().filter_map(|path| self.install.archive(path).ok());
        archives.flat_map(|archive| archive.targets.clone()).collect()
    }

    /// No archive that the marker leads to is for this GPU, or for any.
    pub fn no_archive(&mut self, binary: &Packed, gpu: Option<&TargetId>) -> Problem {
        let pattern = binary.search_paths.first();
        let expected = pattern
            .display()
            .to_string()
            .replace(TARGET_PLACEHOLDER, gpu.map_or(TARGET_PLACEHOLDER, TargetId::as_str));
        let message = match gpu {
            Some(gpu) => format!("it does not load on {gpu}: no archive has code for that GPU"),
            None => format!("it loads on no GPU: there is no {expected}"),
        };
        let problem = |cause, hint: String| Problem::new(binary.path(), cause, &message, hint);
        let installed = self.targets_beside(binary);
        if Path::new(&expected).exists()
            && self.install.archive(&real_path(expected.as_ref())).is_err()
        {
            return problem(
                Cause::DamagedFile,
                format!("{expected} is damaged; install its package again"),
            );
        }
        if binary.has_more_beside_link {
            let hint = "AMD's loader looks beside the file that a link leads to, and the archives are beside the link; \
                        install copies or hard links, as with `uv pip install --link-mode copy`, or split with --any-hip";
            let message = "it is a link, and only kpack's own loader would find its archives";
            return Problem::new(binary.path(), Cause::LinkedInstall, message, hint);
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

    /// A search path that would lead to the binary's code: in the tree, or in a folder above it.
    fn way_to_strays(&mut self, binary: &Packed) -> Option<String> {
        let mut archives = Vec::new();
        if self.searched_folders.is_empty() {
            let in_tree = self.install.files.iter().filter(|file| file.kind == Kind::Archive);
            archives.extend(in_tree.map(|file| file.real.clone()));
        }
        for folder in real_path(binary.path()).ancestors().skip(1) {
            if self.searched_folders.insert(folder.to_owned()) {
                archives.extend(rocm::children(&folder.join(ARCHIVE_FOLDER), ""));
            }
        }
        for archive in archives {
            for name in
                self.install.archive(&archive).iter().flat_map(|contents| contents.by_binary.keys())
            {
                self.holders.entry(name.clone()).or_insert_with(|| archive.clone());
            }
        }
        let archive = self.holders.get(&binary.kernel_name)?;
        let contents = self.install.archive(archive).ok()?;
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
