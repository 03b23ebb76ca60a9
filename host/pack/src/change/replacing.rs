//! Whether what is at an output's place may give way to it.

use std::collections::{BTreeSet, HashSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::is_equal;
use kpack_base::{Error, Progress, Refusal, Result};
use kpack_binary::code_object_sections;
use kpack_core::limits;
use kpack_install::note::some_of;
use kpack_install::{Found, Install, Kind};
use kpack_load::Archive;

use crate::any_hip::read_shim;

const NAMED_KEYS: usize = 10;

/// An archive's entries, as keys and targets.
pub type Entries = HashSet<(String, String)>;

/// What an output is. Any may replace an empty file, an equal one, or one that the ledger vouches
/// for, and some may replace more.
pub enum Content {
    Folder,
    /// A file whose bytes are not known before it is made.
    Made,
    /// An archive. It replaces none that has other entries.
    Archive(Entries),
    /// A copy of this file or link.
    CopyOf(PathBuf),
    /// A new form of this file. It may also replace a copy of the file.
    MadeFrom(PathBuf),
    /// A shim. It may replace another.
    Shim,
    /// A file that the user has named. It may replace any that holds no GPU code.
    Named,
    /// A file that the operation is there to extend or mend. It replaces any.
    Revised,
}

/// What an output's content tells of the file that is in its place.
#[derive(PartialEq, Eq)]
pub(super) enum Finding {
    Expendable,
    /// Only the finished output can show that it is equal.
    InDoubt,
    Different,
}

pub(super) fn in_the_way(path: &Path) -> Error {
    let cause = "it is in the way, and nothing shows that it is an unchanged output of kpack; \
                 move it, choose another output, or replace it with --force";
    Refusal::WouldOverwrite.because(cause).in_file(path)
}

impl Content {
    /// What a copy of a tree's file will be. Refuses what a copy could not reproduce.
    pub fn copy_of(found: &Found) -> Result<Self> {
        if found.kind == Kind::Special {
            let cause = "a device, FIFO or socket cannot be copied; remove it from the tree";
            return Err(Refusal::UnsafePath.because(cause).in_file(found.path()));
        }
        Ok(if found.kind == Kind::Directory { Self::Folder } else { Self::CopyOf(found.path()) })
    }

    /// Refuses what not even `--force` replaces.
    pub(super) fn check_form(&self, path: &Path, existing: &Metadata) -> Result<()> {
        let cause = match self {
            Self::Folder if existing.is_dir() => return Ok(()),
            Self::Folder if existing.is_symlink() => {
                Refusal::UnsafePath.because("a symbolic link stands where a folder goes")
            }
            Self::Folder => Refusal::WouldOverwrite.because("a file stands where a folder goes"),
            _ if existing.is_file() || existing.is_symlink() => return Ok(()),
            _ if existing.is_dir() => {
                Refusal::WouldOverwrite.because("a folder stands where a file goes")
            }
            _ => Refusal::UnsafePath.because("it is a device, FIFO or socket; name a regular file"),
        };
        Err(cause.in_file(path))
    }

    /// Refuses to put an archive in the place of one that has more.
    pub(super) fn check_entries(&self, path: &Path) -> Result<()> {
        match self {
            Self::Archive(entries) => check_loses_no_entry(path, entries),
            Self::CopyOf(original) if original.extension().is_some_and(|end| end == "kpack") => {
                let copied = Archive::open(original).map(|copied| entries_of(&copied));
                check_loses_no_entry(path, &copied.unwrap_or_default())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn examine(&self, path: &Path, existing: &Metadata) -> Result<Finding> {
        let is_expendable = match self {
            _ if existing.is_file() && existing.len() == 0 => true,
            Self::Folder | Self::Revised => true,
            Self::CopyOf(original) if !is_equal(original, path)? => return Ok(Finding::Different),
            Self::CopyOf(_) => true,
            Self::Archive(_) if Archive::open(path).is_err() => return Ok(Finding::Different),
            Self::MadeFrom(original) => is_equal(original, path)?,
            Self::Shim => read_shim(path).is_ok(),
            Self::Named => !may_hold_gpu_code(path),
            Self::Made | Self::Archive(_) => false,
        };
        Ok(if is_expendable { Finding::Expendable } else { Finding::InDoubt })
    }
}

/// Unreadable is not absent: such a file may hold the only copy of some code.
fn may_hold_gpu_code(path: &Path) -> bool {
    let holds_code = |file: &Found| {
        let is_code_object = file.kind == Kind::CodeObject && !is_placed_image(&file.path());
        is_code_object || file.is_gpu_file() || file.damage.is_some()
    };
    let install = Install::open(path, 0, &Progress::default());
    install.map_or(true, |install| install.files.iter().any(holds_code))
}

/// The output of `place` starts like a code object, but has no sections.
fn is_placed_image(path: &Path) -> bool {
    let bytes = Input::open(path).and_then(|file| file.read_start(limits::OBJECT_BYTES));
    bytes.is_ok_and(|bytes| code_object_sections(&bytes).is_none_or(|sections| sections.is_empty()))
}

fn entries_of(archive: &Archive) -> Entries {
    archive.index().entries().map(|entry| (entry.key.to_owned(), entry.target.to_owned())).collect()
}

/// Refuses if the file is an archive with other entries than these.
pub fn check_loses_no_entry(existing: &Path, written: &Entries) -> Result<()> {
    let held = Archive::open(existing).map(|archive| entries_of(&archive)).unwrap_or_default();
    let lost = held.difference(written).map(|(key, target)| format!("{key} for {target}"));
    let lost = BTreeSet::from_iter(lost);
    if lost.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "replacing it would lose {}; choose another name, or delete it",
        some_of(lost, NAMED_KEYS)
    );
    Err(Refusal::WouldLoseCode.because(cause).in_file(existing))
}
