//! What a split tells its caller.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kpack_install::json;
use kpack_install::note::Notes;
use kpack_install::targets::{Reach, Selection, TargetId, TargetKind};
use serde::Serialize;

use crate::outlook::Outlook;
use crate::stripping::Stripped;

/// What a split did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SplitReport {
    /// How many fat binaries were split.
    pub binaries: usize,
    /// Their size with the GPU code.
    pub bytes_before: u64,
    /// Their size without it.
    pub bytes_after: u64,
    /// The size of all copies of the shim, if they were attached to it.
    pub shim_bytes: u64,
    /// The size of the files that every GPU needs, and that are copied as they are.
    pub other_bytes: u64,
    /// The size of the whole input.
    pub tree_bytes_before: u64,
    /// The size of the whole output, with every archive.
    pub tree_bytes_after: u64,
    /// The archives, in order of their paths.
    pub archives: Vec<WrittenArchive>,
    /// With a tree for each target: those, and the host's.
    #[serde(serialize_with = "json::paths")]
    pub trees: Vec<PathBuf>,
    /// Targets whose code was left out, as asked.
    pub dropped_targets: Vec<String>,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// How the output will fare on the GPUs that were named.
    #[serde(flatten)]
    pub outlook: Outlook,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

impl SplitReport {
    /// Counts the files besides the split binaries. Each has its size, and its target if it is a
    /// database's. `shims` is how many copies of the shim there are.
    pub fn count_copies(
        &mut self,
        files: impl Iterator<Item = (u64, Option<TargetId>)>,
        shims: usize,
    ) {
        let mut databases = BTreeMap::<_, u64>::new();
        for (len, target) in files {
            *target.map_or(&mut self.other_bytes, |target| databases.entry(target).or_default()) +=
                len;
        }
        for archive in &mut self.archives {
            let labels = archive.targets.iter().map(|label| TargetId::of_label(label));
            let gpus = Selection::new(labels, Reach::Loadable).expanded(&[TargetKind::Generic]);
            let own = databases.iter().filter(|(target, _)| gpus.includes_database(target));
            archive.database_bytes = own.map(|(_, bytes)| bytes).sum();
        }
        let copies = self.other_bytes + databases.values().sum::<u64>();
        let archives: u64 = self.archives.iter().map(|archive| archive.bytes).sum();
        self.shim_bytes *= shims as u64;
        self.tree_bytes_before = self.bytes_before + copies;
        self.tree_bytes_after = self.bytes_after + self.shim_bytes + archives + copies;
    }
}

/// One archive of a split.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WrittenArchive {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The targets that it declares.
    pub targets: Vec<String>,
    /// How many entries it has.
    pub objects: usize,
    /// Their decoded size.
    pub code_bytes: u64,
    /// The file's size.
    pub bytes: u64,
    /// The size of the database files that its GPUs need beside it.
    pub database_bytes: u64,
}

impl WrittenArchive {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }
}
