//! Walking a tree on many threads, and telling a visitor what each thing is.

use std::collections::HashSet;
use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result, parallel};

use super::database::{Database, Recognizer};
use super::found::{Form, Found, Kind};
use super::handlers::Handler;
use super::walk::walk;

/// Files are classified in batches, since one takes less time than waking a thread.
const BATCH: usize = 128;

/// Walks a tree in sorted order, and tells a visitor of everything in it.
///
/// ```
/// use kpack_host::scan::{Kind, Scanner};
///
/// # let tree = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets");
/// let mut fat = Vec::new();
/// Scanner::new().scan(tree.as_ref(), |found| {
///     if found.kind == Kind::Bundled {
///         fat.push(found.relative);
///     }
///     Ok::<_, kpack_host::Error>(())
/// })?;
/// assert!(fat.contains(&"hip/libfat.so".into()));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Debug)]
pub struct Scanner {
    threads: usize,
    is_thorough: bool,
    recognizers: Vec<Box<dyn Recognizer>>,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::with_handlers(Handler::all())
    }
}

/// What the walk, which alone sees the claims, hands to the threads.
enum Listed {
    Unknown(PathBuf, FileType),
    Database(PathBuf, Database),
}

impl Scanner {
    /// A scanner that uses every core and knows every built-in database.
    pub fn new() -> Self {
        Self::default()
    }

    /// A scanner that knows only these of the built-in databases, tried in this order.
    pub fn with_handlers(handlers: impl IntoIterator<Item = Handler>) -> Self {
        handlers.into_iter().fold(
            Self { threads: 0, is_thorough: false, recognizers: Vec::new() },
            Self::recognizer,
        )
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

    /// Also reads each binary that has no bundles, to find code objects that it holds as data.
    pub(crate) fn thorough(self) -> Self {
        Self { is_thorough: true, ..self }
    }

    /// Scans a folder or one file. `visit` runs on the calling thread, and its error ends the
    /// scan. So does a file that cannot be read.
    pub fn scan<E: From<Error>>(
        &self,
        path: &Path,
        mut visit: impl FnMut(Found) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_all(path, |found| visit(found?))
    }

    /// The same, but the visitor hears of what cannot be read, and may go on.
    pub(crate) fn scan_all<E: From<Error>>(
        &self,
        path: &Path,
        mut visit: impl FnMut(Result<Found>) -> Result<(), E>,
    ) -> Result<(), E> {
        let file_type = path.metadata().in_file(path)?.file_type();
        let (root, steps): (Arc<Path>, Box<dyn Iterator<Item = _>>) = if file_type.is_dir() {
            (path.into(), Box::new(walk(path)))
        } else {
            let only = (path.file_name().unwrap_or_default().into(), file_type);
            (path.parent().unwrap_or(path).into(), Box::new(std::iter::once(Ok(only))))
        };
        let is_thorough = self.is_thorough;
        let mut claimed = HashSet::new();
        let batches = std::iter::from_fn({
            let root = &root;
            let mut steps = steps.peekable();
            move || {
                steps.peek()?;
                let mut batch = Vec::new();
                for step in steps.by_ref().take(BATCH) {
                    let listed =
                        step.and_then(|step| self.list(root, step, &mut claimed, &mut batch));
                    if let Err(error) = listed {
                        batch.push(Err(error));
                    }
                }
                // The nominal size keeps a few dozen batches in flight.
                Some(Ok((batch, 2 << 20)))
            }
        });
        parallel::map_in_order(
            if file_type.is_dir() { self.threads } else { 1 },
            batches,
            |(), batch| {
                batch
                    .into_iter()
                    .map(|listed| classify(&root, listed?, is_thorough))
                    .collect::<Vec<_>>()
            },
            |batch| batch.into_iter().try_for_each(&mut visit),
        )
    }

    /// Adds a path to the batch unless it is claimed, and the database that starts there.
    fn list(
        &self,
        root: &Path,
        (relative, file_type): (PathBuf, FileType),
        claimed: &mut HashSet<PathBuf>,
        batch: &mut Vec<Result<Listed>>,
    ) -> Result<()> {
        if !claimed.is_empty() && claimed.remove(&relative) {
            return Ok(());
        }
        let database = self.recognize(root, &relative, file_type)?.map(|mut database| {
            database.artifacts.retain(|artifact| claimed.insert(artifact.path.clone()));
            Listed::Database(relative.clone(), database)
        });
        if database.is_none() || !claimed.remove(&relative) {
            batch.push(Ok(Listed::Unknown(relative, file_type)));
        }
        if let Some(database) = database {
            batch.push(Ok(database));
        }
        Ok(())
    }

    fn recognize(&self, root: &Path, relative: &Path, kind: FileType) -> Result<Option<Database>> {
        let recognizers = self.recognizers.iter().filter(|_| kind.is_dir() || kind.is_file());
        recognizers
            .filter(|recognizer| recognizer.may_match(relative, kind.is_dir()))
            .find_map(|recognizer| recognizer.recognize(root, relative).transpose())
            .transpose()
            .map_err(|error| error.in_file(root.join(relative)))
    }

    /// Everything that [`Scanner::scan`] finds.
    pub(crate) fn collect(&self, path: &Path) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        self.scan(path, |found| {
            all.push(found);
            Ok::<_, Error>(())
        })?;
        Ok(all)
    }
}

fn classify(root: &Arc<Path>, listed: Listed, is_thorough: bool) -> Result<Found> {
    let (relative, file_type) = match listed {
        Listed::Unknown(relative, file_type) => (relative, file_type),
        Listed::Database(relative, database) => {
            return Ok(Found::new(root.clone(), relative, Kind::Database(database)));
        }
    };
    let path = root.join(&relative);
    let mut found = Found::new(root.clone(), relative, Kind::Special);
    if file_type.is_dir() {
        found.kind = Kind::Directory;
    } else if file_type.is_symlink() {
        found.kind = Kind::Symlink(fs::read_link(&path).in_file(&path)?);
    } else if file_type.is_file() {
        (found.kind, found.form) = classify_file(&Input::open(&path)?, is_thorough)?;
    }
    Ok(found)
}

pub(crate) fn classify_file(input: &Input, is_thorough: bool) -> Result<(Kind, Form)> {
    use kpack_binary::FileType;
    let form = match FileType::of(input)? {
        FileType::Fat(_) => return Ok((Kind::Bundled, Form::NoCode)),
        FileType::Split(_) => return Ok((Kind::Split, Form::NoCode)),
        FileType::Archive => return Ok((Kind::Archive, Form::NoCode)),
        FileType::Bundle => return Ok((Kind::Bundle, Form::NoCode)),
        FileType::CodeObject => Form::CodeObject,
        FileType::Object => Form::Object,
        FileType::StaticLibrary => Form::StaticLibrary,
        FileType::Unexamined(what) => Form::Unexamined(what),
        FileType::OtherBinary if is_thorough && kpack_binary::embeds_code_object(input)? => {
            Form::Unexamined("a binary that holds a code object as plain data")
        }
        FileType::OtherBinary | FileType::Other => Form::NoCode,
    };
    Ok((Kind::Opaque, form))
}
