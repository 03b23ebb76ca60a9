//! The scanner, with a visitor and recognizers in Python.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use kpack_host::scan::{Artifact, Database, Found, Handler, Kind, Recognizer, Scanner};
use kpack_host::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::errors::{OrRaise, exception};

/// A name, and each file's path, target and type.
type DatabaseFields = (String, Vec<(PathBuf, String, String)>);

/// Carries an exception through the scanner, which knows only its own errors.
fn carried(raised: PyErr) -> Error {
    Error::caused_by(ErrorKind::Cancelled, raised)
}

fn raise(error: Error) -> PyErr {
    match std::error::Error::source(&error).and_then(|source| source.downcast_ref::<PyErr>()) {
        Some(raised) => Python::attach(|py| raised.clone_ref(py)),
        None => exception(error),
    }
}

/// A function of the root, a path under it and whether that is a folder.
#[derive(Debug)]
struct PythonRecognizer {
    recognize: Py<PyAny>,
    /// What `may_match` has just been told. Python gets both steps in one call.
    is_folder: Cell<bool>,
}

impl Recognizer for PythonRecognizer {
    fn may_match(&self, _: &Path, is_folder: bool) -> bool {
        self.is_folder.set(is_folder);
        true
    }

    fn recognize(&self, root: &Path, relative: &Path) -> kpack_host::Result<Option<Database>> {
        let found = Python::attach(|py| {
            self.recognize
                .bind(py)
                .call1((root, relative, self.is_folder.get()))?
                .extract::<Option<DatabaseFields>>()
        });
        let artifact = |(path, target, kind)| {
            let mut artifact = Artifact::new(path, target);
            artifact.kind = kind;
            artifact
        };
        Ok(found
            .map_err(carried)?
            .map(|(name, files)| Database::new(name, files.into_iter().map(artifact).collect())))
    }
}

fn show(visitor: &Bound<'_, PyAny>, found: &Found, database: Option<Database>) -> PyResult<()> {
    let (kind, link) = match &found.kind {
        _ if database.is_some() => ("database", None),
        Kind::Directory => ("directory", None),
        Kind::Symlink(link) => ("symlink", Some(link)),
        Kind::Fat => ("bundled", None),
        Kind::Split => ("split", None),
        Kind::Archive => ("archive", None),
        Kind::Bundle => ("bundle", None),
        Kind::Special => ("special", None),
        _ => ("opaque", None),
    };
    let database: Option<DatabaseFields> = database.map(|Database { name, artifacts, .. }| {
        (name, artifacts.into_iter().map(|file| (file.path, file.target, file.kind)).collect())
    });
    visitor.call1((&*found.root, &found.relative, kind, link, database)).map(drop)
}

/// Both functions are called on this thread, and an exception from either ends the scan.
#[pyfunction]
pub(crate) fn scan(
    py: Python<'_>,
    arguments: Arguments<'_>,
    recognize: Option<Py<PyAny>>,
    visitor: Py<PyAny>,
) -> PyResult<()> {
    let path: PathBuf = arguments.get("path")?;
    let handlers: Vec<_> = match arguments.get::<Option<Vec<String>>>("databases")? {
        Some(names) => {
            names.iter().map(|name| Handler::named(name).or_raise()).collect::<PyResult<_>>()?
        }
        None => Handler::all().collect(),
    };
    let threads = arguments.get("jobs")?;
    let scanned = py.detach(|| {
        let mut scanner = Scanner::with_handlers(handlers).threads(threads);
        if let Some(recognize) = recognize {
            scanner =
                scanner.recognizer(PythonRecognizer { recognize, is_folder: Cell::default() });
        }
        scanner.scan(&path, |found, database| {
            Python::attach(|py| show(visitor.bind(py), found, database)).map_err(carried)
        })
    });
    scanned.map_err(raise)
}
