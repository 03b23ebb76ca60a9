//! Where an operation reads and writes, and refusing where the two meet.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kpack_base::paths::real_path;
use kpack_base::{Refusal, Result};
use kpack_install::Found;

use super::replacing::Content;
use crate::plan::{Action, Change, Plan};

/// Refuses an output that is the input, or lies inside it.
pub fn check_apart(input: &Path, output: &Path) -> Result<()> {
    if real_path(output).starts_with(real_path(input)) {
        return Err(inside(input, output));
    }
    Ok(())
}

fn inside(input: &Path, output: &Path) -> kpack_base::Error {
    let cause = format!("the output is inside the input {}; choose another", input.display());
    Refusal::WouldOverwrite.because(cause).in_file(output)
}

/// An operation's inputs and outputs.
#[derive(Default)]
pub struct Guard {
    /// The input files and trees as they were named, by their real paths.
    inputs: HashMap<PathBuf, PathBuf>,
    /// The symbolic links by which inputs are reached.
    links_to_inputs: HashMap<PathBuf, PathBuf>,
    /// The real folder that every output must stay in.
    root: Option<PathBuf>,
    /// The outputs that the user has sent to another folder.
    elsewhere: HashSet<PathBuf>,
    /// Folders that an earlier run of this operation is known to have filled, and when.
    earlier_outputs: Vec<(PathBuf, SystemTime)>,
    outputs: Vec<(PathBuf, Content)>,
    /// Inputs that the operation is there to change.
    in_place: Vec<Change>,
    real_folders: HashMap<PathBuf, PathBuf>,
}

impl Guard {
    /// For an operation whose outputs all lie in one folder.
    pub fn inside(root: &Path) -> Self {
        Self { root: Some(real_path(root)), ..Self::default() }
    }

    /// Protects a file, or a tree and all in it.
    pub fn reads(&mut self, input: &Path) {
        self.inputs.insert(real_path(input), input.to_owned());
        for link in input.ancestors().filter(|path| path.is_symlink()) {
            let place = self.place_of(link);
            self.links_to_inputs.insert(place, input.to_owned());
        }
    }

    /// Also protects the files that a tree's symbolic links lead to.
    pub fn reads_through_links<'a>(&mut self, tree: impl IntoIterator<Item = &'a Found>) {
        let links = tree.into_iter().filter(|found| found.is_link());
        for link in links.map(Found::path).filter(|link| link.is_file()) {
            self.inputs.entry(real_path(&link)).or_insert(link);
        }
    }

    /// Lets copies replace the plain files in a folder that this operation filled before.
    ///
    /// `witness` is a file that it wrote then. A copy has the time of its original, so a file that is
    /// newer than the witness is somebody's later work.
    pub fn trusts(&mut self, earlier_output: &Path, witness: &Path) {
        if let Ok(time) = witness.metadata().and_then(|file| file.modified()) {
            self.earlier_outputs.push((earlier_output.to_owned(), time));
        }
    }

    pub fn writes(&mut self, path: PathBuf, content: Content) {
        self.outputs.push((path, content));
    }

    /// For an output in a second folder that the user has named.
    pub fn writes_elsewhere(&mut self, path: PathBuf, content: Content) {
        self.elsewhere.insert(path.clone());
        self.writes(path, content);
    }

    /// For an input that has been read, and that the user asked to change or delete.
    pub fn changes(&mut self, path: &Path, action: Action) {
        self.in_place.push(Change { path: path.to_owned(), action });
    }

    /// The name that a rename to `path` replaces. A link in its last part is not followed.
    fn place_of(&mut self, path: &Path) -> PathBuf {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return real_path(path);
        };
        self.real_folders.entry(folder.to_owned()).or_insert_with(|| real_path(folder)).join(name)
    }

    /// Checks everything, and makes `work` a plan.
    pub fn approve<R>(
        mut self,
        work: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> Result<Plan<R>> {
        let outputs = std::mem::take(&mut self.outputs);
        let mut changes = std::mem::take(&mut self.in_place);
        let mut files: HashSet<_> = changes.iter().map(|change| real_path(&change.path)).collect();
        let mut places = BTreeMap::new();
        for (path, content) in &outputs {
            let place = self.place_of(path);
            let is_file = !matches!(content, Content::Folder);
            self.check_place(path, &place, is_file)?;
            if is_file && !files.insert(place.clone()) {
                return Err(Refusal::Inconsistent
                    .because("two outputs would have this name")
                    .in_file(path));
            }
            places.insert(place, (path, is_file));
        }
        for (place, &(path, is_file)) in &places {
            // A link that is written first would lead what follows anywhere.
            if let Some(file) =
                place.ancestors().skip(is_file.into()).find(|above| files.contains(*above))
            {
                let cause = format!("{} would be both a folder and a file or link", file.display());
                return Err(Refusal::Inconsistent.because(cause).in_file(path));
            }
        }
        for (path, content) in &outputs {
            let is_trusted = self.is_from_earlier_run(path);
            if let Some(action) = content.check_may_be_written(path, is_trusted)? {
                changes.push(Change { path: path.clone(), action });
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Plan::approved(changes, work))
    }

    fn is_from_earlier_run(&self, path: &Path) -> bool {
        let is_older = |time| {
            path.is_symlink()
                || path.metadata().and_then(|file| file.modified()).is_ok_and(|own| own <= time)
        };
        self.earlier_outputs
            .iter()
            .any(|(folder, time)| path.starts_with(folder) && is_older(*time))
    }

    fn check_place(&self, path: &Path, place: &Path, is_file: bool) -> Result<()> {
        let holder = place.ancestors().find_map(|above| self.inputs.get(above));
        if let Some(input) = holder.or(self.links_to_inputs.get(place).filter(|_| is_file)) {
            return Err(inside(input, path));
        }
        if self.root.as_ref().is_some_and(|root| !place.starts_with(root))
            && !self.elsewhere.contains(path)
        {
            return Err(Refusal::UnsafePath
                .because("a symbolic link leads outside the output folder")
                .in_file(path));
        }
        Ok(())
    }
}
