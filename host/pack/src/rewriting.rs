//! Changing binaries where they lie.

use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::sys::FileVersion;
use kpack_base::{Progress, Refusal, Result};
use kpack_binary::Rewrite;
use kpack_install::names::is_shim;
use kpack_install::{Found, Install, Kind};

use crate::change::{Change, Guard, Records};

/// Each file that is named, and the split binaries of each folder, which are to be changed.
pub fn binaries_in(paths: &[PathBuf], guard: &mut Guard) -> Result<Vec<PathBuf>> {
    binaries_with(paths, guard, |_, _| Ok(()))
}

/// The same, and `visit` is shown those of each install.
pub fn binaries_with(
    paths: &[PathBuf],
    guard: &mut Guard,
    mut visit: impl FnMut(&Install, &[&Found]) -> Result<()>,
) -> Result<Vec<PathBuf>> {
    let mut binaries = Vec::new();
    for path in paths {
        let install = Install::as_it_lies(path, 0, &Progress::default())?;
        guard.updates(Records::of(&install, None)?);
        let mut own = Vec::new();
        for file in &install.files {
            match &file.damage {
                // Writing it again is the cure for a damaged shim.
                Some(error) if !is_shim(&file.relative) => return Err(error.clone()),
                None if !install.is_tree || file.kind == Kind::Split => own.push(file),
                _ => {}
            }
        }
        visit(&install, &own)?;
        binaries.extend(own.into_iter().map(Found::path));
    }
    let mut seen = std::collections::HashSet::new();
    binaries.retain(|path| seen.insert(kpack_base::paths::real_path(path)));
    Ok(binaries)
}

/// A change to one file, which holds no descriptor while it waits.
pub struct PendingRewrite {
    pub path: PathBuf,
    version: FileVersion,
    pub rewrite: Rewrite,
}

impl PendingRewrite {
    pub fn new(input: &Input, rewrite: Rewrite) -> Self {
        Self { path: input.path().to_owned(), version: FileVersion::of(input.metadata()), rewrite }
    }

    /// Opens the file that the change was planned for, and no other.
    pub fn open(&self) -> Result<Input> {
        let input = Input::open(&self.path)?;
        if FileVersion::of(input.metadata()) != self.version {
            return Err(Refusal::Busy
                .because("it changed while it was read; run again")
                .in_file(&self.path));
        }
        Ok(input)
    }

    /// Replaces the file, and keeps its owner and mode.
    pub fn write(&self, change: &mut Change) -> Result<()> {
        let input = self.open()?;
        change.replace(&input, |file| self.rewrite.write_to(&input, file))?;
        change.checkpoint()
    }
}
