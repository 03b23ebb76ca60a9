//! Packing, stripping and unpacking the files of kernel databases.
//!
//! A packed file keeps its name, because libraries list the folder, and needs no other file. So
//! whatever was true of the plain files stays true: who owns them, and which GPU needs which.

mod converting;
mod readers;
mod rewriting;

use std::path::Path;

pub(crate) use converting::Form;
use kpack_install::Install;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::readers::Home;
pub(crate) use readers::{Attachment, Survey};
pub(crate) use rewriting::{DatabaseFiles, RewrittenFile};

/// Whether `--strip-debug` may cover databases. `--debug-dir` could not keep their originals.
pub(crate) fn may_strip(install: &Install, debug_dir: Option<&Path>, notes: &mut Notes) -> bool {
    if let Some(home) = install.files.iter().find_map(Home::of).filter(|_| debug_dir.is_some()) {
        let note = "databases such as this are not stripped, as --debug-dir cannot keep their code";
        notes.about(&home.folder, NoteKind::Unchanged, note);
    }
    debug_dir.is_none()
}
