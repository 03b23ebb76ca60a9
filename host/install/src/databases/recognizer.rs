//! Kernel databases, and the interface through which the scanner learns of new kinds.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use kpack_base::Result;

/// Files that a library reads at run time, each of which serves one target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Database {
    /// What kind it is, such as `rocblas`.
    pub name: String,
    /// The files that it claims. The scanner does not report them again.
    pub artifacts: Vec<Artifact>,
}

/// One file of a [`Database`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Artifact {
    /// Its path under the scan's root.
    pub path: PathBuf,
    /// As the database spells it: `gfx942`, `gfx90a-xnack+`, or a family such as `gfx110x`.
    pub target: String,
    /// Its type, such as `hsaco` or `dat`.
    pub kind: String,
}

impl Database {
    /// A database of this kind with these files.
    pub fn new(name: impl Into<String>, artifacts: Vec<Artifact>) -> Self {
        Self { name: name.into(), artifacts }
    }

    /// Each target that it has files for.
    pub fn architectures(&self) -> BTreeSet<&str> {
        self.artifacts.iter().map(|artifact| &*artifact.target).collect()
    }
}

impl Artifact {
    /// A file for `target`, whose type is its extension.
    pub fn new(path: impl Into<PathBuf>, target: impl Into<String>) -> Self {
        let path = path.into();
        let kind = path.extension().unwrap_or_default().to_string_lossy().into_owned();
        Self { path, target: target.into(), kind }
    }
}

/// Knows one kind of database. The scanner offers it each folder and unclaimed file, in order.
///
/// ```
/// use std::path::Path;
/// use kpack_host::scan::{Artifact, Database, Recognizer, Scanner};
///
/// #[derive(Debug)]
/// struct Tuning;
///
/// impl Recognizer for Tuning {
///     fn may_match(&self, relative: &Path, is_folder: bool) -> bool {
///         !is_folder && relative.extension().is_some_and(|extension| extension == "tuning")
///     }
///
///     fn recognize(&self, root: &Path, relative: &Path) -> kpack_host::Result<Option<Database>> {
///         let text = std::fs::read_to_string(root.join(relative))?;
///         let target = text.lines().next().filter(|line| line.starts_with("gfx"));
///         Ok(target.map(|target| Database::new("tuning", vec![Artifact::new(relative, target)])))
///     }
/// }
///
/// let scanner = Scanner::new().recognizer(Tuning);
/// ```
pub trait Recognizer: Debug {
    /// A cheap test of the path alone.
    fn may_match(&self, relative: &Path, is_folder: bool) -> bool;

    /// The full test, which may still decline. It may claim this path and any that sort after it.
    fn recognize(&self, root: &Path, relative: &Path) -> Result<Option<Database>>;
}
