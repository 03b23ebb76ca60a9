//! Giving many files their names, in an order that a power cut cannot upset.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::file::Output;
use super::lock::Lock;
use super::temporary::{Pending, Writer, is_scratch};
use crate::sys::{self, Readers};
use crate::{InFile, Result};

/// When a file gets its name. Each stage is on the disk before the next one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What must be true of the others before they appear.
    First,
    /// What others need in order to work, such as an archive.
    Needed,
    /// Most files, and every deletion.
    Main,
    /// What says that the others are there, such as a manifest.
    Last,
}

/// One step that waits in a [`Batch`].
#[derive(Debug)]
pub struct Staged {
    /// The name that changes.
    pub path: PathBuf,
    new: Option<Pending>,
    stage: Stage,
}

impl Staged {
    /// Where the new file or link waits. There is none if the name is deleted.
    pub fn new_file(&self) -> Option<&Path> {
        self.new.as_ref().map(|new| &*new.temporary)
    }

    fn take(self) -> Result<PathBuf> {
        match self.new {
            Some(new) => new.commit()?,
            None => fs::remove_file(&self.path).in_file(&self.path)?,
        }
        Ok(self.path)
    }
}

/// Finished files that wait under hidden names, with no descriptor open.
#[derive(Debug)]
pub struct Batch {
    staged: Vec<Staged>,
    positions: HashMap<PathBuf, usize>,
    bytes: u64,
    new_folders: Vec<PathBuf>,
    _lock: Lock,
}

impl Batch {
    /// The lock must cover all that it writes, since only that keeps others from its hidden files.
    pub fn new(lock: Lock) -> Self {
        let (staged, positions, new_folders) = Default::default();
        Self { staged, positions, bytes: 0, new_folders, _lock: lock }
    }

    /// Makes a folder and those above it. Returns the ones that were missing, the outermost first.
    pub fn make_folder(&mut self, folder: &Path) -> Result<&[PathBuf]> {
        let known = self.new_folders.len();
        let missing = folder.ancestors().take_while(|above| *above != "" && !above.exists());
        for folder in Vec::from_iter(missing).into_iter().rev() {
            match fs::create_dir(folder) {
                Ok(()) => self.new_folders.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(error) => return Err(error).in_file(folder),
            }
        }
        Ok(&self.new_folders[known..])
    }

    /// Starts a file that only these may read, besides its owner. The umask applies too.
    pub fn create(&mut self, path: &Path, readers: Readers) -> Result<Output> {
        self.make_folder(path.parent().unwrap_or(path))?;
        Output::start(path, Writer::InBatch, readers)
    }

    /// Closes a finished file, and lets it wait.
    pub fn add(&mut self, Output { name, mut file }: Output, stage: Stage) -> Result<()> {
        let len = file.flush().and_then(|()| sys::start_flushing(file.get_ref()));
        self.bytes += len.in_file(&name.path)?;
        self.push(name.path.clone(), Some(name), stage);
        Ok(())
    }

    /// Writes a whole file.
    pub fn write(
        &mut self,
        path: &Path,
        readers: Readers,
        bytes: &[u8],
        stage: Stage,
    ) -> Result<()> {
        let mut output = self.create(path, readers)?;
        output.file.write_all(bytes).in_file(path)?;
        self.add(output, stage)
    }

    /// Has `make` put a link, or a file that is finished, at the hidden name that it is given.
    pub fn add_made(
        &mut self,
        path: &Path,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        self.make_folder(path.parent().unwrap_or(path))?;
        let (name, ()) = Pending::make(path, Writer::InBatch, |at| Ok(make(at)?))?;
        self.push(path.to_owned(), Some(name), Stage::Main);
        Ok(())
    }

    /// Deletes a file or link with the others of [`Stage::Main`].
    pub fn delete(&mut self, path: &Path) {
        self.push(path.to_owned(), None, Stage::Main);
    }

    fn push(&mut self, path: PathBuf, new: Option<Pending>, stage: Stage) {
        self.positions.insert(path.clone(), self.staged.len());
        self.staged.push(Staged { path, new, stage });
    }

    /// What waits, in the order in which it came.
    pub fn staged(&self) -> &[Staged] {
        &self.staged
    }

    /// The size of the files that wait.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where the latest contents for a name can be read.
    pub fn latest<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.positions.get(path).and_then(|&at| self.staged[at].new_file()).unwrap_or(path)
    }

    /// Puts all that waits on the disk, and then names it stage by stage.
    pub fn commit(&mut self) -> Result<()> {
        self.commit_scratch()?;
        let mut staged = std::mem::take(&mut self.staged);
        (self.positions, self.bytes) = Default::default();
        staged.sort_by_key(|step| step.stage);
        // The hidden names are flushed too, so that they tell of a job that is not finished.
        let files = Vec::from_iter(staged.iter().filter_map(Staged::new_file));
        let made = files.iter().copied().chain(self.new_folders.iter().map(PathBuf::as_path));
        flush(files.iter().copied().filter(|file| !file.is_symlink()).chain(folders_of(made)))?;
        while let Some(stage) = staged.first().map(|step| step.stage) {
            let steps = staged.extract_if(.., |step| step.stage == stage);
            let paths = steps.map(Staged::take).collect::<Result<Vec<_>>>()?;
            flush(folders_of(paths.iter().map(PathBuf::as_path)))?;
        }
        self.new_folders.clear();
        Ok(())
    }

    /// Names the files that wait in work folders, and no others.
    pub fn commit_scratch(&mut self) -> Result<()> {
        for step in std::mem::take(&mut self.staged) {
            self.positions.remove(&step.path);
            if is_scratch(&step.path) {
                step.take()?;
            } else {
                self.push(step.path, step.new, step.stage);
            }
        }
        self.new_folders.retain(|folder| !is_scratch(folder));
        Ok(())
    }

    /// Deletes all that waits, and the folders that were made for it.
    pub fn abandon(&mut self) {
        (self.staged, self.positions, self.bytes) = Default::default();
        for folder in self.new_folders.drain(..).rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.abandon();
    }
}

fn folders_of<'a>(paths: impl Iterator<Item = &'a Path>) -> BTreeSet<&'a Path> {
    let folder = |path: &'a Path| path.parent().filter(|folder| *folder != "");
    paths.map(|path| folder(path).unwrap_or(Path::new("."))).collect()
}

fn flush<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    sys::flush(&Vec::from_iter(paths))
}
