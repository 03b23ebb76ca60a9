//! Stripping objects on their way out, and telling what that saved.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use kpack_base::paths::real_path;
use kpack_base::text::size;
use kpack_binary::{Stripping, strip_debug};
use kpack_install::json;
use kpack_install::note::{NoteKind, Notes};
use serde::Serialize;

/// What stripping debug sections saved.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stripped {
    /// How many objects lost their debug sections.
    pub objects: usize,
    /// How much smaller they got, before any compression.
    pub bytes: u64,
    /// How many keep theirs, because they cannot be stripped safely.
    pub left_whole: usize,
    /// The archives that hold the original objects.
    #[serde(serialize_with = "json::paths")]
    pub debug_archives: Vec<PathBuf>,
}

/// Strips on any thread, and keeps count. The default changes nothing.
#[derive(Clone, Default)]
pub(crate) struct Stripper(Option<Arc<Mutex<Stripped>>>);

impl Stripper {
    pub fn new(is_on: bool) -> Self {
        Self(is_on.then(Arc::default))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    fn with_total<T>(&self, access: impl FnOnce(&mut Stripped) -> T) -> Option<T> {
        Some(access(&mut self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The stripped object, or `None` if it stays as it is.
    pub fn strip(&self, object: &[u8]) -> Option<Vec<u8>> {
        match self.is_on().then(|| strip_debug(object))? {
            Stripping::Done(stripped) => {
                let bytes = (object.len() - stripped.len()) as u64;
                self.add(Stripped { objects: 1, bytes, ..Stripped::default() });
                return Some(stripped);
            }
            Stripping::Unsafe => self.add(Stripped { left_whole: 1, ..Stripped::default() }),
            Stripping::NotNeeded => {}
        }
        None
    }

    /// The object as it is to be written.
    pub fn apply(&self, object: Vec<u8>) -> Vec<u8> {
        self.strip(&object).unwrap_or(object)
    }

    pub fn add(&self, part: Stripped) {
        self.with_total(|total| {
            total.objects += part.objects;
            total.bytes += part.bytes;
            total.left_whole += part.left_whole;
            total.debug_archives.extend(part.debug_archives);
        });
    }

    pub fn total(&self) -> Option<Stripped> {
        self.with_total(|total| total.clone())
    }

    /// The total, which is also put into notes about `path`.
    pub fn report(&self, path: &Path, notes: &mut Notes) -> Option<Stripped> {
        let total = self.total()?;
        let objects = |count| format!("{count} object{}", if count == 1 { "" } else { "s" });
        if total.objects > 0 {
            let (count, bytes) = (objects(total.objects), size(total.bytes));
            let note = format_args!("stripping the debug sections of {count} saves {bytes}");
            notes.add(path, NoteKind::LeftOut, format_args!("{note} before compression"));
        } else if total.left_whole == 0 {
            notes.add(path, NoteKind::Unchanged, "no debug sections were found to strip");
        }
        if total.left_whole > 0 {
            let count = objects(total.left_whole);
            let note = format_args!("the debug sections of {count} cannot be stripped safely");
            notes.add(path, NoteKind::Unchanged, format_args!("{note}, and stay"));
        }
        if let Some(folder) = total.debug_archives.first().and_then(|archive| archive.parent()) {
            let note = "holds the original code; name it in ROCM_KPACK_PATH_PREFIX to debug";
            notes.add(
                folder,
                NoteKind::Hint,
                format_args!("the folder {} {note}", folder.display()),
            );
        }
        Some(total)
    }
}

/// The object without its debug sections, if it can lose them. Nothing is counted.
pub(crate) fn stripped(object: Vec<u8>) -> Vec<u8> {
    match strip_debug(&object) {
        Stripping::Done(stripped) => stripped,
        Stripping::NotNeeded | Stripping::Unsafe => object,
    }
}

pub(crate) fn has_debug_sections(object: &[u8]) -> bool {
    !matches!(strip_debug(object), Stripping::NotNeeded)
}

/// The percentage of some code that is debug sections, if it is worth a note.
pub(crate) fn notable_share(debug_bytes: u64, code_bytes: u64) -> Option<u128> {
    let share = (u128::from(debug_bytes) * 100).checked_div(code_bytes.into())?;
    (share >= 10).then_some(share)
}

/// Debug archives inside the output would ship with it.
pub(crate) fn note_if_inside(debug_dir: Option<&Path>, output: &Path, notes: &mut Notes) {
    if let Some(folder) =
        debug_dir.filter(|folder| real_path(folder).starts_with(real_path(output)))
    {
        let note =
            "the folder for the original code is inside the output; leave it out of what you ship";
        notes.about(folder, NoteKind::Hint, note);
    }
}
