//! Turns the library's errors into the exceptions of `voxmill.errors`.

use std::io;

use pyo3::prelude::*;
use voxmill::{Error, ErrorKind};

pub fn to_exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Malformed | ErrorKind::NotFinite => "DataError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Lookup => "UnknownKeyError",
        ErrorKind::Usage => "OptionError",
        ErrorKind::Io(io::ErrorKind::NotFound) => "MissingFileError",
        ErrorKind::Io(_) => "FileError",
        _ => "Error",
    };
    Python::attach(|py| {
        let raise = || {
            let exception = py.import("voxmill.errors")?.getattr(class)?.call1((error.to_string(),))?;
            exception.setattr("path", error.path().map(|path| path.as_os_str()))?;
            exception.setattr("line", error.line())?;
            exception.setattr("utterance", error.utterance())?;
            Ok(PyErr::from_value(exception))
        };
        raise().unwrap_or_else(|failure: PyErr| failure)
    })
}

/// `result.or_raise()?` in a binding.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for voxmill::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(to_exception)
    }
}
