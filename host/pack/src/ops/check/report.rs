//! What a check tells its caller.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use kpack_base::{Error, ErrorKind, Result};
use kpack_install::json;
use kpack_install::note::Notes;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};

use crate::outlook::NeededOverride;

/// The likely cause of a [`Problem`]. It parses from its name in JSON, such as `missing_key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The hidden `.kpack` folder is not there.
    LostArchiveFolder,
    /// No archive for the GPU is installed.
    DevicePackageMissing,
    /// A binary was moved away from its archives.
    MovedLibrary,
    /// The GPU's archive lacks some of a binary's code.
    MissingKey,
    /// A file cannot be read, or is not whole.
    DamagedFile,
    /// An object is not code for the GPU that it is filed under.
    WrongCode,
    /// A binary needs the shim, and would not find one that serves.
    MissingShim,
    /// A kernel database is packed, and its library has lost the shim that reads it.
    PackedDatabase,
    /// An archive holds another build's code under a binary's keys.
    OtherBuild,
    /// A binary has GPU code, but was not built for the GPU.
    NotBuiltForGpu,
    /// A kernel database has files, but none for the GPU.
    NoDatabaseForGpu,
    /// A library would not find its kernel database, or a file that the index of that names.
    MissingDatabaseFile,
    /// A library that a binary needs is not in a system's root, or is damaged.
    MissingLibrary,
    /// The tree's own HIP is not the one that a binary needs, or cannot read its code.
    WrongHip,
    /// HIP sees another GPU that a binary has no code for, and then fails on this one too.
    StoppedByOtherGpu,
    /// A binary is a symbolic link, and its archives are beside the link and not beside the file.
    LinkedInstall,
    /// A GPU was named, and there is no GPU code at all; or a device wheel has no host wheel.
    NothingToCheck,
}

impl FromStr for Cause {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let name = typed.trim().to_ascii_lowercase().replace('-', "_");
        Self::deserialize(StrDeserializer::<serde::de::value::Error>::new(&name)).map_err(|error| {
            Error::new(ErrorKind::InvalidArgument, error.to_string().replace("variant", "cause"))
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A cause that is not to fail the check. It parses from `CAUSE` or `CAUSE:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// The cause.
    pub cause: Cause,
    /// The one component, file or folder that it is allowed for. `None` means all.
    pub path: Option<PathBuf>,
}

impl From<Cause> for Allowance {
    fn from(cause: Cause) -> Self {
        Self { cause, path: None }
    }
}

impl FromStr for Allowance {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (cause, path) = typed.split_once(':').map_or((typed, None), |(a, b)| (a, Some(b)));
        if path == Some("") {
            return Err(Error::new(ErrorKind::InvalidArgument, "a path must follow the colon"));
        }
        Ok(Self { cause: cause.parse()?, path: path.map(PathBuf::from) })
    }
}

/// One row of the table of components against GPUs. Each GPU is in one of its lists.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ComponentSupport {
    /// Its library, or else its file or folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The GPUs that it runs on.
    pub runs: Vec<String>,
    /// Those on which it runs only if HIP takes them for another.
    pub runs_with_override: Vec<String>,
    /// Those on which it does not run.
    pub does_not_run: Vec<String>,
    /// Those that it is not for, and on which the rest of the install does without it.
    pub not_needed: Vec<String>,
    /// Those on which it depends on something that was not examined.
    pub not_examined: Vec<String>,
}

impl ComponentSupport {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }
}

/// One reason why the install would fail.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file or folder concerned.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The library that it stops, or else the same path.
    #[serde(serialize_with = "json::path")]
    pub component: PathBuf,
    /// The GPU, if it concerns only one.
    pub target: Option<String>,
    /// Why, for programs.
    pub cause: Cause,
    /// What goes wrong.
    pub message: String,
    /// Why, and what to do.
    pub hint: String,
    /// Each path that the loader would try, and what is there.
    pub tried: Vec<String>,
}

impl Problem {
    pub(super) fn new(
        path: &Path,
        cause: Cause,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            component: path.to_owned(),
            target: None,
            cause,
            message: message.into(),
            hint: hint.into(),
            tried: Vec::new(),
        }
    }

    pub(super) fn on(self, target: impl ToString) -> Self {
        Self { target: Some(target.to_string()), ..self }
    }

    /// Blames a file for an error. Running out of memory or descriptors is not its fault, and
    /// leaves the question open, so that ends the check.
    pub(super) fn damaged(path: &Path, error: Error) -> Result<Self> {
        if error.is_exhaustion() || error.kind() == ErrorKind::Cancelled {
            return Err(error.in_file(path));
        }
        let hint = "the file is damaged or unreadable; install its package again";
        Ok(Self::new(error.path().unwrap_or(path), Cause::DamagedFile, error.cause(), hint))
    }
}

/// A split binary that was checked.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckedBinary {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// How many wrappers it has.
    pub wrappers: usize,
    /// The checked targets on which all of them load.
    pub loads_on: Vec<String>,
}

/// What [`check`](super::check) found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CheckReport {
    /// Whether there is no problem.
    pub ok: bool,
    /// Each split binary.
    pub binaries: Vec<CheckedBinary>,
    /// How many archives were checked.
    pub archives: usize,
    /// How many of their objects were decoded.
    pub objects: usize,
    /// One for each file and GPU that fails.
    pub problems: Vec<Problem>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
    /// How many fat binaries, static libraries and object files were checked.
    pub fat_binaries: usize,
    /// How many kernel databases and folders of loose code were checked.
    pub databases: usize,
    /// How many wheels were unpacked and checked.
    pub wheels: usize,
    /// The GPUs that were named, or else each that some component has code for.
    pub gpus: Vec<String>,
    /// How each component fares on those.
    pub components: Vec<ComponentSupport>,
    /// Those on which everything runs, with no override.
    pub runs_on: Vec<String>,
    /// Those on which everything runs with an override.
    pub overrides: Vec<NeededOverride>,
    /// The libraries that are needed, and that the system must provide.
    pub system_libraries: Vec<String>,
}

impl CheckReport {
    /// The problems, with those together that have one cause and one cure.
    pub fn grouped_problems(&self) -> Vec<Vec<&Problem>> {
        let mut groups = Vec::<Vec<_>>::new();
        let mut positions = std::collections::HashMap::new();
        for problem in &self.problems {
            let position = *positions.entry((problem.cause, &problem.hint)).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(problem);
        }
        groups
    }

    pub(super) fn has_gpu_code(&self) -> bool {
        self.binaries.len() + self.archives + self.fat_binaries + self.databases > 0
    }

    /// Takes in the report on another install. Everything runs only where it does in both.
    pub(super) fn append(&mut self, mut more: Self) {
        if self.components.is_empty() {
            (self.runs_on, self.overrides) = (more.runs_on, more.overrides);
        } else if !more.components.is_empty() {
            self.runs_on.retain(|gpu| more.runs_on.contains(gpu));
            let is_shared = |own: &NeededOverride| {
                more.overrides
                    .iter()
                    .any(|other| (&other.target, &other.variable) == (&own.target, &own.variable))
            };
            self.overrides.retain(is_shared);
        }
        let new = Vec::from_iter(more.gpus.iter().filter(|gpu| !self.gpus.contains(gpu)).cloned());
        let old = Vec::from_iter(self.gpus.iter().filter(|gpu| !more.gpus.contains(gpu)).cloned());
        self.components.iter_mut().for_each(|row| row.does_not_run.extend(new.clone()));
        more.components.iter_mut().for_each(|row| row.does_not_run.extend(old.clone()));
        self.gpus.extend(new);
        self.components.extend(more.components);
        self.system_libraries.extend(more.system_libraries);
        self.system_libraries.sort();
        self.system_libraries.dedup();
        self.binaries.extend(more.binaries);
        self.archives += more.archives;
        self.objects += more.objects;
        self.problems.extend(more.problems);
        self.notes.append(more.notes);
        self.fat_binaries += more.fat_binaries;
        self.databases += more.databases;
    }

    pub(super) fn damaged(&mut self, path: &Path, error: Error) -> Result<()> {
        self.problems.push(Problem::damaged(path, error)?);
        Ok(())
    }
}
