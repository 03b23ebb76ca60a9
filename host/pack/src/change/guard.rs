//! The one check of all that an operation will write, made before its first byte.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use kpack_base::output::Lock;
use kpack_base::paths::{Places, real_path};
use kpack_base::sys::{self, FileVersion};
use kpack_base::{Error, InFile, Progress, Refusal, Result};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::{Found, Install};

use super::ledger::{Ledger, is_ledger};
use super::plan::{Action, Plan, PlannedChange};
use super::records::Records;
use super::replacing::{Content, Finding, in_the_way};
use super::writing::{Approval, Change};

/// Refuses an output that is the input, or lies inside it.
pub fn check_apart(input: &Path, output: &Path) -> Result<()> {
    if real_path(output).starts_with(real_path(input)) {
        return Err(inside(input, output));
    }
    Ok(())
}

fn inside(input: &Path, output: &Path) -> Error {
    let cause = format!("the output is inside the input {}; choose another", input.display());
    Refusal::WouldOverwrite.because(cause).in_file(output)
}

fn version_at(path: &Path) -> Option<FileVersion> {
    path.symlink_metadata().ok().map(|file| FileVersion::of(&file))
}

/// An operation's inputs and outputs.
#[derive(Default)]
pub struct Guard {
    force: bool,
    progress: Progress,
    /// The input files and trees as they were named, by their real paths.
    inputs: HashMap<PathBuf, PathBuf>,
    /// The symbolic links by which inputs are reached.
    links_to_inputs: HashMap<PathBuf, PathBuf>,
    /// The real folder that every output must stay in.
    root: Option<PathBuf>,
    /// The output folders, and whether each gets a ledger.
    folders: BTreeMap<PathBuf, bool>,
    /// What is changed in place, which no other run may touch meanwhile.
    claimed: HashSet<PathBuf>,
    outputs: Vec<(PathBuf, Content)>,
    in_place: Vec<PlannedChange>,
    /// The files that the plan rests on, as they were read.
    premises: Vec<(PathBuf, Option<FileVersion>)>,
    records: Vec<Records>,
    places: Places,
}

impl Guard {
    /// With `force`, an output may replace any file but an input, or an archive that is needed.
    pub fn new(force: bool, progress: &Progress) -> Self {
        Self { force, progress: progress.only_cancelling(), ..Self::default() }
    }

    /// For an operation whose outputs lie in one folder, which gets a ledger.
    #[must_use]
    pub fn inside(mut self, root: &Path) -> Self {
        self.root = Some(real_path(root));
        self.folders.insert(real_path(root), true);
        self
    }

    /// For an output that is an ordinary tree, with no file of kpack's own.
    #[must_use]
    pub fn without_ledger(mut self) -> Self {
        self.folders.values_mut().for_each(|has_ledger| *has_ledger = false);
        self
    }

    /// Protects a file, or a tree and all in it.
    pub fn reads(&mut self, input: &Path) {
        self.inputs.insert(real_path(input), input.to_owned());
        for link in input.ancestors().filter(|path| path.is_symlink()) {
            self.links_to_inputs.insert(self.places.of(link), input.to_owned());
        }
    }

    /// Also protects the files that a tree's symbolic links lead to.
    pub fn reads_through_links<'a>(&mut self, tree: impl IntoIterator<Item = &'a Found>) {
        let links = tree.into_iter().filter(|found| found.is_link());
        for link in links.map(Found::path).filter(|link| link.is_file()) {
            self.inputs.entry(real_path(&link)).or_insert(link);
        }
    }

    /// For an install that is changed in place. The plan holds only while its GPU code is as it was.
    pub fn works_on(&mut self, install: &Install) {
        self.claimed.insert(real_path(&install.path));
        let with_code = install.files.iter().filter(|file| file.is_file() && file.is_gpu_file());
        self.premises.extend(with_code.map(|file| (file.real.clone(), file.version)));
    }

    /// Has the change keep these true.
    pub fn updates(&mut self, records: Records) {
        self.records.push(records);
    }

    pub fn writes(&mut self, path: PathBuf, content: Content) {
        self.outputs.push((path, content));
    }

    /// For an output in a second folder that the user has named.
    pub fn writes_elsewhere(&mut self, path: PathBuf, content: Content) {
        self.folders.insert(real_path(path.parent().unwrap_or(&path)), true);
        self.writes(path, content);
    }

    /// For an input that has been read, and that the user asked to change or delete.
    pub fn changes(&mut self, path: &Path, action: Action) {
        self.in_place.push(PlannedChange { path: path.to_owned(), action });
    }

    /// Notes if the output folder holds more than the outputs that have been declared.
    pub fn note_other_files(&mut self, output: &Path, notes: &mut Notes) {
        let own = HashSet::<_>::from_iter(self.outputs.iter().map(|(path, _)| path.as_path()));
        let files = kpack_install::list(output).flatten().filter(|(_, kind)| !kind.is_dir());
        let mut others = files.map(|(path, _)| output.join(path));
        if let Some(other) = others.find(|path| !own.contains(&**path) && !is_ledger(path)) {
            let note =
                "the output folder also holds files such as this, which stay and are not counted";
            notes.about(&other, NoteKind::Unchanged, note);
        }
    }

    /// Checks everything, and makes `work` a plan.
    pub fn approve<R>(
        mut self,
        work: impl FnOnce(&mut Change) -> Result<R> + Send + 'static,
    ) -> Result<Plan<R>> {
        let mut changes = std::mem::take(&mut self.in_place);
        let in_place = HashSet::from_iter(changes.iter().map(|change| match change.action {
            Action::Delete => self.places.of(&change.path),
            _ => real_path(&change.path),
        }));
        let outputs = std::mem::take(&mut self.outputs).into_iter();
        let outputs = outputs.map(|(path, content)| (self.places.of(&path), path, content));
        let outputs = Vec::from_iter(outputs);
        self.check_places(&outputs, &in_place)?;

        let records = self.records.iter().flat_map(|records| records.changed_by(&in_place));
        let files = outputs.iter().filter(|(.., content)| !matches!(content, Content::Folder));
        let written = in_place.iter().chain(files.map(|(place, ..)| place));
        let written = Vec::from_iter(written.map(PathBuf::as_path).chain(records));
        check_writable(&written, &outputs)?;
        let mut claimed: HashSet<_> =
            self.claimed.iter().chain(self.folders.keys()).cloned().collect();
        for place in written.into_iter().chain(self.records.iter().flat_map(Records::paths)) {
            if !place.ancestors().any(|above| claimed.contains(above)) {
                claimed.insert(place.to_owned());
            }
        }

        let ledgers = self.ledgers();
        let mut approval = Approval { force: self.force, expendable: in_place, has_doubts: false };
        let mut examined = Vec::new();
        for (place, path, content) in &outputs {
            let is_file = !matches!(content, Content::Folder);
            let existing = match path.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                existing => Some(existing.in_file(path)?),
            };
            let action = if existing.is_some() { Action::Replace } else { Action::Create };
            changes.extend(is_file.then(|| PlannedChange { path: path.clone(), action }));
            if matches!(content, Content::Revised) {
                approval.expendable.insert(place.clone());
            }
            let Some(existing) = existing else { continue };
            content.check_form(path, &existing)?;
            if self.force || !is_file {
                continue;
            }
            content.check_entries(path)?;
            match content.examine(path, &existing)? {
                Finding::Expendable => {}
                _ if self.is_earlier_output(place, &ledgers)? => {}
                Finding::Different => return Err(in_the_way(path)),
                Finding::InDoubt => {
                    approval.has_doubts = true;
                    continue;
                }
            }
            examined.push((place.clone(), Some(FileVersion::of(&existing))));
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));

        Ok(Plan::approved(changes, move || {
            let lock = Lock::wait_for(claimed.iter().map(PathBuf::as_path), &self.progress)?;
            let is_as_it_was = |(path, version): &(PathBuf, _)| version_at(path) == *version;
            if let Some((path, _)) = self.premises.iter().find(|file| !is_as_it_was(file)) {
                return Err(Refusal::Busy
                    .because("it changed after it was read; run again")
                    .in_file(path));
            }
            approval
                .expendable
                .extend(examined.into_iter().filter(is_as_it_was).map(|file| file.0));
            let ledgers = self.ledgers();
            let mut change = Change::new(lock, approval, ledgers, self.records, self.progress);
            let report = work(&mut change)?;
            change.finish().map(|_| report)
        }))
    }

    fn ledgers(&self) -> Vec<Ledger> {
        self.folders.iter().map(|(folder, &is_wanted)| Ledger::read(folder, is_wanted)).collect()
    }

    fn is_earlier_output(&self, place: &Path, ledgers: &[Ledger]) -> Result<bool> {
        for records in &self.records {
            if records.is_up_to_date(place, &self.progress)? {
                return Ok(true);
            }
        }
        Ledger::of(ledgers, place)
            .map_or(Ok(false), |ledger| ledger.vouches_for(place, &self.progress))
    }

    /// Each output has its place, its path as it was named, and its content.
    fn check_places(&self, outputs: &[Output], in_place: &HashSet<PathBuf>) -> Result<()> {
        let mut files = HashSet::<&Path>::from_iter(in_place.iter().map(PathBuf::as_path));
        for (place, path, content) in outputs {
            let is_file = !matches!(content, Content::Folder);
            let holder = place.ancestors().find_map(|above| self.inputs.get(above));
            if let Some(input) = holder.or(self.links_to_inputs.get(place).filter(|_| is_file)) {
                return Err(inside(input, path));
            }
            if self.root.is_some() && !self.folders.keys().any(|folder| place.starts_with(folder)) {
                let cause = "a symbolic link leads outside the output folder";
                return Err(Refusal::UnsafePath.because(cause).in_file(path));
            }
            if is_file && !files.insert(place) {
                let cause = "two outputs would have this name";
                return Err(Refusal::Inconsistent.because(cause).in_file(path));
            }
        }
        for (place, path, content) in outputs {
            // A link that is written first could redirect later outputs out of the folder.
            let mut above = place.ancestors().skip((!matches!(content, Content::Folder)).into());
            if let Some(file) = above.find(|above| files.contains(above)) {
                let cause = format!("{} would be both a folder and a file or link", file.display());
                return Err(Refusal::Inconsistent.because(cause).in_file(path));
            }
        }
        Ok(())
    }
}

/// An output's place, its path as it was named, and its content.
type Output = (PathBuf, PathBuf, Content);

/// Refuses a plan that would run into a folder which it may not change.
fn check_writable(places: &[&Path], outputs: &[Output]) -> Result<()> {
    // A copy gives its folders their originals' modes, so it may open those of an earlier copy.
    let is_opened = |(place, _, content): &&Output| {
        matches!(content, Content::Folder)
            && place.metadata().is_ok_and(|metadata| sys::is_own(&metadata))
    };
    let mut writable = HashSet::<&Path>::from_iter(
        outputs.iter().filter(is_opened).map(|(place, ..)| place.as_path()),
    );
    for place in places {
        let Some(folder) = place.ancestors().skip(1).find(|above| above.exists()) else { continue };
        let existing = place.symlink_metadata().ok().filter(|file| !sys::is_own(file));
        if folder.is_dir() && (writable.insert(folder) || existing.is_some()) {
            sys::check_writable(folder, existing.as_ref()).map_err(|error| {
                let name = place.strip_prefix(folder).unwrap_or(place).display();
                let what = format_args!("nothing was changed, as {name} cannot be written there");
                Error::from(error).about(what).in_file(folder)
            })?;
        }
    }
    Ok(())
}
