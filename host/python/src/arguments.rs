//! Reading the arguments of a Python function, by name.

use std::path::PathBuf;

use kpack_host::core::archive::Scheme;
use kpack_host::ops::{
    Filter, ManifestOptions, NewObject, Reach, Selection, SplitOptions, TargetId,
};
use kpack_host::scan::Handler;
use kpack_host::{Progress, WriteOptions};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use serde::Serialize;

use crate::errors::{OrRaise, wrong_usage};
use crate::work;

/// Each scheme, by its name in `--compression`.
pub(crate) const SCHEMES: [(&str, Scheme); 4] = [
    ("zstd", Scheme::Zstd),
    ("dense", Scheme::Dense),
    ("lz4", Scheme::Lz4),
    ("none", Scheme::None),
];

/// The `locals()` of a function in the package.
#[derive(FromPyObject)]
pub(crate) struct Arguments<'py>(Bound<'py, PyDict>);

fn to_path(value: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    let path: PathBuf = value.py().import("os")?.call_method1("fsdecode", (value,))?.extract()?;
    match path.as_os_str().as_encoded_bytes() {
        [] => Err(wrong_usage("a path is empty")),
        bytes if bytes.contains(&0) => {
            Err(wrong_usage("a path has a NUL; name a file, not its contents"))
        }
        _ => Ok(path),
    }
}

/// The items of an iterable. `None` has none, and a name or a path is its own only item.
fn items<'py, T>(
    value: &Bound<'py, PyAny>,
    read: impl Fn(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    if value.is_none() {
        Ok(Vec::new())
    } else if value.is_instance_of::<PyString>()
        || value.is_instance_of::<PyBytes>()
        || value.hasattr("__fspath__")?
    {
        Ok(vec![read(value)?])
    } else {
        value.try_iter()?.map(|item| read(&item?)).collect()
    }
}

impl<'py> Arguments<'py> {
    /// Puts the argument's name into the exception for a value of the wrong type.
    fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
    ) -> PyResult<T> {
        let py = self.0.py();
        read(&self.0.as_any().get_item(name)?).map_err(|error| {
            if error.is_instance_of::<PyTypeError>(py) {
                PyTypeError::new_err(format!("argument '{name}': {}", error.value(py)))
            } else if error.is_instance_of::<PyOverflowError>(py) {
                wrong_usage(format!("argument '{name}' is out of range"))
            } else {
                error
            }
        })
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.read(name, |value| value.extract().map_err(Into::into))
    }

    pub fn path(&self, name: &str) -> PyResult<PathBuf> {
        self.read(name, to_path)
    }

    pub fn optional_path(&self, name: &str) -> PyResult<Option<PathBuf>> {
        self.read(name, |value| (!value.is_none()).then(|| to_path(value)).transpose())
    }

    pub fn paths(&self, name: &str) -> PyResult<Vec<PathBuf>> {
        self.read(name, |value| items(value, to_path))
    }

    pub fn names(&self, name: &str) -> PyResult<Vec<String>> {
        self.read(name, |value| items(value, |item| item.extract()))
    }

    pub fn selection(&self, name: &str, reach: Reach) -> PyResult<Selection> {
        Selection::parse(&self.names(name)?, reach).or_raise()
    }

    /// The GPUs that must still work. None at all is more likely a mistake than a wish.
    pub fn kept_targets(&self) -> PyResult<Selection> {
        let kept = self.selection("targets", Reach::Loadable)?;
        if kept.targets().is_empty() { Err(wrong_usage("targets is empty")) } else { Ok(kept) }
    }

    pub fn target(&self, name: &str) -> PyResult<Option<TargetId>> {
        self.get::<Option<String>>(name)?
            .as_deref()
            .map(TargetId::parse_typed)
            .transpose()
            .or_raise()
    }

    pub fn filter(&self) -> PyResult<Filter> {
        let mut filter = Filter::default();
        filter.key = self.get("key")?;
        filter.targets = self.selection("targets", Reach::WithVariants)?;
        Ok(filter)
    }

    /// `None` stands for the default ones.
    pub fn databases(&self) -> PyResult<Option<Vec<Handler>>> {
        if self.read("databases", |value| Ok(value.is_none()))? {
            return Ok(None);
        }
        self.names("databases")?
            .iter()
            .map(|name| Handler::named(name).or_raise())
            .collect::<PyResult<_>>()
            .map(Some)
    }

    pub fn scheme(&self) -> PyResult<Option<Scheme>> {
        let Some(name) = self.get::<Option<String>>("compression")? else { return Ok(None) };
        let known = SCHEMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        let names = SCHEMES.map(|(name, _)| name).join(", ");
        known
            .map(|(_, scheme)| Some(scheme))
            .ok_or_else(|| wrong_usage(format!("compression is {name:?}, not one of {names}")))
    }

    pub fn level(&self) -> PyResult<Option<i32>> {
        match self.get("level")? {
            level @ (None | Some(1..=22)) => Ok(level),
            Some(level) => Err(wrong_usage(format!("level is {level}, not 1 to 22"))),
        }
    }

    /// The version of compressed bundles.
    pub fn compress(&self) -> PyResult<Option<u16>> {
        // Python's `True` is 1.
        match self.get("compress")? {
            0 => Ok(None),
            1 | 2 => Ok(Some(2)),
            3 => Ok(Some(3)),
            version => Err(wrong_usage(format!("compress is {version}, not True, 2 or 3"))),
        }
    }

    /// From `compression` and `level`.
    pub fn storage(&self) -> PyResult<WriteOptions> {
        let mut options = WriteOptions::of(self.scheme()?.unwrap_or_default());
        options.level = self.level()?.unwrap_or(options.level);
        Ok(options)
    }

    pub fn write_options(&self) -> PyResult<WriteOptions> {
        let mut options = self.storage()?;
        options.plain = self.get("plain")?;
        Ok(options)
    }

    pub fn split_options(&self) -> PyResult<SplitOptions> {
        let mut options = SplitOptions::default();
        options.targets = self.selection("targets", Reach::Loadable)?;
        options.write = self.write_options()?;
        options.threads = self.get("jobs")?;
        options.drop_signature = self.get("drop_signature")?;
        options.strip_debug = self.get("strip_debug")?;
        options.debug_dir = self.optional_path("debug_dir")?;
        options.keep_going = self.get("keep_going")?;
        options.any_hip = self.get("any_hip")?;
        options.shim = self.optional_path("shim")?;
        Ok(options)
    }

    pub fn manifest(&self) -> PyResult<Option<ManifestOptions>> {
        let Some(path) = self.optional_path("manifest")? else { return Ok(None) };
        if path.extension().is_none_or(|extension| extension != "kpm") {
            return Err(wrong_usage("a manifest's name ends in .kpm"));
        }
        let mut options = ManifestOptions::new(path);
        options.prefix = self.get("prefix")?;
        Ok(Some(options))
    }

    /// Triples of a key, a target and a file.
    pub fn objects(&self, name: &str) -> PyResult<Vec<NewObject>> {
        let object = |item: &Bound<'py, PyAny>| {
            let (key, target, file): (String, String, Bound<'py, PyAny>) = item.extract()?;
            Ok(NewObject::new(key, TargetId::parse_typed(&target).or_raise()?, to_path(&file)?))
        };
        self.read(name, |value| items(value, object))
    }

    /// Does the work, and gives its report as JSON.
    pub fn run<R: Serialize>(
        &self,
        work: impl FnOnce(Progress) -> kpack_host::Result<R> + Send,
    ) -> PyResult<String> {
        let listener = self.0.get_item("progress")?.filter(|listener| !listener.is_none());
        if listener.as_ref().is_some_and(|listener| !listener.is_callable()) {
            return Err(PyTypeError::new_err("argument 'progress' is not callable"));
        }
        work::run(self.0.py(), listener, |progress| {
            Ok(serde_json::to_string(&work(progress)?).map_err(std::io::Error::from)?)
        })
    }
}
