//! Reading the arguments of a Python function, by name.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use kpack_host::Progress;
use kpack_host::cli::flags::cause_of;
use kpack_host::cli::keywords::{self, Kind};
use kpack_host::ops::{NewObject, Reach, Selection, TargetId};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use serde::Serialize;

use crate::errors::{OrRaise, exception, wrong_usage};
use crate::work;

/// What a parameter of a Python function can become.
pub(crate) trait Parameter: Sized {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self>;
}

impl Parameter for String {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        value.extract()
    }
}

impl Parameter for usize {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        value.extract()
    }
}

impl Parameter for PathBuf {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let path: Self = value.py().import("os")?.call_method1("fsdecode", (value,))?.extract()?;
        match path.as_os_str().as_encoded_bytes() {
            [] => Err(wrong_usage("a path is empty")),
            bytes if bytes.contains(&0) => {
                Err(wrong_usage("a path has a NUL; name a file, not its contents"))
            }
            _ => Ok(path),
        }
    }
}

/// The GPUs that must still work. None at all is more likely a mistake than a wish.
impl Parameter for Selection {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let kept = Self::parse(&Vec::<String>::read(value)?, Reach::Loadable).or_raise()?;
        if kept.targets().is_empty() { Err(wrong_usage("targets is empty")) } else { Ok(kept) }
    }
}

impl Parameter for NewObject {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (key, target, file): (String, String, Bound<'_, PyAny>) = value.extract()?;
        Ok(Self::new(key, TargetId::parse_typed(&target).or_raise()?, PathBuf::read(&file)?))
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        (!value.is_none()).then(|| T::read(value)).transpose()
    }
}

/// The items of an iterable. `None` has none, and a name or a path is its own only item.
impl<T: Parameter> Parameter for Vec<T> {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_none() {
            Ok(Vec::new())
        } else if value.is_instance_of::<PyString>()
            || value.is_instance_of::<PyBytes>()
            || value.hasattr("__fspath__")?
        {
            Ok(vec![T::read(value)?])
        } else {
            value.try_iter()?.map(|item| T::read(&item?)).collect()
        }
    }
}

/// The words that give a flag this value. A default gives none, so that it requires no other flag.
fn words(flag: &clap::Arg, value: &Bound<'_, PyAny>) -> PyResult<Vec<OsString>> {
    let alone = format!("--{}", flag.get_long().unwrap_or_default());
    let values: Vec<OsString> = match Kind::of(flag) {
        Kind::Switch { default } if value.extract::<bool>()? == default => Vec::new(),
        Kind::Switch { .. } => return Ok(vec![alone.into()]),
        _ if value.is_none() && !flag.is_required_set() => Vec::new(),
        // Python's `False` is 0, and `True` is 1.
        Kind::SwitchOrNumber => match value.extract::<i128>()? {
            0 => Vec::new(),
            1 => return Ok(vec![alone.into()]),
            number => vec![number.to_string().into()],
        },
        Kind::Number => vec![value.extract::<i128>()?.to_string().into()],
        Kind::Path => vec![PathBuf::read(value)?.into()],
        Kind::Text => vec![String::read(value)?.into()],
        Kind::Names => match Vec::<String>::read(value)? {
            names if names.is_empty() && !flag.get_default_values().is_empty() => {
                return Ok(vec![alone.into()]);
            }
            names => names.into_iter().map(Into::into).collect(),
        },
        Kind::Addresses => {
            let addresses: BTreeMap<String, u64> =
                value.py().get_type::<PyDict>().call1((value,))?.extract()?;
            addresses.iter().map(|(name, address)| format!("{name}={address}").into()).collect()
        }
    };
    if values.iter().eq(flag.get_default_values().iter().map(|value| value.as_os_str())) {
        return Ok(Vec::new());
    }
    let start = OsString::from(alone + "=");
    Ok(values.iter().map(|value| OsString::from_iter([&*start, value])).collect())
}

/// The arguments of a function in the package, with its keywords among them.
#[derive(FromPyObject)]
pub(crate) struct Arguments<'py>(Bound<'py, PyDict>);

impl Arguments<'_> {
    /// Puts the argument's name into the exception for a value of the wrong type.
    fn named(&self, name: &str, error: PyErr) -> PyErr {
        let py = self.0.py();
        if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(format!("argument '{name}': {}", error.value(py)))
        } else if error.is_instance_of::<PyOverflowError>(py) {
            wrong_usage(format!("argument '{name}' is out of range"))
        } else {
            error
        }
    }

    pub fn get<T: Parameter>(&self, name: &str) -> PyResult<T> {
        T::read(&self.0.as_any().get_item(name)?).map_err(|error| self.named(name, error))
    }

    /// Parses the keywords as flags, so that they have the command's defaults and checks.
    pub fn options<Options: clap::Args>(&self) -> PyResult<Options> {
        let command = keywords::command::<Options>();
        let mut line = Vec::new();
        for flag in keywords::flags(&command) {
            let name = flag.get_id().as_str();
            if let Some(value) = self.0.get_item(name)? {
                line.extend(words(flag, &value).map_err(|error| self.named(name, error))?);
            }
        }
        let matches = command.try_get_matches_from(line);
        matches.and_then(|matches| Options::from_arg_matches(&matches)).map_err(|error| {
            // After its first paragraph, clap's message is about the command line.
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            cause_of(&error).map_or_else(|| wrong_usage(cause.trim().replace("\n ", "")), exception)
        })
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
