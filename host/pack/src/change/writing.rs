//! A plan while it runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::{Batch, Lock, Output, Stage, is_equal};
use kpack_base::paths::{Places, real_path};
use kpack_base::sys::{self, FileVersion, Readers};
use kpack_base::{InFile, Progress, Refusal, Result, parallel};
use kpack_install::names::ARCHIVE_FOLDER;
use kpack_install::records::Manager;

use super::access::{self, Access};
use super::ledger::{Ledger, Line};
use super::needed;
use super::records::Records;
use super::replacing::in_the_way;

/// In place, this much may wait beside the files that it replaces, besides the latest file.
const WAITING_BYTES: u64 = 128 << 20;

/// What the guard has found.
pub(super) struct Approval {
    pub force: bool,
    /// The places whose files may be replaced or deleted.
    pub expendable: HashSet<PathBuf>,
    /// Whether some output must first show that it equals what is there.
    pub has_doubts: bool,
}

/// The files that one operation writes. They wait under hidden names, and get their own together.
pub struct Change {
    batch: Batch,
    approval: Approval,
    ledgers: Vec<Ledger>,
    records: Vec<Records>,
    progress: Progress,
    places: Places,
    /// The folders that are copies: the modes that they had, and what they stand for.
    folders: Vec<(PathBuf, Permissions, Metadata)>,
    /// Each folder that a file was deleted from, and the tree that it is in.
    emptied: BTreeSet<(PathBuf, PathBuf)>,
    /// By how many bytes the ledgers and the packages' records make the result larger.
    growth: i64,
    /// Who may enter the input, if the output folder admits more.
    limit: Readers,
}

impl Change {
    pub(super) fn new(
        lock: Lock,
        approval: Approval,
        ledgers: Vec<Ledger>,
        records: Vec<Records>,
        progress: Progress,
    ) -> Self {
        let (places, folders, emptied) = Default::default();
        let batch = Batch::new(lock);
        Self {
            batch,
            approval,
            ledgers,
            records,
            progress,
            places,
            folders,
            emptied,
            growth: 0,
            limit: Readers::ALL,
        }
    }

    /// Starts a file that only these may read, besides its owner. The umask applies too.
    pub fn create(&mut self, path: &Path, readers: Readers) -> Result<Output> {
        self.progress.check()?;
        self.batch.create(path, readers)
    }

    /// Takes a finished file.
    pub fn add(&mut self, output: Output, stage: Stage) -> Result<()> {
        sys::restrict(output.file.get_ref(), self.limit).in_file(output.path())?;
        self.batch.add(output, stage)
    }

    /// Writes a whole file.
    pub fn write(
        &mut self,
        path: &Path,
        readers: Readers,
        bytes: &[u8],
        stage: Stage,
    ) -> Result<()> {
        self.progress.check()?;
        self.batch.write(path, readers & self.limit, bytes, stage)
    }

    /// Has `make` put a link, or a file that is finished, at the hidden name that it is given.
    pub fn add_made(
        &mut self,
        path: &Path,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        self.batch.add_made(path, make)
    }

    /// Gives a file that was written another name.
    pub fn add_hard_link(&mut self, file: &Path, path: &Path) -> Result<()> {
        let file = self.latest(file).to_owned();
        self.add_made(path, |link| fs::hard_link(file, link))
    }

    /// Where the latest contents for a name can be read.
    pub fn latest<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.batch.latest(path)
    }

    /// Starts an archive, which whoever may read its binaries may read, whatever the umask is.
    pub fn create_archive(&mut self, path: &Path, access: &Access) -> Result<Output> {
        self.open_folder_of(path, access)?;
        let output = self.create(path, Readers::NONE)?;
        let file = output.file.get_ref();
        let share = || match &access.in_place {
            Some(binary) => {
                let original = binary.metadata()?;
                sys::copy_owner(file, &original);
                access::copy_acl(binary, output.temporary_path())?;
                sys::copy_mode(file, &original).and_then(|()| sys::make_data(file))
            }
            None => sys::set_mode(file, access.readers.mode()),
        };
        share().in_file(path).map(|()| output)
    }

    /// Writes a shim. Several owners' binaries may run it, so in place it is its folder's owner's.
    pub fn write_shim(&mut self, path: &Path, bytes: &[u8], access: &Access) -> Result<()> {
        self.open_folder_of(path, access)?;
        let mut output = self.create(path, Readers::NONE)?;
        output.file.write_all(bytes).in_file(path)?;
        let model = path.parent().filter(|_| access.in_place.is_some());
        let model = model.map_or(output.temporary_path(), Path::new).metadata();
        model.and_then(|model| sys::hand_over(output.file.get_ref(), &model)).in_file(path)?;
        self.add(output, Stage::Needed)
    }

    /// Makes the folder of an archive or shim, and lets the readers in, unless the user named it.
    fn open_folder_of(&mut self, path: &Path, access: &Access) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        for new in self.batch.make_folder(folder)?.to_vec() {
            let real = real_path(&new);
            if access.in_place.is_some() {
                let above = real.parent().unwrap_or(&real).metadata();
                above.and_then(|above| sys::hand_over(&File::open(&new)?, &above)).in_file(&new)?;
            } else if !self.ledgers.iter().any(|ledger| ledger.root.starts_with(&real)) {
                sys::admit_readers(&new, access.readers).in_file(&new)?;
            }
        }
        if folder.ends_with(ARCHIVE_FOLDER) {
            sys::admit_readers(folder, access.readers).in_file(folder)?;
        }
        Ok(())
    }

    /// Starts a new version of the real file behind `input`.
    pub fn start_replacing(&mut self, input: &Input) -> Result<Output> {
        let path = real_path(input.path());
        if FileVersion::of(&path.metadata().in_file(&path)?) != FileVersion::of(input.metadata()) {
            let cause = "it changed after it was read; run again";
            return Err(Refusal::Busy.because(cause).in_file(path));
        }
        self.create(&path, Readers::NONE)
    }

    /// Takes that version, with the old one's owner, mode and extended attributes. It gets a new
    /// time, as its size may be the same and copiers go by both.
    pub fn finish_replacing(
        &mut self,
        mut output: Output,
        input: &Input,
        stage: Stage,
    ) -> Result<()> {
        // Writing, and a change of owner, clear a file's set-uid bit and its capabilities.
        output.file.flush().in_file(input.path())?;
        sys::copy_owner(output.file.get_ref(), input.metadata());
        access::copy_attributes(input.path(), output.temporary_path())
            .and_then(|()| sys::copy_mode(output.file.get_ref(), input.metadata()))
            .in_file(input.path())?;
        self.add(output, stage)
    }

    /// Replaces a file. Its other hard links keep the old contents.
    pub fn replace(
        &mut self,
        input: &Input,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let mut output = self.start_replacing(input)?;
        write(&mut output.file).in_file(input.path())?;
        self.finish_replacing(output, input, Stage::Main)
    }

    /// Deletes a file of a tree, and the folders that this leaves empty. A library may list its
    /// database's folders to see which GPUs it supports.
    pub fn delete(&mut self, file: &Path, tree: &Path) {
        self.batch.delete(file);
        self.emptied.insert((file.parent().unwrap_or(tree).to_owned(), tree.to_owned()));
    }

    /// Makes a folder, if it is missing.
    pub fn make_folder(&mut self, folder: &Path) -> Result<()> {
        self.batch.make_folder(folder).map(drop)
    }

    /// Makes a folder that stands for `original`, and that no one else can enter even for a moment.
    pub fn copy_folder(&mut self, original: &Path, folder: &Path) -> Result<()> {
        let original = original.metadata().in_file(original)?;
        self.make_folder(folder)?;
        let before = folder.metadata().in_file(folder)?.permissions();
        sys::make_writable(folder)
            .and_then(|()| sys::copy_folder_mode(folder, &original))
            .and_then(|()| sys::make_writable(folder))
            .in_file(folder)?;
        self.folders.push((folder.to_owned(), before, original));
        Ok(())
    }

    /// Makes an output folder that is missing. Others get the access that they have to the input's.
    /// In one that is there already and admits more, the files themselves keep those out.
    pub fn make_root(&mut self, input: &Path, output: &Path) -> Result<()> {
        if let (Ok(input), Ok(output)) = (input.metadata(), output.metadata())
            && input.is_dir()
            && sys::readers(&input) & sys::readers(&output) != sys::readers(&output)
        {
            self.limit = self.limit & sys::readers(&input);
        }
        if !input.is_dir() || output.exists() {
            return self.make_folder(output);
        }
        self.copy_folder(input, output)?;
        // It stays writable, whatever the input is.
        self.folders.pop();
        Ok(())
    }

    /// Whether a copy's file is a package's record, which is written when all else has been.
    pub(super) fn writes_last(&mut self, path: &Path) -> bool {
        let place = self.places.of(path);
        self.records.iter().any(|records| records.has(&place))
    }

    /// Says that all which waits is whole by itself, so that it may take the place of the old files.
    pub fn checkpoint(&mut self) -> Result<()> {
        let is_due = self.batch.bytes() >= WAITING_BYTES && !self.approval.has_doubts;
        if is_due { self.flush() } else { Ok(()) }
    }

    /// Deletes all that waits.
    pub fn abandon(&mut self) {
        self.batch.abandon();
    }

    /// Lets the files in work folders be read. They need no check, and need not last.
    pub fn name_scratch_files(&mut self) -> Result<()> {
        self.batch.commit_scratch()
    }

    /// Gives all that waits its name, unless some of it may not replace what is there.
    pub fn flush(&mut self) -> Result<()> {
        self.name_scratch_files()?;
        let staged = self.batch.staged().iter();
        let steps = staged.map(|step| (self.places.of(&step.path), &*step.path, step.new_file()));
        let steps = Vec::from_iter(steps);
        let mut replaced = HashMap::new();
        for &(ref place, path, new) in &steps {
            if path.symlink_metadata().is_ok() {
                self.check_may_go(place, path, new)?;
                replaced.insert(place.clone(), new);
            }
        }
        let mut written = Vec::new();
        for (position, ledger) in self.ledgers.iter().enumerate() {
            if replaced.keys().any(|place| place.starts_with(&ledger.root)) {
                needed::check(&ledger.root, &replaced, &self.progress)?;
            }
            let is_its = |place| {
                Ledger::of(&self.ledgers, place).is_some_and(|nearest| nearest.root == ledger.root)
            };
            let own = steps.iter().filter(|(place, ..)| ledger.is_kept && is_its(place));
            let own = Vec::from_iter(own.map(|(place, _, new)| (&**place, *new)));
            written.push((position, self.lines(ledger, &own)?));
        }
        self.approval.expendable.extend(steps.into_iter().map(|(place, ..)| place));
        // While the names change, the ledger vouches for the old files and the new.
        for (position, (_, lines)) in &written {
            if self.ledgers[*position].add(lines) {
                self.write_ledger(*position)?;
            }
        }
        self.batch.commit()?;
        for (position, (paths, lines)) in &written {
            if self.ledgers[*position].forget(paths, lines) {
                self.write_ledger(*position)?;
            }
        }
        for (folder, tree) in std::mem::take(&mut self.emptied).into_iter().rev() {
            let mut inside =
                folder.ancestors().take_while(|above| above.starts_with(&tree) && *above != tree);
            let _ = inside.try_for_each(fs::remove_dir);
        }
        self.batch.commit()
    }

    fn check_may_go(&self, place: &Path, path: &Path, new: Option<&Path>) -> Result<()> {
        if path.is_dir() && !path.is_symlink() {
            return Err(Refusal::WouldOverwrite
                .because("a folder stands where a file goes")
                .in_file(path));
        }
        let ledger = Ledger::of(&self.ledgers, place);
        let may_go = self.approval.force
            || self.approval.expendable.contains(place)
            || new.map_or(Ok(false), |new| is_equal(new, path))?
            || ledger.map_or(Ok(false), |ledger| ledger.vouches_for(place, &self.progress))?;
        if may_go { Ok(()) } else { Err(in_the_way(path)) }
    }

    /// The digests of these places, and the lines for their new files.
    fn lines(
        &self,
        ledger: &Ledger,
        steps: &[(&Path, Option<&Path>)],
    ) -> Result<(BTreeSet<String>, BTreeSet<Line>)> {
        let paths =
            steps.iter().map(|(place, _)| ledger.path_digest(place)).collect::<Result<_>>()?;
        let mut lines = BTreeSet::new();
        let progress = &self.progress;
        parallel::map_in_order(
            0,
            steps.iter().filter_map(|&(place, new)| Some(Ok(((place, new?), 0)))),
            |(), (place, new)| ledger.line(place, new, progress),
            |line: Result<Line>| line.map(|line| lines.extend([line])),
        )?;
        Ok((paths, lines))
    }

    fn write_ledger(&mut self, position: usize) -> Result<()> {
        let ledger = &mut self.ledgers[position];
        let (path, text) = (ledger.path(), ledger.text());
        let is_taken = path.metadata().is_ok_and(|file| file.len() > 0) && !self.approval.force;
        if !std::mem::replace(&mut ledger.is_read, true) && is_taken {
            return Err(in_the_way(&path));
        }
        let mut output = self.batch.create(&path, Readers::ALL)?;
        output.file.write_all(text.as_bytes()).in_file(&path)?;
        // Whoever may copy the tree must be able to read it.
        sys::set_mode(output.file.get_ref(), Readers::ALL.mode()).in_file(&path)?;
        self.add(output, Stage::First)
    }

    /// Names all that waits, and brings the packages' records up to date. Returns by how many bytes
    /// those and the ledger make the tree at `tree` larger than its other files tell.
    pub fn finish_in(&mut self, tree: &Path) -> Result<i64> {
        self.finish()?;
        let ledger =
            self.ledgers.iter().find(|ledger| ledger.is_read && ledger.root == real_path(tree));
        Ok(self.growth + ledger.map_or(0, |ledger| ledger.text().len() as i64))
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.flush()?;
        for records in std::mem::take(&mut self.records) {
            let Some(state) = records.state(&self.progress)? else { continue };
            // conda lists pip's records among a package's files.
            for manager in [Manager::Pip, Manager::Conda] {
                for update in records.updates(manager, &state, &self.progress)? {
                    let (source, bytes) = (&Input::open(update.source)?, &update.bytes);
                    self.approval.expendable.extend(update.is_in_place.then(|| update.path.into()));
                    self.growth += update.growth;
                    if update.is_in_place {
                        self.replace(source, |file| Ok(file.write_all(bytes)?))?;
                        continue;
                    }
                    let mut output = self.create(update.path, Readers::NONE)?;
                    output.file.write_all(bytes).in_file(update.path)?;
                    output.make_like(source.metadata())?;
                    self.add(output, Stage::Last)?;
                }
                self.flush()?;
            }
        }
        // A read-only folder takes no files, so the modes come last.
        let mut deepest_first = std::mem::take(&mut self.folders).into_iter().rev();
        deepest_first.try_for_each(|(path, _, original)| {
            sys::copy_folder_mode(&path, &original).in_file(&path)
        })
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        self.batch.abandon();
        // A folder that has become more private may hold private files by now.
        for (folder, before, _) in self.folders.iter().rev() {
            if before.readonly() {
                let _ = fs::set_permissions(folder, before.clone());
            }
        }
    }
}
