//! Which files of a tree can be made smaller for some GPUs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{InFile, Progress, Result, sys};

use crate::note::{NoteKind, Notes, comma_separated};
use crate::pruning::Pruning;
use crate::scan::{Form, Found, Kind, inventory};
use crate::targets::Selection;

/// A file with bundles, some of whose code stays.
pub(crate) struct Candidate {
    /// Its hard links in the tree. There is at least one.
    pub names: Vec<Found>,
    /// The symbolic links that lead to it.
    pub links: Vec<PathBuf>,
}

pub(crate) struct Survey {
    pub pruning: Pruning,
    pub candidates: Vec<Candidate>,
    /// Every archive, also those that go.
    pub archives: Vec<PathBuf>,
    /// The real path of every file with GPU code.
    pub holders: HashSet<PathBuf>,
}

impl Survey {
    pub fn of(
        tree: &Path,
        keep: &Selection,
        threads: usize,
        progress: &Progress,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut survey = Self {
            pruning: Pruning::new(tree, keep),
            candidates: Vec::new(),
            archives: Vec::new(),
            holders: HashSet::new(),
        };
        let mut positions = HashMap::new();
        let mut links = HashMap::<_, Vec<_>>::new();
        let mut own_notes = Notes::default();
        let mut foreign_objects = Vec::new();
        inventory::visit(tree, threads, progress, inventory::OnDamage::Note, notes, |stock| {
            let path = stock.found.path();
            if !stock.targets.is_empty() || stock.found.kind == Kind::Split {
                survey.holders.insert(real_path(&path));
            }
            if matches!(stock.found.kind, Kind::Symlink(_)) {
                links.entry(real_path(&path)).or_default().push(path.clone());
            }
            if stock.found.kind == Kind::Archive && stock.database.is_none() {
                survey.archives.push(path.clone());
            }
            if survey.pruning.add(&stock) || stock.targets.is_empty() {
                return Ok(());
            }
            let keeps_some = stock.targets.keys().any(|label| survey.pruning.keeps(label));
            if stock.found.form == Form::CodeObject {
                if !keeps_some {
                    foreign_objects.push(path);
                }
                return Ok(());
            }
            survey.pruning.add_slimmed(&stock);
            if !keeps_some {
                let note = format_args!(
                    "left whole, because it has code only for {}",
                    comma_separated(stock.targets.keys())
                );
                own_notes.about(&path, NoteKind::NoCode, note);
                return Ok(());
            }
            let next = survey.candidates.len();
            let position = sys::shared_file_id(&path.metadata().in_file(&path)?)
                .map_or(next, |id| *positions.entry(id).or_insert(next));
            if position == next {
                survey.candidates.push(Candidate { names: Vec::new(), links: Vec::new() });
            }
            survey.candidates[position].names.push(stock.found.clone());
            Ok(())
        })?;
        for candidate in &mut survey.candidates {
            candidate.links = candidate
                .names
                .iter()
                .filter_map(|name| links.remove(&real_path(&name.path())))
                .flatten()
                .collect();
        }
        notes.append(own_notes);
        if let Some(first) = foreign_objects.first() {
            let note = format_args!(
                "loose code objects for other GPUs stay, because a program may open them by name; there are {}, such as this",
                foreign_objects.len()
            );
            notes.about(first, NoteKind::Unchanged, note);
        }
        note_links_that_lead_outside(tree, links, notes);
        survey.pruning.settle(notes)?;
        Ok(survey)
    }
}

/// What lies outside the tree is not ours to change.
fn note_links_that_lead_outside(
    tree: &Path,
    links: HashMap<PathBuf, Vec<PathBuf>>,
    notes: &mut Notes,
) {
    let tree = real_path(tree);
    let is_fat = |file: &Path| {
        kpack_base::input::Input::open(file)
            .and_then(|input| kpack_binary::read_bundles(&input.into()))
            .is_ok()
    };
    let mut outside: Vec<_> = links
        .into_iter()
        .filter(|(real, _)| !real.starts_with(&tree) && is_fat(real))
        .flat_map(|(_, links)| links)
        .collect();
    outside.sort();
    for link in outside {
        notes.about(
            &link,
            NoteKind::Unchanged,
            "left whole, because it is a link to a file outside the tree",
        );
    }
}
