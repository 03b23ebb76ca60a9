//! Changing files where they lie, or on their way into a copy.

use std::io::Write;
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::sys::{FileVersion, Readers};
use kpack_base::{Progress, Refusal, Result};
use kpack_binary::Rewrite;
use kpack_install::names::{is_shim, tree_of};
use kpack_install::{Found, Install, Kind};

use crate::change::{Change, Guard, Mirror, Records};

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

/// Where the new version of an install's file goes.
#[derive(Clone)]
pub enum Place {
    /// Nowhere, as in a dry run.
    Nowhere,
    /// Where the old one is.
    Own,
    /// Into the copy of the install in this folder.
    Copy(PathBuf),
    /// Into the tree of its GPU, or else that of the host, which are in this folder.
    PerTarget(PathBuf),
}

impl Place {
    /// The path of a file's copy, if one is made.
    pub fn copy_of(&self, file: &Found) -> Option<PathBuf> {
        let root = match self {
            Self::Nowhere | Self::Own => return None,
            Self::Copy(output) => output.clone(),
            Self::PerTarget(output) => {
                output.join(tree_of(file.database.as_ref().map(|database| &database.target)))
            }
        };
        Some(root.join(&file.relative))
    }
}

/// Writes the files of one install.
pub struct Writer<'a> {
    pub change: &'a mut Change,
    pub mirror: Mirror,
    pub place: Place,
}

impl<'a> Writer<'a> {
    pub fn new(change: &'a mut Change, place: Place) -> Self {
        Self { change, mirror: Mirror::default(), place }
    }

    /// Gives new contents to the file that has these hard links, and that is open as `input`.
    pub fn write(
        &mut self,
        names: &[Found],
        input: &Input,
        contents: &dyn Fn(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let first = match self.place.copy_of(&names[0]) {
            Some(copy) => {
                let original = (input.path(), Readers::ALL);
                self.mirror
                    .write(self.change, original, &copy, |file| contents(file))
                    .map(|()| copy)?
            }
            None if matches!(self.place, Place::Nowhere) => return Ok(()),
            None => self.change.replace(input, contents).map(|()| names[0].real.clone())?,
        };
        let mut others =
            names[1..].iter().map(|name| self.place.copy_of(name).unwrap_or_else(|| name.path()));
        others.try_for_each(|other| self.change.add_hard_link(&first, &other))
    }

    /// Has these stay as they are.
    pub fn keep(&mut self, files: &[Found]) -> Result<()> {
        let mut copies = files.iter().filter_map(|file| Some((file, self.place.copy_of(file)?)));
        copies.try_for_each(|(file, copy)| self.mirror.copy(self.change, file, &copy))
    }

    /// In place, each file that is done frees space for the next. A copy appears all at once.
    pub fn checkpoint(&mut self) -> Result<()> {
        if matches!(self.place, Place::Own) { self.change.checkpoint() } else { Ok(()) }
    }
}
