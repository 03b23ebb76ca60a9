//! Changing binaries where they lie.

use std::io::Write;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::Output;
use kpack_base::sys::FileVersion;
use kpack_base::{InFile, Progress, Refusal, Result};
use kpack_binary::Rewrite;
use kpack_install::names::is_shim;
use kpack_install::{Install, Kind};

/// Each file that is named, and the split binaries of each folder.
pub fn binaries_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut binaries = Vec::new();
    for path in paths {
        let install = Install::as_it_lies(path, 0, &Progress::default())?;
        for file in &install.files {
            match &file.damage {
                // Writing it again is the cure for a damaged shim.
                Some(error) if !is_shim(&file.relative) => return Err(error.clone()),
                None if !install.is_tree || file.kind == Kind::Split => binaries.push(file.path()),
                _ => {}
            }
        }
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
    pub fn write(&self) -> Result<()> {
        let input = self.open()?;
        replace(&input, |file| self.rewrite.write_to(&input, file))
    }
}

/// Replaces a file by rename, and keeps its owner, mode and extended attributes. Its other hard
/// links keep the old contents.
pub fn replace(input: &Input, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = input.path();
    let mut output = Output::replacing(input)?;
    write(&mut output.file).in_file(path)?;
    // Writing clears a file's capabilities, so they come last.
    output.file.flush().in_file(path)?;
    copy_attributes(path, output.temporary_path()).in_file(path)?;
    output.commit()
}

#[cfg(unix)]
fn copy_attributes(from: &Path, to: &Path) -> std::io::Result<()> {
    // A file system may have no such attributes at all.
    for name in xattr::list_deref(from).into_iter().flatten() {
        if let Some(value) = xattr::get_deref(from, &name)?
            && xattr::get(to, &name)?.as_ref() != Some(&value)
        {
            xattr::set(to, &name, &value)?;
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn copy_attributes(_: &Path, _: &Path) -> std::io::Result<()> {
    Ok(())
}
