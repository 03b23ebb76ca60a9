//! `--for`: the GPU libraries and databases that some programs cannot reach.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use kpack_base::{Refusal, Result};
use kpack_install::component::{Collection, Component, Part};
use kpack_install::linking::Libraries;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::reach::Scope;
use kpack_install::verdict::Losses;
use kpack_install::{Found, Install};

/// What goes because nothing that matters can load it.
#[derive(Default)]
pub(super) struct Unreached {
    /// The real path of each file.
    pub files: HashSet<PathBuf>,
    /// The other programs that need one of them.
    pub stopped: Vec<PathBuf>,
}

impl Unreached {
    /// Has its files go, whatever else was decided or noted for them.
    pub fn add_to(&self, losses: &mut Losses, install: &Install, notes: &mut Notes) {
        for file in self.files.iter().filter_map(|real| install.find(real)) {
            let labels = file.targets().into_iter().flat_map(|targets| targets.keys().cloned());
            losses.code.insert(file.real.clone(), labels.collect());
            losses.unreached.insert(file.real.clone());
            notes.forget(&file.path());
        }
    }
}

/// Also leaves in `components` only those that the programs reach, whose verdicts must hold.
pub(super) fn of<'a>(
    install: &'a Install,
    programs: &[PathBuf],
    components: &mut Vec<Component<'a>>,
    notes: &mut Notes,
) -> Result<Unreached> {
    if programs.is_empty() {
        return Ok(Unreached::default());
    }
    let libraries = Libraries::of(install);
    let mut scope = Scope::of(install, &libraries, programs)?;
    let all = Vec::from_iter(components.iter().filter_map(|component| component.library));
    let may_be_plugin = |file: &&&Found| {
        file.is_named_as_library() && !scope.has(file) && !libraries.is_on_search_path(file)
    };
    for plugin in Vec::from_iter(all.iter().filter(may_be_plugin)) {
        let note = "it stays with all that it reaches, because it lies outside the dynamic linker's search path and may be a plugin";
        notes.about(&plugin.path(), NoteKind::Unchanged, note);
        scope.add(&libraries, &plugin.real);
    }
    scope.add_parts(install);
    if !all.is_empty() && !all.iter().any(|library| scope.has(library)) {
        let cause = "it reaches no GPU library, so all would go; if it loads a plugin, name that too with --for";
        return Err(Refusal::WouldLoseCode.because(cause).in_file(&programs[0]));
    }
    let names = install.with_hard_links(|file| file.is_binary);
    let reached = names.iter().filter(|names| names.iter().any(|name| scope.has(name)));
    let reached = HashSet::<_>::from_iter(reached.flatten().map(|name| &name.real));
    let goes = |file: &Found| {
        file.is_named_as_library()
            && install.find(&file.real).is_some()
            && !reached.contains(&file.real)
    };
    let mut files = HashSet::new();
    for component in components.iter() {
        let Some(library) = component.library.filter(|library| goes(library)) else { continue };
        files.insert(library.real.clone());
        for part in &component.parts {
            // Another library of its kind may read the same database.
            if let Part::Files(database) = part
                && let Collection::Database(handler) = database.collection
                && install
                    .readers(handler)
                    .iter()
                    .all(|reader| !reached.contains(&reader.file.real))
            {
                let shared = install
                    .files
                    .iter()
                    .filter(|file| file.shared_in().is_some_and(|home| home.1 == database.path));
                files.extend(
                    database
                        .files
                        .iter()
                        .copied()
                        .chain(shared)
                        .filter(|file| file.is_file())
                        .map(|file| file.real.clone()),
                );
            }
        }
    }
    for (archive, users) in install.users_by_archive() {
        let owners = install.archive(archive)?.owners().len();
        let names = BTreeSet::from_iter(users.iter().map(|(_, binary)| &binary.kernel_name));
        if names.len() == owners && users.iter().all(|(file, _)| files.contains(&file.real)) {
            files.extend(install.find(archive).map(|file| file.real.clone()));
        }
    }
    components
        .retain(|component| component.library.is_none_or(|library| !files.contains(&library.real)));
    let others = install
        .files
        .iter()
        .filter(|file| file.is_binary && !file.is_named_as_library() && !scope.has(file));
    let stopped = others.filter(|program| {
        libraries.closure(&program.real, false).files.iter().any(|real| files.contains(real))
    });
    Ok(Unreached { stopped: stopped.map(|file| install.name_of(&file.path())).collect(), files })
}
