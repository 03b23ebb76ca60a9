//! Walking a tree and telling what each file is.

mod database;
pub mod handlers;
mod walk;

use std::collections::HashSet;
use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use database::{Artifact, Database, Recognizer};
pub use handlers::{Handler, database_target};
use kpack_base::input::Input;
use kpack_base::{Error, InFile, Result, parallel};
use kpack_binary::GpuCode;
use kpack_core::archive::Header;
use kpack_core::bundle::Bundle;
pub use walk::Walk;

/// Files are classified in batches, since one takes less time than waking a thread.
const BATCH: usize = 128;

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
    /// The root and the relative path, joined.
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    /// The files of a database as plain files, each with its target. Nothing for other kinds.
    pub fn database_files(&self) -> impl Iterator<Item = (Self, &str)> {
        let artifacts = match &self.kind {
            Kind::Database(database) => &database.artifacts[..],
            _ => &[],
        };
        artifacts.iter().map(|Artifact { path, target, .. }| {
            (
                Self { root: self.root.clone(), relative: path.clone(), kind: Kind::Opaque },
                &**target,
            )
        })
    }
}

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
        handlers.into_iter().fold(Self { threads: 0, recognizers: Vec::new() }, Self::recognizer)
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
    pub fn scan_all<E: From<Error>>(
        &self,
        path: &Path,
        mut visit: impl FnMut(Result<Found>) -> Result<(), E>,
    ) -> Result<(), E> {
        let file_type = path.metadata().in_file(path)?.file_type();
        let (root, walk): (Arc<Path>, Box<dyn Iterator<Item = _>>) = if file_type.is_dir() {
            (path.into(), Box::new(Walk::new(path)))
        } else {
            let only = (path.file_name().unwrap_or_default().into(), file_type);
            (path.parent().unwrap_or(path).into(), Box::new(std::iter::once(Ok(only))))
        };
        let mut claimed = HashSet::new();
        let batches = std::iter::from_fn({
            let (root, mut walk) = (&root, walk.peekable());
            move || {
                walk.peek()?;
                let mut batch = Vec::new();
                for step in walk.by_ref().take(BATCH) {
                    let listed =
                        step.and_then(|step| self.list(root, step, &mut claimed, &mut batch));
                    batch.extend(listed.err().map(Err));
                }
                // The nominal size keeps a few dozen batches in flight.
                Some(Ok((batch, 2 << 20)))
            }
        });
        parallel::map_in_order(
            if file_type.is_dir() { self.threads } else { 1 },
            batches,
            |(), batch| batch.into_iter().map(|it| classify(&root, it?)).collect::<Vec<_>>(),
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
        batch.extend(database.map(Ok));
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
    pub fn collect(&self, path: &Path) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        self.scan(path, |found| {
            all.push(found);
            Ok::<_, Error>(())
        })?;
        Ok(all)
    }
}

fn classify(root: &Arc<Path>, listed: Listed) -> Result<Found> {
    let (relative, file_type) = match listed {
        Listed::Unknown(relative, file_type) => (relative, file_type),
        Listed::Database(relative, database) => {
            return Ok(Found { root: root.clone(), relative, kind: Kind::Database(database) });
        }
    };
    let path = root.join(&relative);
    let kind = if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink(fs::read_link(&path).in_file(&path)?)
    } else if file_type.is_file() {
        classify_file(&Input::open(&path)?)?
    } else {
        Kind::Special
    };
    Ok(Found { root: root.clone(), relative, kind })
}

fn classify_file(input: &Input) -> Result<Kind> {
    let mut start = [0; 32];
    let start = &mut start[..input.len().min(32) as usize];
    input.read_exact_at(0, start)?;
    Ok(match &*start {
        [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => match kpack_binary::inspect(input)? {
            Some(GpuCode::Fat(_)) => Kind::Bundled,
            Some(GpuCode::Split(_)) => Kind::Split,
            None => Kind::Opaque,
        },
        // Text may start with a magic by chance, but has no zero byte.
        _ if start.starts_with(Header::MAGIC) && start.contains(&0) => Kind::Archive,
        _ if Bundle::has_magic(start) && start.contains(&0) => Kind::Bundle,
        _ => Kind::Opaque,
    })
}
