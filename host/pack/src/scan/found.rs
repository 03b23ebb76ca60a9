//! What a scan finds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::database::{Artifact, Database};
use super::handlers::database_serves;
use crate::note::{NoteKind, Notes};
use crate::targets::{Selection, TargetId};

/// One thing in a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The folder that was scanned, or the folder of the one file that was.
    pub root: Arc<Path>,
    /// The path under the root.
    pub relative: PathBuf,
    /// What it is.
    pub kind: Kind,
    /// What more is known of an opaque file.
    pub(crate) form: Form,
}

/// How a file whose [`Kind`] is opaque holds GPU code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    NoCode,
    CodeObject,
    Object,
    StaticLibrary,
    /// It may hold some, in a form that we do not read. The text says what it is.
    Unexamined(&'static str),
}

/// What a [`Found`] is. Files are told apart by content, never by extension.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A folder. It comes before what it holds.
    Directory,
    /// A symbolic link with this text. It is not followed.
    Symlink(PathBuf),
    /// A file that is none of the others.
    Opaque,
    /// An executable or shared library that holds GPU code.
    Bundled,
    /// An executable or shared library whose GPU code has moved to archives.
    Split,
    /// A `.kpack` archive.
    Archive,
    /// An offload bundle that is a file of its own.
    Bundle,
    /// A kernel database. A folder that is one is also reported as a folder, just before.
    Database(Database),
    /// A device, FIFO or socket. It is not opened.
    Special,
}

impl Found {
    pub(crate) fn new(root: Arc<Path>, relative: PathBuf, kind: Kind) -> Self {
        Self { root, relative, kind, form: Form::NoCode }
    }

    /// Whether [`kpack_binary::read_bundles`] reads it.
    pub(crate) fn has_bundles(&self) -> bool {
        matches!(self.kind, Kind::Bundled | Kind::Bundle)
            || matches!(self.form, Form::Object | Form::StaticLibrary)
    }

    /// Says so, if it may hold GPU code that we cannot read.
    pub(crate) fn note_if_unexamined(&self, notes: &mut Notes) {
        if let Form::Unexamined(what) = self.form {
            notes.about(
                &self.path(),
                NoteKind::NotExamined,
                format_args!("not examined: it is {what}"),
            );
        }
    }

    /// The root and the relative path, joined.
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    /// Whether this is a database of which the files with this label are selected.
    pub(crate) fn database_is_for(&self, label: &TargetId, selection: &Selection) -> bool {
        let Kind::Database(database) = &self.kind else { return false };
        selection.includes(label)
            || selection.targets().iter().any(|gpu| database_serves(&database.name, label, gpu))
    }

    /// The files of a database as plain files, each with its target. Nothing for other kinds.
    pub(crate) fn database_files(&self) -> impl Iterator<Item = (Self, &str)> {
        let artifacts = match &self.kind {
            Kind::Database(database) => &database.artifacts[..],
            _ => &[],
        };
        artifacts.iter().map(|Artifact { path, target, .. }| {
            (Self::new(self.root.clone(), path.clone(), Kind::Opaque), &**target)
        })
    }
}
