//! Copying a tree as it is: links, modes, times and empty folders.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use kpack_base::output::Stage;
use kpack_base::sys::{self, Readers};
use kpack_base::{Error, InFile, Result};
use kpack_install::{Found, Kind};

use super::access;
use super::writing::Change;

/// Copies things into one output tree. Names of one file stay names of one file.
#[derive(Default)]
pub struct Mirror {
    first_copies: HashMap<sys::FileId, PathBuf>,
}

impl Mirror {
    pub fn copy(&mut self, change: &mut Change, found: &Found, to: &Path) -> Result<()> {
        let from = found.path();
        match &found.kind {
            Kind::Directory => change.copy_folder(&from, to),
            Kind::Symlink(text) => change.add_made(to, |link| sys::symlink(text, link)),
            _ if change.writes_last(to) => Ok(()),
            kind => {
                if let Some(first) = found.shared_id.and_then(|id| self.first_copies.get(&id)) {
                    return change.add_hard_link(first, to);
                }
                let stage = if *kind == Kind::Archive { Stage::Needed } else { Stage::Main };
                self.write_at(stage, change, (&from, Readers::ALL), to, |output| {
                    let copied = File::open(&from).and_then(|mut file| io::copy(&mut file, output));
                    let what = format_args!("copying {}", from.display());
                    copied.map(drop).map_err(|error| Error::from(error).about(what))
                })?;
                // `--smallest` treats equal files as hard links, which their metadata does not show.
                self.first_copies.extend(found.shared_id.map(|id| (id, to.to_owned())));
                Ok(())
            }
        }
    }

    /// Writes what stands for the file `original`, or links to it if it is written already. It has
    /// that file's mode, but no readers beyond the given ones.
    pub fn write(
        &mut self,
        change: &mut Change,
        original: (&Path, Readers),
        to: &Path,
        content: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        self.write_at(Stage::Main, change, original, to, content)
    }

    fn write_at(
        &mut self,
        stage: Stage,
        change: &mut Change,
        (from, mut readers): (&Path, Readers),
        to: &Path,
        content: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        let original = from.metadata().in_file(from)?;
        let id = sys::shared_file_id(&original);
        if let Some(first) = id.and_then(|id| self.first_copies.get(&id)) {
            return change.add_hard_link(first, to);
        }
        let mut output = change.create(to, Readers::NONE)?;
        content(&mut output.file).in_file(to)?;
        output.make_like(&original)?;
        if access::readers(from, &original) != sys::readers(&original) {
            readers = Readers::NONE;
        }
        sys::restrict(output.file.get_ref(), readers).in_file(to)?;
        self.first_copies.extend(id.map(|id| (id, to.to_owned())));
        change.add(output, stage)
    }
}
