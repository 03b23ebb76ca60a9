//! What an operation tells its caller besides its result.

use std::fmt::{self, Display};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::json;

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    /// A binary was rewritten in an unusual way, or has an unusual structure.
    Layout,
    /// A file was left as it is.
    Unchanged,
    /// Code or a file is not in the output.
    LeftOut,
    /// There is no code for a target.
    NoCode,
    /// The result does not suit every loader, HIP or system.
    Compatibility,
    /// Something could not be examined, so nothing is known about it.
    NotExamined,
    /// An environment variable changes the result.
    Environment,
    /// One file took the place of another.
    Replaced,
    /// A problem whose cause the caller has allowed.
    Allowed,
    /// Something that the user could do next.
    Hint,
}

/// A warning or hint for the user, which is not a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Note {
    /// The file or folder concerned.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What it is about.
    pub kind: NoteKind,
    /// The whole text, which names the file where that helps.
    pub message: String,
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// A report's notes. They serialize as `notes`, their texts, and as `note_details`.
#[derive(Clone, Debug, Default)]
pub struct Notes(Vec<Note>);

impl Notes {
    /// Adds a note whose text starts with the path.
    pub fn about(&mut self, path: &Path, kind: NoteKind, what: impl Display) {
        self.add(path, kind, format_args!("{}: {what}", path.display()));
    }

    /// Adds a note whose text stands alone.
    pub fn add(&mut self, path: &Path, kind: NoteKind, message: impl Display) {
        self.0.push(Note { path: path.to_owned(), kind, message: message.to_string() });
    }

    /// Adds other notes after its own.
    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Takes back the notes on one file.
    pub fn forget(&mut self, path: &Path) {
        self.0.retain(|note| note.path != path);
    }

    /// Makes notes on the files in one folder name another in its place.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        for note in &mut self.0 {
            if let Ok(rest) = note.path.strip_prefix(from) {
                note.path = to.join(rest);
                note.message =
                    note.message.replace(&*from.to_string_lossy(), &to.to_string_lossy());
            }
        }
    }
}

impl Deref for Notes {
    type Target = [Note];

    fn deref(&self) -> &[Note] {
        &self.0
    }
}

impl Serialize for Notes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(Some(2))?;
        fields.serialize_entry("notes", &Vec::from_iter(self.iter().map(|note| &note.message)))?;
        fields.serialize_entry("note_details", &self.0)?;
        fields.end()
    }
}

/// The first few of some names, and how many more there are.
pub fn some_of(
    names: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>,
    shown: usize,
) -> String {
    let names = names.into_iter();
    let more = names.len().saturating_sub(shown);
    let listed = comma_separated(names.take(shown));
    if more == 0 { listed } else { format!("{listed} and {more} more") }
}

/// Such as `a, b, c`.
pub fn comma_separated(names: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(names.into_iter().map(|name| name.to_string())).join(", ")
}
