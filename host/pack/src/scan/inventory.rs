//! The files of a tree, with the bytes that each target takes in them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Progress, Result};
use kpack_core::code_object::CodeObject;
use kpack_load::Archive;

use super::found::{Form, Found, Kind};
use super::handlers::database_of;
use super::scanner::Scanner;
use crate::note::{NoteKind, Notes};
use crate::targets::TargetId;

/// A file or link.
pub(crate) struct Stock<'a> {
    pub found: &'a Found,
    /// The name of the database that it belongs to.
    pub database: Option<&'a str>,
    /// By label: stored bytes in an archive or a database, and decoded bytes in other files.
    pub targets: BTreeMap<String, u64>,
}

/// What to do about a damaged file in a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDamage {
    Fail,
    Note,
}

/// Visits everything but folders. What could not be examined gets a note.
pub(crate) fn visit(
    tree: &Path,
    threads: usize,
    progress: &Progress,
    on_damage: OnDamage,
    notes: &mut Notes,
    mut visit: impl FnMut(Stock<'_>) -> Result<()>,
) -> Result<()> {
    let real_tree = tree.is_dir().then(|| real_path(tree));
    let of_database = |file: &Found, label: &str| {
        Ok::<_, Error>(
            [(
                TargetId::of_label(label).to_string(),
                file.path().metadata().in_file(file.path())?.len(),
            )]
            .into(),
        )
    };
    Scanner::new().thorough().threads(threads).scan_all(tree, |found| {
        let mut pass_over = |error: Error| {
            let is_damage =
                matches!(error.kind(), ErrorKind::InvalidFormat | ErrorKind::UnsupportedVersion);
            if on_damage == OnDamage::Fail || !is_damage || real_tree.is_none() {
                return Err(error);
            }
            notes.about(
                error.path().unwrap_or(tree),
                NoteKind::NotExamined,
                format_args!("left whole, because {}", error.cause()),
            );
            Ok(())
        };
        let mut found = match found {
            Ok(found) => found,
            Err(error) => return pass_over(error),
        };
        progress.check()?;
        match &found.kind {
            Kind::Directory => return Ok(()),
            Kind::Database(database) => {
                return found.database_files().try_for_each(|(file, label)| {
                    visit(Stock {
                        targets: of_database(&file, label)?,
                        found: &file,
                        database: Some(&database.name),
                    })
                });
            }
            Kind::Symlink(_) | Kind::Special => {}
            // The tree may itself be, or lie in, a database's folder.
            _ => {
                if let Some((handler, label)) = real_tree
                    .as_ref()
                    .and_then(|tree| database_of(&tree.join(&found.relative), false))
                {
                    return visit(Stock {
                        targets: of_database(&found, &label)?,
                        found: &found,
                        database: Some(handler.name()),
                    });
                }
            }
        }
        let targets = match costs(&mut found) {
            Ok(targets) => targets,
            Err(error) => return pass_over(error),
        };
        found.note_if_unexamined(notes);
        visit(Stock { found: &found, database: None, targets })
    })
}

/// The target of a code object that is a file of its own. One that cannot be read is marked so.
pub(crate) fn target_of_code_object(found: &mut Found) -> Result<Option<String>> {
    let input = Input::open(&found.path())?;
    let bytes = input.read_start(kpack_core::limits::OBJECT_BYTES)?;
    let identity = CodeObject::parse(&bytes)
        .ok()
        .map(|code| code.identity())
        .filter(|identity| identity.processor().is_some());
    if identity.is_none() {
        found.form = Form::Unexamined(
            "a code object that is damaged, not linked, or of an unknown version or GPU",
        );
    }
    Ok(identity.map(|identity| identity.to_string()))
}

fn costs(found: &mut Found) -> Result<BTreeMap<String, u64>> {
    let mut costs = BTreeMap::<String, u64>::new();
    let mut add = |target: &str, bytes: u64| {
        let cost = costs.entry(target.to_owned()).or_default();
        *cost = cost.saturating_add(bytes);
    };
    match found.kind {
        _ if found.form == Form::CodeObject => {
            if let Some(target) = target_of_code_object(found)? {
                add(&target, found.path().metadata().in_file(found.path())?.len());
            }
        }
        _ if found.has_bundles() => {
            for bundle in kpack_binary::read_bundles(&Arc::new(Input::open(&found.path())?))? {
                bundle.code().for_each(|(target, payload)| add(target, payload.size()));
            }
        }
        Kind::Archive => {
            let archive = Archive::open(found.path())?;
            let mut counted = HashSet::new();
            for entry in archive
                .index()
                .entries()
                .filter(|entry| counted.insert((entry.target, entry.ordinal)))
            {
                let stored = archive.locate(&entry)?.range();
                add(entry.target, stored.end - stored.start);
            }
        }
        _ => {}
    }
    Ok(costs)
}
