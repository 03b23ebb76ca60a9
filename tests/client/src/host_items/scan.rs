//! `kpack_host::scan`

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_host::scan::{Artifact, Database, Found, Handler, Kind, Recognizer, Scanner};
use kpack_host::{Error, Result};

use crate::AutoTraits;

implements!(Artifact: AutoTraits, Clone, Debug, Eq);

pub fn artifact_fields(artifact: Artifact) {
    let Artifact { path, target, kind, .. } = artifact;
    let _: PathBuf = path;
    let _: String = target;
    let _: String = kind;
}

pub fn artifact_new(path: impl Into<PathBuf>, target: impl Into<String>) -> Artifact {
    Artifact::new(path, target)
}

implements!(Database: AutoTraits, Clone, Debug, Eq);

pub fn database_fields(database: Database) {
    let Database { name, artifacts, .. } = database;
    let _: String = name;
    let _: Vec<Artifact> = artifacts;
}

pub fn database_new(name: impl Into<String>, artifacts: Vec<Artifact>) -> Database {
    Database::new(name, artifacts)
}

pub fn database_architectures(database: &Database) -> BTreeSet<&str> {
    Database::architectures(database)
}

implements!(Found: AutoTraits, Clone, Debug, Eq);

pub fn found_fields(found: Found) {
    let Found { root, relative, kind, .. } = found;
    let _: Arc<Path> = root;
    let _: PathBuf = relative;
    let _: Kind = kind;
}

pub fn found_path(found: &Found) -> PathBuf {
    Found::path(found)
}

implements!(Handler: AutoTraits, Copy, Debug, Recognizer);

pub fn handler_all() -> impl Iterator<Item = Handler> {
    Handler::all()
}

pub fn handler_named(name: &str) -> Result<Handler> {
    Handler::named(name)
}

pub fn handler_name(handler: &Handler) -> &'static str {
    Handler::name(handler)
}

pub fn handler_target_of(handler: &Handler, relative: &Path) -> Option<String> {
    Handler::target_of(handler, relative)
}

implements!(Kind: AutoTraits, Clone, Debug, Eq);

pub fn kind_variants(kind: Kind) {
    match kind {
        Kind::Directory => {}
        Kind::Symlink(value) => {
            let _: PathBuf = value;
        }
        Kind::Opaque => {}
        Kind::Bundled => {}
        Kind::Split => {}
        Kind::Archive => {}
        Kind::Bundle => {}
        Kind::Database(value) => {
            let _: Database = value;
        }
        Kind::Special => {}
        _ => {}
    }
}

/// Users can implement the trait with these methods, and call them through `dyn`.
#[derive(Debug)]
pub struct OwnRecognizer(pub Box<dyn Recognizer>);

impl Recognizer for OwnRecognizer {
    fn may_match(&self, relative: &Path, is_folder: bool) -> bool {
        self.0.may_match(relative, is_folder)
    }

    fn recognize(&self, root: &Path, relative: &Path) -> Result<Option<Database>> {
        self.0.recognize(root, relative)
    }
}

implements!(Scanner: Unpin, Debug, Default);

pub fn scanner_new() -> Scanner {
    Scanner::new()
}

pub fn scanner_with_handlers(handlers: impl IntoIterator<Item = Handler>) -> Scanner {
    Scanner::with_handlers(handlers)
}

pub fn scanner_recognizer(scanner: Scanner, recognizer: impl Recognizer + 'static) -> Scanner {
    Scanner::recognizer(scanner, recognizer)
}

pub fn scanner_threads(scanner: Scanner, threads: usize) -> Scanner {
    Scanner::threads(scanner, threads)
}

pub fn scanner_scan<E: From<Error>>(
    scanner: &Scanner,
    path: &Path,
    visit: impl FnMut(Found) -> Result<(), E>,
) -> Result<(), E> {
    Scanner::scan(scanner, path, visit)
}
