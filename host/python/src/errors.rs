//! Turning kpack's errors into exceptions.

use kpack_host::{Error, ErrorKind};
use pyo3::prelude::*;

/// The exception for an error. `kpack._errors` chooses its class.
pub(crate) fn exception(error: Error) -> PyErr {
    let kind = format!("{:?}", error.kind());
    let reason = error.refusal().map(|reason| format!("{reason:?}"));
    let details =
        (kind, error.to_string(), error.cause(), error.path(), reason, error.raw_os_error());
    Python::attach(|py| {
        let made = py
            .import("kpack._errors")
            .and_then(|module| module.call_method1("from_native", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub(crate) fn wrong_usage(cause: impl Into<String>) -> PyErr {
    exception(Error::new(ErrorKind::InvalidArgument, cause))
}

/// Lets `?` raise one of kpack's errors.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for kpack_host::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
