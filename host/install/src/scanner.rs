//! Showing a visitor everything in a tree, with its kernel databases.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use kpack_base::{Error, Progress, Result};

use crate::databases::{Artifact, Database, Handler, Recognizer};
use crate::found::{Found, Kind};
use crate::install::Install;

/// Shows a visitor everything in a tree, in sorted order.
///
/// ```
/// use kpack_host::scan::{Kind, Scanner};
///
/// # let tree = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets");
/// let mut fat = Vec::new();
/// Scanner::new().scan(tree.as_ref(), |found, _database| {
///     if found.kind == Kind::Fat {
///         fat.push(found.relative.clone());
///     }
///     Ok::<_, kpack_host::Error>(())
/// })?;
/// assert!(fat.contains(&"hip/libfat.so".into()));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Debug)]
pub struct Scanner {
    threads: usize,
    handlers: Vec<Handler>,
    recognizers: Vec<Box<dyn Recognizer>>,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::with_handlers(Handler::all())
    }
}

impl Scanner {
    /// A scanner that uses every core and knows every built-in database.
    pub fn new() -> Self {
        Self::default()
    }

    /// A scanner that knows only these of the built-in databases.
    pub fn with_handlers(handlers: impl IntoIterator<Item = Handler>) -> Self {
        Self { threads: 0, handlers: Vec::from_iter(handlers), recognizers: Vec::new() }
    }

    /// Adds a recognizer, to be tried after the others.
    #[must_use]
    pub fn recognizer(mut self, recognizer: impl Recognizer + 'static) -> Self {
        self.recognizers.push(Box::new(recognizer));
        self
    }

    /// Uses this many threads, or every core for 0. What is found, and its order, stay the same.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Scans a folder or one file, on the calling thread. An error from `visit` ends the scan, and
    /// so does a file that cannot be read.
    ///
    /// A database comes with the folder or file at which it starts, and its files do not come
    /// again. Such a folder also comes by itself, just before.
    pub fn scan<E: From<Error>>(
        &self,
        path: &Path,
        mut visit: impl FnMut(&Found, Option<Database>) -> Result<(), E>,
    ) -> Result<(), E> {
        let install = Install::as_it_lies(path, self.threads, &Progress::default())?;
        let mut built_in = self.built_in(&install);
        let mut claimed = HashSet::new();
        for found in &install.files {
            if claimed.contains(&found.relative) {
                continue;
            }
            let mut database = match built_in.remove(&*found.relative) {
                Some(database) => Some(database),
                None => self.recognize(found)?,
            };
            if let Some(database) = &mut database {
                database.artifacts.retain(|artifact| claimed.insert(artifact.path.clone()));
            }
            if !claimed.contains(&found.relative) {
                found.damage.clone().map_or(Ok(()), Err)?;
                visit(found, None)?;
            }
            if database.is_some() {
                visit(found, database)?;
            }
        }
        Ok(())
    }

    /// By the path at which each starts: its folder if it has one of its own, or else its one file.
    fn built_in<'a>(&self, install: &'a Install) -> HashMap<&'a Path, Database> {
        let mut databases = HashMap::new();
        for found in install.files.iter().filter(|found| found.is_file()) {
            let Some(file) = found.database.as_ref() else { continue };
            if self.handlers.contains(&file.handler) {
                let is_its_folder = |folder: &&Path| {
                    file.has_own_folder && found.root.join(folder) == file.folder && *folder != ""
                };
                let start = found.relative.ancestors().find(is_its_folder);
                let database = databases
                    .entry(start.unwrap_or(&found.relative))
                    .or_insert_with(|| Database::new(file.handler.name(), Vec::new()));
                database.artifacts.push(Artifact::new(&found.relative, &file.label));
            }
        }
        databases
    }

    fn recognize(&self, found: &Found) -> Result<Option<Database>> {
        let is_folder = found.kind == Kind::Directory;
        let recognizers = self.recognizers.iter().filter(|_| is_folder || found.is_file());
        recognizers
            .filter(|recognizer| recognizer.may_match(&found.relative, is_folder))
            .find_map(|recognizer| recognizer.recognize(&found.root, &found.relative).transpose())
            .transpose()
            .map_err(|error| error.in_file(found.path()))
    }
}
