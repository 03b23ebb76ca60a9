//! Walking a tree and telling what each file is.

mod walk;

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use walk::Walk;

use crate::binary::{self, GpuCode};
use crate::error::InFile;
use crate::input::Input;
use crate::{Error, Result, parallel};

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
    /// A device, FIFO or socket. It is not opened.
    Special,
}

impl Found {
    /// The root and the relative path, joined.
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.relative)
    }
}

/// Walks a tree in sorted order, and tells a visitor of everything in it.
///
/// ```
/// use kpack_host::scan::{Kind, Scanner};
///
/// # let tree = concat!(env!("CARGO_MANIFEST_DIR"), "/../test_assets");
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
#[derive(Debug, Default)]
pub struct Scanner {
    threads: usize,
}

impl Scanner {
    /// A scanner that uses every core.
    pub fn new() -> Self {
        Self::default()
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
        let file_type = path.metadata().in_file(path)?.file_type();
        if !file_type.is_dir() {
            let root = path.parent().unwrap_or(path).into();
            return visit(classify(&root, path.file_name().unwrap_or_default().into(), file_type)?);
        }
        let (root, mut walk) = (Arc::from(path), Walk::new(path));
        let batches = std::iter::from_fn(|| {
            let batch: Vec<_> = walk.by_ref().take(BATCH).collect();
            // The nominal size keeps a few dozen batches in flight.
            (!batch.is_empty()).then_some(Ok((batch, 2 << 20)))
        });
        parallel::map_in_order(
            self.threads,
            batches,
            |(), batch: Vec<Result<(PathBuf, FileType)>>| {
                let classified = |(relative, file_type)| classify(&root, relative, file_type);
                batch.into_iter().map(|listed| listed.and_then(classified)).collect::<Vec<_>>()
            },
            |batch| batch.into_iter().try_for_each(|found| visit(found?)),
        )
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

fn classify(root: &Arc<Path>, relative: PathBuf, file_type: FileType) -> Result<Found> {
    let path = root.join(&relative);
    let kind = if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink(fs::read_link(&path).in_file(&path)?)
    } else if file_type.is_file() {
        match binary::inspect(&Input::open(&path)?)? {
            Some(GpuCode::Fat(_)) => Kind::Bundled,
            Some(GpuCode::Split(_)) => Kind::Split,
            None => Kind::Opaque,
        }
    } else {
        Kind::Special
    };
    Ok(Found { root: root.clone(), relative, kind })
}
