//! Whether what is at an output's place may give way to it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use kpack_binary::{FileType, SplitBinary, read_split_binary};
use kpack_install::note::some_of;
use kpack_load::Archive;

use crate::plan::Action;

const NAMED_KEYS: usize = 10;

/// An archive's entries, as keys and targets.
pub type Entries = HashSet<(String, String)>;

pub fn entries_of(archive: &Archive) -> Entries {
    archive.index().entries().map(|entry| (entry.key.to_owned(), entry.target.to_owned())).collect()
}

/// What an output is, which decides what it may replace.
pub enum Content {
    Folder,
    /// It may replace an archive that has no other entries.
    Archive(Entries),
    /// A copy of this file or link. It may replace an equal one, or one of an earlier output.
    CopyOf(PathBuf),
    /// The split form of this binary. It may also replace one that asks for the same keys.
    HostOf {
        original: PathBuf,
        kernel_name: String,
    },
    /// A file whose name is ours or the user's choice. It may replace any but an archive or a
    /// binary with GPU code.
    Named,
    /// It may replace a file or folder that passes the test for being one of these.
    Recognized(&'static str, Box<dyn Fn(&Path) -> bool>),
}

fn would_overwrite(path: &Path, what: &str) -> Error {
    Refusal::WouldOverwrite
        .because(format!("{what}; delete it, or choose another output"))
        .in_file(path)
}

/// Unreadable is not absent: such a file may hold the only copy of some code.
fn unreadable(path: &Path, error: Error) -> Error {
    match error.kind() {
        ErrorKind::UnsupportedVersion | ErrorKind::NotImplemented => error,
        _ if error.is_exhaustion() => error,
        _ => would_overwrite(
            path,
            &format!("it is in the way, and cannot be read ({})", error.cause()),
        ),
    }
}

/// Whether two files have the same bytes.
pub fn have_same_bytes(a: &Input, b: &Input) -> Result<bool> {
    const STEP: u64 = 1 << 20;
    if a.len() != b.len() {
        return Ok(false);
    }
    for start in (0..a.len()).step_by(STEP as usize) {
        let range = start..a.len().min(start + STEP);
        if a.read(range.clone())? != b.read(range)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Content {
    /// What writing it at `path` does, if it is a file. `is_trusted` says that the folder is an
    /// earlier output of the same operation.
    pub fn check_may_be_written(&self, path: &Path, is_trusted: bool) -> Result<Option<Action>> {
        let is_folder = matches!(self, Self::Folder);
        let existing = match path.symlink_metadata() {
            Ok(existing) => existing,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok((!is_folder).then_some(Action::Create));
            }
            Err(error) => return Err(error).in_file(path),
        };
        let refusal = match self {
            Self::Folder if existing.is_dir() => return Ok(None),
            Self::Folder if existing.is_symlink() => {
                Refusal::UnsafePath.because("a symbolic link stands where a folder goes")
            }
            Self::Folder => would_overwrite(path, "a file stands where a folder goes"),
            Self::Recognized(_, is_one) if is_one(path) => return Ok(Some(Action::Replace)),
            Self::Recognized(what, _) if existing.len() > 0 => {
                would_overwrite(path, &format!("it is in the way, and is not {what}"))
            }
            _ if existing.is_dir() => would_overwrite(path, "a folder stands where a file goes"),
            _ if existing.is_symlink() => {
                return self.check_link(path, is_trusted).map(|()| Some(Action::Replace));
            }
            _ if existing.is_file() => {
                return self.check_file(path, is_trusted).map(|()| Some(Action::Replace));
            }
            _ => Refusal::UnsafePath.because("it is a device, FIFO or socket; name a regular file"),
        };
        Err(refusal.in_file(path))
    }

    /// Only the link goes, but whoever used it to reach an archive would lose that code.
    fn check_link(&self, path: &Path, is_trusted: bool) -> Result<()> {
        match self {
            Self::CopyOf(original) if original.read_link().ok() == path.read_link().ok() => Ok(()),
            Self::Archive(_) if path.is_file() => self.check_file(path, is_trusted),
            Self::Archive(_) | Self::Named => Ok(()),
            _ if is_trusted => Ok(()),
            _ => Err(would_overwrite(path, "a link that this command did not make is in the way")),
        }
    }

    fn check_file(&self, path: &Path, is_trusted: bool) -> Result<()> {
        let existing = Input::open(path).map_err(|error| unreadable(path, error))?;
        let original = match self {
            Self::CopyOf(original) | Self::HostOf { original, .. } if !original.is_symlink() => {
                Some(Input::open(original)?)
            }
            _ => None,
        };
        if existing.is_empty()
            || original
                .as_ref()
                .map_or(Ok(false), |original| have_same_bytes(original, &existing))?
        {
            return Ok(());
        }
        if matches!(self, Self::Named) && kpack_install::names::is_shim(path) {
            return Ok(());
        }
        let is_superseded =
            match (FileType::of(&existing).map_err(|error| unreadable(path, error))?, self) {
                (FileType::Plain(kpack_binary::Kind::Archive), _) => {
                    let archive =
                        Archive::from_input(existing).map_err(|error| unreadable(path, error))?;
                    return self.check_loses_no_entry(&archive);
                }
                (FileType::Split(old), Self::HostOf { kernel_name, .. }) => {
                    name_of(&old).as_ref() == Some(kernel_name)
                }
                (FileType::Split(old), Self::CopyOf(_)) => {
                    let new = original.and_then(|original| read_split_binary(&original).ok());
                    new.is_some_and(|new| name_of(&new) == name_of(&old))
                }
                (FileType::Fat(_), Self::CopyOf(_)) => is_trusted,
                (FileType::Fat(_) | FileType::Split(_), _) => false,
                (_, Self::CopyOf(_) | Self::HostOf { .. }) => is_trusted,
                (_, Self::Named) => true,
                _ => false,
            };
        if !is_superseded {
            return Err(would_overwrite(
                path,
                "another file is there, which this command is not known to have written",
            ));
        }
        Ok(())
    }

    fn check_loses_no_entry(&self, existing: &Archive) -> Result<()> {
        let copied = match self {
            Self::CopyOf(original) => {
                Archive::open(original).map(|copied| entries_of(&copied)).unwrap_or_default()
            }
            _ => Entries::new(),
        };
        let written = if let Self::Archive(entries) = self { entries } else { &copied };
        let lost: BTreeSet<_> = entries_of(existing)
            .difference(written)
            .map(|(key, target)| format!("{key} for {target}"))
            .collect();
        if lost.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "replacing it would lose {}; choose another name, or delete it",
            some_of(lost, NAMED_KEYS)
        );
        Err(Refusal::WouldLoseCode.because(cause).in_file(existing.path()))
    }
}

fn name_of(binary: &SplitBinary) -> Option<String> {
    Some(binary.marker().ok()?.kernel_name().to_owned())
}
