//! The record of what kpack has written into an output folder.
//!
//! After a first line, `.kpack-written` has one for each file: a digest of its path in the folder,
//! and one of that path and its contents. So it tells no private name, and depends on neither the
//! time nor the folder's own path.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{InFile, Progress, Result};
use kpack_install::names::kernel_name;

use crate::wheel_file::record::Fingerprint;

const NAME: &str = ".kpack-written";
const FIRST_LINE: &str =
    "kpack wrote these files, and may replace them while they are unchanged.\n";
/// Enough for a million files.
const SIZE_LIMIT: u64 = 64 << 20;

/// Whether a file is such a record. A copy of its folder does not get it.
pub fn is_ledger(path: &Path) -> bool {
    path.ends_with(NAME)
}

/// The digest of a path, and of the file there.
pub(super) type Line = (String, String);

pub(super) struct Ledger {
    /// The real path of its folder.
    pub root: PathBuf,
    /// Whether the file is there, or is to be.
    pub is_kept: bool,
    /// Whether the file is there.
    pub is_read: bool,
    lines: BTreeSet<Line>,
}

impl Ledger {
    pub fn read(root: &Path, is_wanted: bool) -> Self {
        let bytes = Input::open(&root.join(NAME)).and_then(|file| file.read_start(SIZE_LIMIT));
        let bytes = bytes.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let rest = text.strip_prefix(FIRST_LINE);
        let lines = rest.unwrap_or_default().lines().filter_map(|line| line.split_once(' '));
        Self {
            root: real_path(root),
            is_kept: is_wanted || rest.is_some(),
            is_read: rest.is_some(),
            lines: lines.map(|(path, file)| (path.to_owned(), file.to_owned())).collect(),
        }
    }

    /// That of the innermost folder which a place is in.
    pub fn of<'a>(ledgers: &'a [Self], place: &Path) -> Option<&'a Self> {
        let above = ledgers.iter().filter(|ledger| place.starts_with(&ledger.root));
        above.max_by_key(|ledger| &ledger.root)
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(NAME)
    }

    fn digest(
        &self,
        place: &Path,
        progress: &Progress,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<String> {
        let name = kernel_name(place.strip_prefix(&self.root).unwrap_or(place));
        let all = |to: &mut dyn Write| Ok(write!(to, "{name}\0").and_then(|()| contents(to))?);
        Ok(Fingerprint::of(&mut io::sink(), progress, all)?.digest()[..22].to_owned())
    }

    pub fn path_digest(&self, place: &Path) -> Result<String> {
        Ok(self.digest(place, &Progress::default(), |_| Ok(()))?[..11].to_owned())
    }

    /// The line for `place`, were the file or link `contents` there.
    pub fn line(&self, place: &Path, contents: &Path, progress: &Progress) -> Result<Line> {
        let file = self.digest(place, progress, |to| match fs::read_link(contents) {
            Ok(text) => to.write_all(&[b"link", text.as_os_str().as_encoded_bytes()].concat()),
            Err(_) => {
                to.write_all(b"file")?;
                let mut file = io::BufReader::with_capacity(1 << 20, File::open(contents)?);
                io::copy(&mut file, to).map(drop)
            }
        });
        Ok((self.path_digest(place)?, file.in_file(place)?))
    }

    /// Whether kpack wrote what is at `place`, and nobody has changed it since.
    pub fn vouches_for(&self, place: &Path, progress: &Progress) -> Result<bool> {
        let path = self.path_digest(place)?;
        let first = self.lines.range((path.clone(), String::new())..).next();
        if first.is_none_or(|(listed, _)| *listed != path) {
            return Ok(false);
        }
        // An unreadable file cannot be shown to be safe to replace.
        let line = self.line(place, place, progress);
        progress.check().map(|()| line.is_ok_and(|line| self.lines.contains(&line)))
    }

    /// Returns whether any is new.
    pub fn add(&mut self, lines: &BTreeSet<Line>) -> bool {
        let known = self.lines.len();
        self.lines.extend(lines.iter().cloned());
        self.lines.len() > known
    }

    /// Forgets what was at these paths before the `current` lines. Returns whether there was any.
    pub fn forget(&mut self, paths: &BTreeSet<String>, current: &BTreeSet<Line>) -> bool {
        let known = self.lines.len();
        self.lines.retain(|line| !paths.contains(&line.0) || current.contains(line));
        self.lines.len() < known
    }

    pub fn text(&self) -> String {
        let lines = self.lines.iter().flat_map(|(path, file)| [path, " ", file, "\n"]);
        [FIRST_LINE].into_iter().chain(lines).collect()
    }
}
