//! Stripping the archives of an install that is split already.

use std::fs;
use std::path::Path;

use kpack_base::{InFile, Progress, Result};
use kpack_load::Archive;

use crate::pruning::Pruning;
use crate::stripping::{Stripper, has_debug_sections};
use crate::writer::revision::Draft;

/// Whether any of the code that stays in an archive has debug sections.
pub(crate) fn needs_stripping(path: &Path, pruning: &Pruning, progress: &Progress) -> Result<bool> {
    let archive = Archive::open(path)?;
    for entry in archive.index().entries().filter(|entry| pruning.keeps(entry.target)) {
        progress.check()?;
        if has_debug_sections(&archive.fetch(entry.key, entry.target)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) struct ArchiveStripper<'a> {
    pub pruning: &'a Pruning,
    pub stripper: &'a Stripper,
    pub threads: usize,
    pub progress: Progress,
}

impl ArchiveStripper<'_> {
    /// Strips the code that stays, and returns the archive's new size.
    pub fn strip(&self, path: &Path) -> Result<u64> {
        let archive = Archive::open(path)?;
        let mut draft = Draft::of_archive(&archive, |it| self.pruning.keeps(it.target), None)?;
        draft.stripper = self.stripper.clone();
        Ok(draft.replace(&archive, None, self.threads, &self.progress)?.bytes)
    }

    /// The size that it would have.
    pub fn measure(&self, path: &Path) -> Result<u64> {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("copy.kpack");
        fs::copy(path, &copy).in_file(path)?;
        self.strip(&copy).map_err(|error| error.with_path(path.to_owned()))
    }
}
