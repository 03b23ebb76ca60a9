//! The code objects of an install, whatever kind of file holds them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_core::archive::Header;
use kpack_load::Archive;

use crate::found::{Found, Kind, UNKNOWN_CODE, target_of_code_object};
use crate::install::Install;
use crate::key::Key;
use crate::names::kernel_name;
use crate::note::{NoteKind, Notes};
use crate::packed::Packed;

/// One code object, not yet read.
pub struct Object<'a> {
    /// Its key, or the one that it would have in an archive.
    pub key: &'a str,
    /// Its label.
    pub target: &'a str,
    /// Its length once decoded.
    pub size: u64,
    /// What reports call the file that holds its bytes.
    pub file: &'a Path,
    /// That file, unless it is an archive outside the install.
    pub found: Option<&'a Found>,
    /// Reads them.
    pub read: &'a mut dyn FnMut() -> Result<Vec<u8>>,
}

impl Object<'_> {
    /// Says that an error is about this object.
    pub fn blame(&self, error: Error) -> Error {
        error.about(format_args!("{} for {}", self.key, self.target)).in_file(self.file)
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {} in {:?}", self.key, self.target, self.file)
    }
}

/// Is called for each object.
pub type Visit<'v> = &'v mut dyn FnMut(Object<'_>) -> Result<()>;

/// For each archive outside the install, the kernel names and targets to visit in it.
type Wanted<'a> = BTreeMap<&'a Path, HashSet<(&'a str, String)>>;

impl Install {
    /// Visits each object once: those in its files, and those of its split binaries elsewhere.
    pub fn objects(&self, visit: Visit<'_>) -> Result<Notes> {
        let mut notes = self.all_objects(visit).map_err(|error| self.rename_in_error(error))?;
        self.rename_in_notes(&mut notes);
        Ok(notes)
    }

    fn all_objects(&self, visit: Visit<'_>) -> Result<Notes> {
        self.check_readable()?;
        let mut notes = self.unexamined();
        let mut wanted = Wanted::new();
        for file in &self.files {
            let holds_code = file.has_bundles()
                || matches!(file.kind, Kind::Archive | Kind::CodeObject | Kind::PackedFile);
            if file.kind == Kind::Split {
                self.follow_marker(self.packed(file)?, &mut wanted, &mut notes)?;
            } else if holds_code || !self.is_tree {
                match self.objects_in(file, visit) {
                    // Until now, only the name of a database's file has been looked at.
                    Err(error)
                        if error.kind() == ErrorKind::NotImplemented && file.database.is_some() =>
                    {
                        notes.about(&file.path(), NoteKind::NotExamined, error.cause());
                    }
                    visited => visited?,
                }
            }
        }
        for (path, wanted) in wanted {
            self.entries(&Archive::open(path)?, None, visit, |key, target| {
                Key::parse(key).is_some_and(|key| wanted.contains(&(key.name, target.to_owned())))
            })?;
        }
        Ok(notes)
    }

    /// Visits the objects in one of its files. That the file can hold none is an error.
    pub fn objects_in(&self, found: &Found, visit: Visit<'_>) -> Result<()> {
        let input = Arc::new(Input::open(&found.path())?);
        let name = &kernel_name(&found.relative);
        let file = &self.name_of(input.path());
        let not_examined = |kind: &Kind| match kind {
            Kind::Unexamined(what) => {
                Error::new(ErrorKind::NotImplemented, format!("not examined: it is {what}"))
            }
            _ => Error::malformed("not an archive, an offload bundle or a binary with GPU code"),
        };
        if found.has_bundles() {
            for (bundle, index) in found.bundles()?.iter().zip(0..) {
                let key = &Key { name, index }.to_string();
                let mut reader = bundle.reader(&input);
                for (target, payload) in bundle.code() {
                    let read = &mut || reader.read(payload);
                    visit(Object {
                        key,
                        target,
                        size: payload.size(),
                        file,
                        found: Some(found),
                        read,
                    })?;
                }
                reader.finish()?;
            }
            Ok(())
        } else if let Some(packed) = found.packed_file()? {
            // The keys are those that the plain file has.
            let key = &match packed.pieces.len() {
                1 => name.clone(),
                _ => Key { name, index: 0 }.to_string(),
            };
            packed.code().try_for_each(|piece| {
                let read = &mut || packed.read_piece(piece);
                let (target, size) = (&*piece.target, piece.size);
                visit(Object { key, target, size, file, found: Some(found), read })
            })
        } else if found.kind == Kind::CodeObject {
            check_object_size(input.len()).in_file(file)?;
            let bytes = input.read(0..input.len())?;
            let target = target_of_code_object(&bytes);
            let target = &target.ok_or_else(|| not_examined(&UNKNOWN_CODE)).in_file(file)?;
            let read = &mut || Ok(bytes.clone());
            visit(Object { key: name, target, size: input.len(), file, found: Some(found), read })
        } else if input.read_start(4)? == Header::MAGIC {
            // Opening it also tells what is wrong with one that is too short to pass for an archive.
            self.entries(&Archive::open(input.path())?, Some(found), visit, |_, _| true)
        } else {
            Err(not_examined(&found.kind).in_file(file))
        }
    }

    fn entries(
        &self,
        archive: &Archive,
        found: Option<&Found>,
        visit: Visit<'_>,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Result<()> {
        let file = &self.name_of(archive.path());
        for entry in archive.index().entries().filter(|entry| is_wanted(entry.key, entry.target)) {
            let (key, target) = (entry.key, entry.target);
            let size = entry.size.map_or_else(|| archive.object_size(key, target), Ok)?;
            visit(Object {
                key,
                target,
                size,
                file,
                found,
                read: &mut || archive.fetch(key, target),
            })?;
        }
        Ok(())
    }

    /// Each object counts once: from the tree if that has it, or else from the first archive.
    fn follow_marker<'a>(
        &self,
        binary: &'a Packed,
        wanted: &mut Wanted<'a>,
        notes: &mut Notes,
    ) -> Result<()> {
        binary.unreadable.clone().map_or(Ok(()), Err)?;
        let name = &binary.kernel_name;
        let mut archives = Vec::from_iter(&binary.archives);
        archives.sort_by_key(|path| self.find(path).is_none());
        let mut seen = HashMap::<String, BTreeSet<u32>>::new();
        let mut other_builds = BTreeSet::new();
        for path in archives {
            for holding in binary.holdings(&*self.archive(path)?) {
                if holding.is_other_build {
                    other_builds.insert(path);
                    continue;
                }
                let seen = seen.entry(holding.target.to_owned()).or_default();
                if self.find(path).is_none() && !holding.bundles.is_subset(seen) {
                    wanted.entry(path).or_default().insert((name, holding.target.to_owned()));
                }
                seen.extend(holding.bundles);
            }
        }
        let paths = Vec::from_iter(binary.binary.marker()?.search_paths()).join(" or ");
        let mut cause = format!("it is split, and no archive at {paths} holds its code");
        for archive in other_builds {
            cause += &format!("; {} is from another build", archive.display());
            let note = format_args!("its code for {name} is from another build");
            notes.about(archive, NoteKind::LeftOut, note);
        }
        if seen.is_empty() && !self.is_tree {
            return Err(Error::new(ErrorKind::ArchiveNotFound, cause).in_file(binary.path()));
        } else if seen.is_empty() {
            notes.about(binary.path(), NoteKind::NoCode, cause);
        }
        Ok(())
    }
}
